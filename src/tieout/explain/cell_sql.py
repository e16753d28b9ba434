"""SQL for a compared column's cells as text, as numbers and as times, whatever their type."""

from dataclasses import dataclass

from tieout.diff.pairs import Pair
from tieout.engine.sql import case, matches
from tieout.equality import numbers, times
from tieout.equality.text_formats import PATTERNS, TextFormat
from tieout.model.types import NUMERIC, TEMPORAL, Family, Side

TEXTUAL = frozenset({Family.TEXT, Family.MIXED, Family.OTHER})
LONGEST_TEXT = 200  # what is fetched of one cell
_NUMBER = "-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?(?:e[+-][0-9]+)?"


@dataclass(frozen=True)
class Moment:
    """SQL for a date or time, as whole microseconds and the digits beyond them."""

    micros: str
    finer: str  # the digits beyond the microsecond, or NULL


def text(pair: Pair, side: Side) -> str:
    """SQL for a cell's value as text, or the raw cell where it could not be read. NULL only for NULL."""
    value, type = pair.value(side), pair.rule.type
    if type.family is Family.MIXED:
        return f"if({value} is null, null, {pair.printed(side)})"
    as_text = f"{value}::varchar"
    if type.family is Family.TIMESTAMP:
        as_text = f"replace({as_text} || '|', ' 00:00:00|', '|')[:-2]"
    if not pair.rule.has_rest:
        return as_text
    return case(
        (f"{pair.rest(side)} is null", as_text),
        (f"{value} is null", pair.rest(side)),
        otherwise=pair.printed(side),
    )


def identity(pair: Pair, side: Side) -> str:
    """SQL for a short text that stands for a cell's value, and is the same for 1.5 and 1.50.

    A text longer than LONGEST_TEXT is cut, and ends with its MD5.
    """
    as_text = text(pair, side)
    if pair.rule.type.family in NUMERIC:
        trimmed = f"rtrim(rtrim({as_text}, '0'), '.')"
        as_text = f"if({matches(as_text, '-?[0-9]+[.][0-9]+')}, {trimmed}, {as_text})"
    return f"if(length({as_text}) > {LONGEST_TEXT}, left({as_text}, {LONGEST_TEXT}) || md5({as_text}), {as_text})"


def number(pair: Pair, side: Side) -> str | None:
    """SQL for a cell where it is a number, else NULL. None if no cell of this column can be one."""
    type, value = pair.rule.type, pair.value(side)
    if type.family in NUMERIC:
        return numbers.double_of_single(value) if type.sql == "FLOAT" else value
    if type.family not in TEXTUAL:
        return None
    return f"if({matches(text(pair, side), _NUMBER)}, {text(pair, side)}, null)"


def moment(pair: Pair, side: Side) -> Moment | None:
    """SQL for a cell where it is a finite date or time, else NULL. None if no cell of this column can be one."""
    type, value = pair.rule.type, pair.value(side)
    if type.family in TEXTUAL:
        iso = matches(text(pair, side), PATTERNS[TextFormat.ISO])
        return Moment(f"epoch_us(try_cast(if({iso}, {text(pair, side)}, null) as timestamp))", "null")
    if type.family not in TEMPORAL | {Family.TIME}:
        return None
    finer = times.fine_digits_of_typed(value, type) or (pair.rest(side) if pair.rule.has_rest else "null")
    if type.family is Family.TIME:
        return Moment(f"(epoch_ns({value}) // 1000)", finer)
    return Moment(f"epoch_us({times.of_typed(value, type, None)})", finer)
