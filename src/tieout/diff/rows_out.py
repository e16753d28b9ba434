"""Every differing row, as a table of its own."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from tieout.diff import formulas
from tieout.diff.differences import Diff
from tieout.diff.pairs import Pair, order_by
from tieout.engine.sql import NOT_IN_PARQUET, any_of, commas, identifier, literal
from tieout.model.errors import TieoutError
from tieout.model.files import PARQUET_SUFFIXES, Unwritable, check_spares, replacing
from tieout.model.types import Family, Side
from tieout.sources.table import distinct_names

BEFORE, AFTER = Side
_FORMATS = {".csv": "csv, header, compression none", **dict.fromkeys(PARQUET_SUFFIXES, "parquet")}
_STATUSES = {BEFORE: ("missing", "lost_copy"), AFTER: ("new", "extra_copy")}
_ORDER = "place, c0"


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise TieoutError(f"the differing rows are written as .csv or .parquet, not to {path}")


def write(diff: Diff, path: Path, lists: Sequence[Diff] = ()) -> None:
    """The differing items of the rows' `lists` follow the rows, in columns of their own."""
    check_spares(path, diff.engine.inputs, "the differing rows")
    diff.engine.stage(f"Writing {path}")
    as_text = path.suffix.lower() == ".csv"
    query = _stacked([diff, *lists], as_text=as_text) if lists else f"{_query(diff, as_text=as_text)} order by {_ORDER}"
    format = _FORMATS[path.suffix.lower()]
    with replacing(path) as scratch:
        try:
            diff.engine.run(f"copy ({query}) to {literal(str(scratch))} (format {format}, use_tmp_file false)")
        except duckdb.IOException as error:
            if scratch.name not in str(error):  # it is about an input, or a scratch file
                raise
            raise Unwritable(path, str(error).rpartition(": ")[2]) from error
        diff.engine.check_inputs_unchanged()


def _stacked(diffs: Sequence[Diff], *, as_text: bool) -> str:
    parts = [
        _query(diff, f"[{number}, row_number() over (order by {_ORDER})] as _tieout_order", as_text=as_text)
        for number, diff in enumerate(diffs)
    ]
    return f"select * exclude (_tieout_order) from ({' union all by name '.join(parts)}) order by _tieout_order"


def _query(diff: Diff, *more: str, as_text: bool) -> str:
    key, pairs = diff.plan.key, diff.plan.pairs
    others = [pair for pair in pairs if not pair.is_key]
    names = ["diff_status", "diff_columns", *(pair.name for pair in key)]
    names += [f"{pair.name}__{side.word}" for pair in others for side in Side]

    def cell(pair: Pair, side: Side) -> str:
        type = pair.columns[side].type
        two_types = pair.is_key and len({column.type for column in pair.columns.values()}) > 1
        needs_text = as_text or two_types or type.family is Family.MIXED or type.sql in NOT_IN_PARQUET
        return pair.printed(side) if needs_text else pair.raw(side)

    def select(status: str, changed: str, sides: list[Side], relation: str) -> str:
        values = [status, changed, *(cell(pair, sides[0]) for pair in key)]
        values += [cell(pair, side) if side in sides else "null" for pair in others for side in Side]
        place = f"row({order_by(key, sides[0])})" if key else "0"
        return (
            f"select {place} as place, {commas(f'{value} as c{n}' for n, value in enumerate(values))} from {relation}"
        )

    changed = commas(f"if({pair.changed}, {literal(pair.name)}, null)" for pair in diff.changed_columns)
    matched = f"{diff.matched_rows(pairs, pairs)} where {any_of(pair.changed for pair in diff.changed_columns)}"
    parts = [select("'changed'", f"concat_ws(',', {changed})", list(Side), matched)]
    for side, (lone, copy) in _STATUSES.items():
        parts.append(select(f"if(lone, '{lone}', '{copy}')", "null", [side], diff.only_rows(side)))
    shown = commas(
        f"{formulas.guarded_sql(f'c{n}')} as {identifier(formulas.guarded(name))}"
        if as_text
        else f"c{n} as {identifier(name)}"
        for n, name in enumerate(distinct_names(names))
    )
    return f"select {commas([shown, *more])} from ({' union all '.join(parts)})"
