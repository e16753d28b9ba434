"""One table's profile: for each column its kind of values, and the figures that suit that kind."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from tieout.diff.conditions import open_reading
from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair, valued
from tieout.engine import Engine
from tieout.engine.sql import commas, printed
from tieout.equality import sums, survey
from tieout.equality.rule import Terms
from tieout.equality.shapes import Reading, Shape
from tieout.model.options import Options
from tieout.model.types import NUMBER_TEXT, NUMERIC, TEMPORAL, Family, Side, Typing

SIDE = Side.BEFORE
MOST_COMMON = 5
_ISO = Shape.ISO | Shape.ISO_NANOS | Shape.ZONED


def summary(input: Input, options: Options, engine: Engine) -> dict[str, Any]:
    """Figures are exact: sums, minima and maxima of numbers are Decimals."""
    input.apply_where(options.where)
    names = [name for name in input.names if name not in input.table.unreadable]
    pairs = [Pair(number, dict.fromkeys(Side, input.column(name)), Terms()) for number, name in enumerate(names)]
    if not pairs:
        return {"row_count": engine.value(f"select count(*) from {input.table.scan()}"), "columns": {}}
    _read_by_value(pairs, input, engine)
    engine.stage(f"Profiling {input.label}")
    rows = valued(input.rows(pairs), pairs, SIDE)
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


def _read_by_value(pairs: list[Pair], input: Input, engine: Engine) -> None:
    """Text counts as numbers or times where all of it is; in a typed store, only ISO times do."""
    texts = [pair for pair in pairs if pair.columns[SIDE].type.sql == "VARCHAR"]
    rows = input.rows(pairs, filtered=False)
    for pair, shapes in zip(texts, survey.survey(engine, rows, [p.printed(SIDE) for p in texts]), strict=True):
        column, holds = pair.columns[SIDE], survey.holds_only(shapes)
        reading, untyped = Reading.of(shapes, input.spec.spelling), column.typing is Typing.UNTYPED
        family = Family.TEXT
        if column.type == NUMBER_TEXT or (column.cell_types and set(column.cell_types) <= set("ifn")):
            family, reading = Family.DECIMAL, replace(reading, decimal_mark=".")
        elif untyped or shapes in _ISO:
            family = holds
        if family is not Family.TEXT and (reading.mark_is_open or reading.order_is_open):
            raise open_reading(input.label, pair.name, reading)
        if family is Family.DECIMAL:
            (reading,) = survey.with_digits(engine, rows, [pair.printed(SIDE)], [reading])
        pair.readings, pair.terms = dict.fromkeys(Side, reading), replace(pair.terms, read_as=family)
        pair.choose_rule()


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
