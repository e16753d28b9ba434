"""The sums of a cell and the label of a group, in DuckDB's SQL. All other engines must agree with these."""

from dataclasses import dataclass
from decimal import Decimal

from tieout.controls.reading import Value, number_text
from tieout.engine.sql import case, let, literal, matches
from tieout.equality import numbers
from tieout.model.totals import Settings, Window, spelt
from tieout.model.types import NUMBER_TEXT, Family

NOT_FINITE = "(?i)[-+]?(?:nan|inf|infinity)"
_SAFE_DIGITS = 28  # ten billion numbers of this length still add up within 38 digits
ONE = Decimal(1)


@dataclass(frozen=True)
class Way:
    """A way to get a column's total: aggregates, each with its weight. It fails where `doubt` is not 0."""

    terms: tuple[tuple[str, Decimal], ...]
    doubt: str | None = None


def last_place(places: int) -> Decimal:
    return Decimal(f"1e-{places}")


def float_limit(places: int) -> str:
    """Below this, the point midway between two roundings has at most 15 digits, so a double can stand for it."""
    return f"1e{14 - places}"


def float_units(double: str, places: int) -> str:
    """A double's shortest decimal form, rounded half away from zero, in units of the last place.

    That form reaches a midpoint just when the double reaches the midpoint's own double. So plain arithmetic,
    which is the same in every engine, does without printing it. NULL from `float_limit` on.
    """
    below, limit = f"floor({double} * 1e{places})", float_limit(places)
    midpoint = f"({below} + 0.5) / 1e{places}"
    return case(
        (f"{double} >= 0 and {double} < {limit}", f"{below} + case when {double} >= {midpoint} then 1 else 0 end"),
        (f"{double} < 0 and {double} > -{limit}", f"{below} + case when {double} > {midpoint} then 1 else 0 end"),
    )


def ways(value: Value, settings: Settings) -> list[Way]:
    """The quickest first. The last cannot fail."""
    sql, family, places = value.sql, value.type.family, settings.float_places
    if family is Family.BOOLEAN:
        return [Way(((f"sum({sql}::tinyint)", ONE),))]
    if family is Family.TIMESTAMP:
        return [_time(value, settings)]
    if family is Family.FLOAT:
        quick = f"({float_units(sql, places)})::bigint"
        text = numbers.shortest(f"{sql}::varchar")
        slow = case((f"isfinite({sql}) and abs({sql}) >= {float_limit(places)}", _units_of_text(text, places)))
        terms = ((f"sum({quick})", last_place(places)), (f"sum({slow})", last_place(places)))
        return [Way(terms[:1], f"max(abs({sql})) >= {float_limit(places)}"), Way(terms)]
    whole, scale = value.type.digits or (_SAFE_DIGITS, 0)
    if whole + min(scale, places) < _SAFE_DIGITS:
        rounded = sql if scale <= places else f"{sql}::decimal({whole + 1 + places},{places})"
        return [Way(((f"sum({rounded})", ONE),))]
    narrow = f"try_cast({sql} as decimal({_SAFE_DIGITS},{min(scale, places)}))"
    long = Way(((f"sum({_units_of_text(f'{sql}::varchar', places)})", last_place(places)),))
    return [Way(((f"sum({narrow})", ONE),), f"count({narrow}) < count({sql})"), long] if value.type.digits else [long]


def _units_of_text(number: str, places: int) -> str:
    part = "split_part(n, '.', 2)"
    units = f"(ltrim(split_part(n, '.', 1), '-') || rpad({part}, {places}, '0'))::bignum"
    rounded = f"{units} + ({part}[{places + 1}] >= '5')::tinyint::bignum"
    return let("n", number, f"if(n like '-%', -({rounded}), {rounded})")


def _time(value: Value, settings: Settings) -> Way:
    since = f"(if(isfinite({value.sql}), epoch_us({value.sql}), null) - {settings.epoch // 1000})"
    if settings.unit == 1:
        return Way(((f"sum({since})", Decimal(1000)), (f"sum({_nanos(value)})", ONE)))
    micros = settings.unit // 1000
    return Way(((f"sum(if({since} >= 0, {since}, {since} - {micros - 1}) // {micros})", ONE),))


def _nanos(value: Value) -> str:
    """Beyond the microsecond."""
    if not value.rest:
        return f"if(isfinite({value.sql}), 0, null)"
    return f"if(isfinite({value.sql}), coalesce(try_cast(rpad({value.rest}, 3, '0') as integer), 0), null)"


def unsummed(value: Value) -> str | None:
    """The text of a cell that has a value, but none that can be added. NULL for any other."""
    endless = value.type.family in (Family.FLOAT, Family.TIMESTAMP)
    branches = [(f"not isfinite({value.sql})", f"{value.sql}::varchar")] * endless
    branches += [(f"{value.sql} is null", value.rest)] if value.rest else []
    return case(*branches) if branches else None


def within(value: Value, window: Window) -> str:
    """A cell that cannot be read counts as within, so that it is noticed."""

    def reaches(bound: int) -> str:
        micros = f"timestamp {literal(spelt(bound - bound % 1000))}"
        if not bound % 1000:
            return f"{value.sql} >= {micros}"
        return f"({value.sql} > {micros} or {value.sql} = {micros} and {_nanos(value)} >= {bound % 1000})"

    unreadable = f" or {value.sql} is null and {value.rest} is not null" if value.rest else ""
    return f"({reaches(window.start)} and not {reaches(window.end)}{unreadable})"


def label(value: Value) -> str:
    """One text for equal values, whichever type they were stored in."""
    sql, family = value.sql, value.type.family
    text = f"{sql}::varchar"
    if family is Family.TIMESTAMP:
        clock = f"strftime({sql}, '%Y-%m-%d %H:%M:%S.%f') || coalesce({value.rest or 'null'}, '')"
        spelling = f"regexp_replace({clock}, ' 00:00:00[.]0*$|[.]0*$|([.][0-9]*[1-9])0*$', '\\1')"
        text = case((f"isfinite({sql})", spelling), otherwise=text)
    elif family is Family.FLOAT:
        text = case((f"isnan({sql})", "'nan'"), (f"isfinite({sql})", numbers.shortest(text)), otherwise=text)
    elif value.type.digits or value.type == NUMBER_TEXT:
        text = number_text(value)
    elif family in (Family.BOOLEAN, Family.BINARY):
        text = f"{sql}::tinyint::varchar" if family is Family.BOOLEAN else f"hex({sql})"
    return f"coalesce({text}, {value.rest or 'null'}, '')"


def is_not_finite(text: str) -> str:
    return matches(text, NOT_FINITE)
