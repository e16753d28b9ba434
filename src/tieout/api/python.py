"""The Python API."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tieout.api.tables import check_table
from tieout.model import arguments
from tieout.model.arguments import Names
from tieout.model.options import Thresholds
from tieout.model.results import RunResult, TableResult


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
    limit: int | None = None,
    expect_change: str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]] | None = None,
    expect_row_change: bool | Mapping[str, Any] = False,
    tolerances: Mapping[str, Mapping[str, Any]] | None = None,
    source: Mapping[str, Any] | None = None,
    thresholds: Thresholds | Mapping[str, Any] | None = None,
    types: Mapping[str, str] | None = None,
    null: str | Iterable[str] = (),
    timezone: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    decimal_mark: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    max_examples: int = 10,
    control_totals: bool = False,
    rows_out: str | PathLike[str] | None = None,
    memory: str | None = None,
    base_dir: str | PathLike[str] | None = None,
) -> TableResult:
    """Compare two tables. Raises TieoutError, a ValueError, where there can be no verdict.

    A table is a path, a source such as "sqlite:shop.db:orders", its mapping form, or a pandas,
    Polars or Arrow table. The options are the keys of a table in tieout.yml, long forms included.
    With `source`, `before` may be None.
    """
    given = dict(locals())
    del given["before"], given["after"]
    return check_table(before, after, arguments.options(**given | _declared(given), keep_rows=True))


def _declared(given: Mapping[str, Any]) -> dict[str, Any]:
    forms = {name: given[name] for name in ("expect_change", "expect_row_change", "tolerances", "source")}
    columns, rows = forms["expect_change"], forms["expect_row_change"]
    if isinstance(columns, Iterable) and not isinstance(columns, str | Mapping):
        columns = forms["expect_change"] = list(columns)
    just_names = columns is None or (isinstance(columns, str | list) and all(isinstance(c, str) for c in columns))
    if just_names and isinstance(rows, bool) and forms["tolerances"] is None and forms["source"] is None:
        return arguments.intent(columns, rows)
    from tieout.config.declarations import declared  # pydantic is slow to load

    return declared(forms)


def run_config(path: str | PathLike[str] | None = None, only: Names = None) -> RunResult:
    """Check the tables of a config, or `only` those with these names.

    A table that cannot be checked has its `error` set, and blocks. A config that cannot be read raises TieoutError.
    """
    from tieout.api.run import run

    return run(None if path is None else Path(path), arguments.words(only))
