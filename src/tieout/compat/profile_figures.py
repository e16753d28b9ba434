"""One table's profile: for each column its kind of values, and the figures that suit that kind."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair
from tieout.diff.single_table import STAND_INS, ColumnReader
from tieout.engine import Engine
from tieout.engine.sql import commas, printed
from tieout.equality import sums
from tieout.equality.text_formats import TextFormat
from tieout.model.options import Options
from tieout.model.types import NUMBER_TEXT, NUMERIC, TEMPORAL, Family, Side, Type, Typing

SIDE = Side.BEFORE
MOST_COMMON = 5
_ISO = TextFormat.ISO | TextFormat.ISO_NANOS | TextFormat.ZONED


def summary(input: Input, options: Options, engine: Engine) -> dict[str, Any]:
    """Figures are exact: sums, minima and maxima of numbers are Decimals."""
    input.apply_where(options.where)
    wanted = [(name, input.column(name).typing) for name in input.names if name not in input.table.unreadable]
    if not wanted:
        return {"row_count": engine.value(f"select count(*) from {input.table.scan()}"), "columns": {}}
    reader = ColumnReader(input, wanted, engine)
    reader.infer_formats(reader.pairs, unless_text=True)
    reader.read_as({pair: _stand_in(reader, pair) for pair in reader.pairs})
    reader.refuse_guesses()
    engine.stage(f"Profiling {input.label}")
    pairs, rows = reader.pairs, reader.rows()
    count, *found = engine.row(f"select count(*), {commas(map(_figures, pairs))} from {rows}")
    columns = {}
    for pair, (nulls, total, low, high) in zip(pairs, found, strict=True):
        family, column = pair.rule.type.family, dict[str, Any](type="empty", null_count=nulls or 0)
        if column["null_count"] == count:
            pass
        elif family in NUMERIC:
            ends = {"min": low and Decimal(low), "max": high and Decimal(high)}
            column |= {"type": "numeric", "sum": sums.tidy(sums.total(total), pair.rule), **ends}
        elif family in TEMPORAL:
            column |= {"type": "timestamp", "min": _instant(low), "max": _instant(high)}
        else:
            column |= {"type": "text", **dict(_common(pair, rows, engine))}
        columns[pair.name] = column
    return {"row_count": count, "columns": columns}


def _stand_in(reader: ColumnReader, pair: Pair) -> Type:
    """Text counts as numbers or times where all of it is; in a typed store, only ISO times do."""
    column, formats = reader.column(pair), reader.format(pair).text_formats
    if column.type.sql != "VARCHAR":
        return column.type
    if column.type == NUMBER_TEXT or (column.cell_types and set(column.cell_types) <= set("ifn")):
        return STAND_INS[Family.DECIMAL]
    by_value = reader.is_text(pair) and (column.typing is Typing.UNTYPED or formats in _ISO)
    return STAND_INS[reader.format(pair).holds if by_value else Family.TEXT]


def _figures(pair: Pair) -> str:
    value, rule = pair.value(SIDE), pair.rule
    total, ends = sums.aggregate(value, rule) if sums.summable(rule) else "null", ["null", "null"]
    if rule.type.family in NUMERIC | TEMPORAL:
        size = pair.order(SIDE)[0]
        ends = [f"arg_{end}({value}, {size})::varchar" for end in ("min", "max")]
    return f"row(count_if({pair.is_null(SIDE)}), {total}, {commas(ends)})"


def _instant(text: str | None) -> str | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:  # infinity, or a year that Python does not have
        return text
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def _common(pair: Pair, rows: str, engine: Engine) -> Iterator[tuple[str, Any]]:
    text = printed(pair.value(SIDE), pair.rule.type)
    found = engine.rows(
        f"select {text} as v, count(*) as n, count(*) over () from {rows} where v is not null"
        f" group by v order by n desc, v limit {MOST_COMMON}"
    )
    yield "distinct_count", found[0][2] if found else 0
    yield "top", [[value, count] for value, count, _ in found]
