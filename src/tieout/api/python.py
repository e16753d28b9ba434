"""The Python API."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tieout.api.tables import check_table
from tieout.model import arguments
from tieout.model.arguments import Names
from tieout.model.options import ExpectedChange, ExpectedRowChange, Options, Spelling, Thresholds
from tieout.model.results import TableResult


def verify(
    before: Any,
    after: Any,
    *,
    name: str | None = None,
    key: Names = None,
    cols: Names = None,
    ignore: Names = None,
    map: Mapping[str, str] | None = None,
    where: str | None = None,
    expect_change: Names = None,
    expect_row_change: bool = False,
    thresholds: Thresholds | Mapping[str, Any] | None = None,
    types: Mapping[str, str] | None = None,
    null: str | Iterable[str] = (),
    timezone: str | None = None,
    decimal_mark: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    max_examples: int = 10,
    rows_out: str | PathLike[str] | None = None,
    memory: str | None = None,
    base_dir: str | PathLike[str] | None = None,
) -> TableResult:
    """Compare two tables. Raises TieoutError, a ValueError, where there can be no verdict.

    A table is a path, a source such as "sqlite:shop.db:orders", its mapping form, or a pandas,
    Polars or Arrow table. The options are those of `tieout compare`.
    """
    spelling = Spelling(decimal_mark=decimal_mark, date_order=date_order)
    options = Options(
        name=name,
        base_dir=None if base_dir is None else Path(base_dir),
        key=arguments.names(key),
        cols=arguments.names(cols),
        ignore=arguments.names(ignore),
        map=dict(map or {}),
        where=where,
        spellings=(spelling, spelling),
        types=arguments.types(types),
        null=(null,) if isinstance(null, str) else tuple(null),
        timezone=timezone,
        thresholds=arguments.thresholds(thresholds),
        expect_change=tuple(ExpectedChange(column=column) for column in arguments.names(expect_change)),
        expect_row_change=ExpectedRowChange() if expect_row_change else None,
        max_examples=max(0, int(max_examples)),
        rows_out=None if rows_out is None else Path(rows_out),
        keep_rows=True,
        memory=memory,
    )
    return check_table(before, after, options)
