"""The sums of a cell and the label of a group, in DuckDB's SQL. All other engines must agree with these."""

from decimal import Decimal

from tieout.databases.totals_sql import ONE, float_limit, float_units, last_place, neighbours
from tieout.diff.single_table import Value, number_text
from tieout.engine.sql import any_of, case, let, literal, matches
from tieout.equality import numbers
from tieout.equality.sums import SAFE_DIGITS
from tieout.model.totals import Settings, Window, spelt
from tieout.model.types import EXACT, NUMBER_TEXT, Family
from tieout.sources.remote import SumMethod

NOT_FINITE = "(?i)[-+]?(?:nan|inf|infinity)"


def ways(value: Value, settings: Settings) -> list[SumMethod]:
    """The quickest first. The last cannot fail."""
    sql, family, places = value.sql, value.type.family, settings.float_places
    if family is Family.BOOLEAN:
        return [SumMethod(((f"sum({sql}::tinyint)", ONE),))]
    if family is Family.TIMESTAMP:
        return [_time(value, settings)]
    if family is Family.FLOAT:
        return _float(sql, places)
    whole, scale = value.type.digits or (SAFE_DIGITS, 0)
    if whole + min(scale, places) < SAFE_DIGITS:
        rounded = sql if scale <= places else f"{sql}::decimal({whole + 1 + places},{places})"
        return [SumMethod(((f"sum({rounded})", ONE),))]
    narrow = f"try_cast({sql} as decimal({SAFE_DIGITS},{min(scale, places)}))"
    long = SumMethod(((f"sum({_units_of_text(f'{sql}::varchar', places)})", last_place(places)),))
    return (
        [SumMethod(((f"sum({narrow})", ONE),), f"count({narrow}) < count({sql})"), long]
        if value.type.digits
        else [long]
    )


def _float(double: str, places: int) -> list[SumMethod]:
    limit, (below, midpoint) = float_limit(places), neighbours(double, places)
    # DuckDB is quicker without branches.
    quick = f"try_cast({below} + ({double} > {midpoint} or {double} = {midpoint} and {double} > 0)::int as bigint)"
    text = numbers.shortest(f"{double}::varchar")
    large = case((f"isfinite({double}) and abs({double}) >= {limit}", _units_of_text(text, places)))
    terms = [
        (f"sum({each})", last_place(places)) for each in (quick, f"({float_units(double, places)})::bigint", large)
    ]
    return [SumMethod(tuple(terms[:1]), f"max(abs({double})) >= {limit}"), SumMethod(tuple(terms[1:]))]


def _units_of_text(number: str, places: int) -> str:
    part = "split_part(n, '.', 2)"
    units = f"(ltrim(split_part(n, '.', 1), '-') || rpad({part}, {places}, '0'))::bignum"
    rounded = f"{units} + ({part}[{places + 1}] >= '5')::tinyint::bignum"
    return let("n", number, f"if(n like '-%', -({rounded}), {rounded})")


def _time(value: Value, settings: Settings) -> SumMethod:
    since = f"(epoch_us({value.sql}) - {settings.epoch // 1000})"  # NULL for infinity
    if settings.unit == 1:
        return SumMethod(((f"sum({since})", Decimal(1000)), (f"sum({_nanos(value)})", ONE)))
    micros = settings.unit // 1000
    return SumMethod(((f"sum(({since} - ({since} >> 63 & {micros - 1})) // {micros})", ONE),))


def _nanos(value: Value) -> str:
    """Beyond the microsecond."""
    if not value.rest:
        return f"if(isfinite({value.sql}), 0, null)"
    return f"if(isfinite({value.sql}), coalesce(try_cast(rpad({value.rest}, 3, '0') as integer), 0), null)"


def unsummed(value: Value) -> tuple[str, str] | None:
    """Whether a cell has a value, but none that can be added; and then its text."""
    tests = [f"not isfinite({value.sql})"] * (value.type.family in (Family.FLOAT, Family.TIMESTAMP))
    tests += [unreadable(value)] if value.rest else []
    return (any_of(tests), f"coalesce({value.sql}::varchar, {value.rest or 'null'})") if tests else None


def any_unsummed(value: Value) -> str:
    """The same of a whole group, at less cost than a test of each cell. NaN is the greatest float."""
    tests = {
        Family.FLOAT: [f"not isfinite(max(abs({value.sql})))"],
        Family.TIMESTAMP: [f"count({value.sql}) > count(epoch_us({value.sql}))"],
    }.get(value.type.family, [])
    return any_of([*tests, *[f"bool_or({unreadable(value)})"] * bool(value.rest)])


def coarse(cell: Value, result: Value, settings: Settings) -> str | None:
    """Whether a function has made a double of an exact number, and may have lost a digit that a sum would show."""
    if cell.type.family not in EXACT or result.type.family is not Family.FLOAT:
        return None
    places = settings.float_places
    own = cell.type.digits[1] if cell.type.digits else places
    return f"abs({cell.sql}::double) >= 1e{15 - own} and abs({result.sql}) >= 1e{15 - places}"


def unreadable(value: Value) -> str:
    return f"({value.sql} is null and {value.rest} is not null)" if value.rest else "false"


def within(value: Value, window: Window) -> str:
    """A cell that cannot be read counts as within, so that it is noticed."""

    def reaches(bound: int) -> str:
        micros = f"timestamp {literal(spelt(bound - bound % 1000))}"
        if not bound % 1000:
            return f"{value.sql} >= {micros}"
        return f"({value.sql} > {micros} or {value.sql} = {micros} and {_nanos(value)} >= {bound % 1000})"

    return f"({reaches(window.start)} and not {reaches(window.end)} or {unreadable(value)})"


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
