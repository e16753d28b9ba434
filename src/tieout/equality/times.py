"""Times as SQL. A time is its microsecond, as a TIMESTAMP in UTC, and the digits beyond that."""

from tieout.engine.sql import case, let, literal, matches
from tieout.equality.text_formats import CLOCK, MAIL, NUMERIC_DAYS, ZONE, ColumnFormat, TextFormat, patterns
from tieout.model.types import ZONED, Family, Type

# A format that fails costs ten times as much as one that fits, so a pattern picks the one to try.
_SPELT_OUT_DAYS = {
    "[0-9]{4}/.*": "%Y/%m/%d",
    "[0-9]+/.../..": "%d/%b/%y",
    "[0-9]+/.../....": "%d/%b/%Y",
    ".../[0-9]+/....": "%b/%d/%Y",
    "[0-9].*/..": "%d/%B/%y",
    "[0-9].*": "%d/%B/%Y",
    ".*": "%B/%d/%Y",
}
DOUBTFUL_YEARS = 40, 68  # of two digits: 50 is as likely to be a birth in 1950 as a maturity in 2050
_PAST_THE_HOUR = ":[0-9]{2}(?::[0-9]{2}(?:[.][0-9]{1,9})?)?"
_BC = r"(\d{4}-\d\d-\d\d)( \d\d:\d\d:\d\d(?:[.]\d{1,6})?)? BC"  # as PostgreSQL writes it
_OFFSET = (
    "to_minutes(case when z.sign = '' then 0 when z.hours < '24' and z.minutes < '60'"
    " then (z.sign || '1')::int * (z.hours::int * 60 + coalesce(try_cast(z.minutes as int), 0)) end)"
)
# What DB2 and SQL Server write in ways of their own.
_EXPORTS = {
    "  ": " ",
    r"^(\d{4}-\d\d-\d\d)-(\d\d)[.](\d\d)[.]": r"\1 \2:\3:",
    r"^(\d{4})(\d\d)(\d\d) ": r"\1-\2-\3 ",
    r"(:\d\d:\d\d):": r"\1.",
}


def is_zoned(type: Type) -> bool:
    return type.sql in (ZONED.sql, "TIMESTAMPTZ_NS")


def in_zone(local: str, zone: str | None) -> str:
    """The instant of a local time. One that the zone skips, at a change of clocks, has none."""
    if zone is None:
        return local
    instant = f"timezone({literal(zone)}, l)"
    return let("l", local, f"if(timezone({literal(zone)}, {instant}) = l, {_utc(instant)}, null)")


def _utc(instant: str) -> str:
    return f"if(isfinite({instant}), make_timestamp(epoch_us({instant})), {instant}::varchar::timestamp)"


def of_typed(value: str, type: Type, zone: str | None) -> str:
    if type.sql.endswith("_NS"):
        floor = f"make_timestamp((epoch_ns({value}) - {_nanos(value)}) // 1000)"
        moment = f"if(isfinite({value}::timestamp_ns), {floor}, {value}::varchar::timestamp)"
    elif type.family is Family.DATE:  # one beyond the range of timestamps is then compared as its text
        moment = f"try_cast({value} as timestamp)"
    else:
        moment = _utc(value) if is_zoned(type) else f"{value}::timestamp"
    return moment if is_zoned(type) else in_zone(moment, zone)


def _nanos(value: str) -> str:
    return f"((epoch_ns({value}) % 1000 + 1000) % 1000)"


def fine_digits_of_typed(value: str, type: Type) -> str | None:
    if not type.sql.endswith("_NS"):
        return None
    return case((f"{_nanos(value)} <> 0", f"rtrim(lpad({_nanos(value)}::varchar, 3, '0'), '0')"))


def fine_digits_of_text(text: str, reading: ColumnFormat) -> str | None:
    if reading.shapes in TextFormat.ISO | TextFormat.NULL_WORD:
        return None
    digits = f"nullif(rtrim(regexp_extract({text}, '[:.][0-9]{{2}}[.,][0-9]{{6}}([0-9]+)', 1), '0'), '')"
    return case((matches(text, ".*[:.][0-9]{2}[.,][0-9]{7}.*"), digits), otherwise="null::varchar")


def of_text(text: str, reading: ColumnFormat, zone: str | None) -> str:
    """The time that a text spells. NULL if it spells none, or the order of day and month is open."""
    shapes, iso = reading.shapes, TextFormat.ISO | TextFormat.ISO_NANOS
    local = in_zone(f"try_cast({text} as timestamp)", zone)
    if shapes in iso:
        return local
    ways = []
    if shapes & iso:
        ways.append((matches(text, *patterns(iso)), local))
    if TextFormat.ZONED in shapes:
        ways.append((matches(text, *patterns(TextFormat.ZONED)), _zoned(text)))
    if TextFormat.MAIL in shapes:
        ways.append((matches(text, MAIL), _mail(text)))
    if TextFormat.THEN_ZONE in shapes:
        ways.append((matches(text, *patterns(TextFormat.THEN_ZONE)), _then_zone(text, reading)))
    if spelt := shapes & (NUMERIC_DAYS | TextFormat.SPELT_OUT | TextFormat.EXPORTED):
        usual = _as_usual(text) if TextFormat.EXPORTED in shapes else text
        ways.append((matches(text, *patterns(spelt)), in_zone(_spelt(usual, reading), zone)))
    if TextFormat.WHOLE in shapes:
        ways.append((matches(text, "[12][0-9]{7}"), in_zone(f"try_strptime({text}, '%Y%m%d')", zone)))
    if TextFormat.OTHER in shapes:  # infinity, and years that do not have four digits
        ways.append((f"{text} in (try_cast({text} as timestamp)::varchar, try_cast({text} as date)::varchar)", local))
        ways.append((matches(text, _BC), _before_christ(text, zone)))
    return case(*ways, otherwise="null::timestamp")


def of_day(text: str) -> str:
    """The time of day that a text spells, on a clock of 24 or 12 hours."""
    hour = f"split_part({text}, ':', 1)::int % 12 + if({text} ilike '%pm', 12, 0)"
    past = f"regexp_extract({text}, '{_PAST_THE_HOUR}')"
    clock = case(
        (matches(text, f"[0-9]{{1,2}}{_PAST_THE_HOUR}"), text),
        (matches(text, "[0-9]{2}[.][0-9]{2}[.][0-9]{2}"), f"replace({text}, '.', ':')"),  # as DB2 writes it
        (matches(text, f"(?:0?[1-9]|1[0-2]){_PAST_THE_HOUR} ?[AaPp][Mm]"), f"({hour}) || {past}"),
    )
    return f"try_cast({clock} as time_ns)"


def _before_christ(text: str, zone: str | None) -> str:
    return in_zone(rf"try_cast(regexp_replace({text}, '{_BC}', '\1 (BC)\2') as timestamp)", zone)


def _zoned(text: str) -> str:
    parts = f"regexp_extract({text}, {literal(f'^(.{{16}}[0-9:.]*){ZONE}$')}, ['local', 'sign', 'hours', 'minutes'])"
    in_utc = [
        (f"suffix({text}, '{end}')", f"try_cast(left({text}, -{len(end)}) as timestamp)")
        for end in (" Z", "Z", " +00", "+00", " +00:00", "+00:00", " UTC")
    ]
    return case(*in_utc, otherwise=let("z", parts, f"try_cast(z.local as timestamp) - {_OFFSET}"))


def without_zone(text: str) -> str:
    """A text of the shape THEN_ZONE as the time before its zone. Any other stays as it is."""
    return f"if({matches(text, *patterns(TextFormat.THEN_ZONE))}, regexp_replace({text}, '{ZONE}$', ''), {text})"


def _then_zone(text: str, reading: ColumnFormat) -> str:
    parts = f"regexp_extract({text}, '^(.*?){ZONE}$', ['local', 'sign', 'hours', 'minutes'])"
    is_time = matches("z.local", *patterns(NUMERIC_DAYS | TextFormat.SPELT_OUT))
    return let("z", parts, f"if({is_time}, {_spelt('z.local', reading)} - {_OFFSET}, null)")


def _mail(text: str) -> str:
    """A weekday that is not the date's shows that one of them is wrong."""
    parts = f"regexp_extract({text}, {literal(MAIL)}, ['weekday', 'local', 'sign', 'hours', 'minutes'])"
    local = "try_strptime(z.local, ['%d %b %Y %H:%M:%S', '%d %b %Y %H:%M'])"
    return let("z", parts, f"if(z.weekday in ('', strftime({local}, '%a')), {local} - {_OFFSET}, null)")


def _as_usual(text: str) -> str:
    for exported, usual in _EXPORTS.items():
        text = f"regexp_replace({text}, '{exported}', '{usual}', 'g')"
    return text


def _spelt(text: str, reading: ColumnFormat) -> str:
    fields = "['day', 'hour', 'minute', 'second', 'part', 'half']"
    parts = f"regexp_extract({text}, {literal(f'^(.*?)(?:,?[T ]{CLOCK})?$')}, {fields})"
    hour = case(
        ("c.half = ''", "c.hour"),
        ("c.hour::int between 1 and 12", "(c.hour::int % 12 + if(c.half in ('p', 'P'), 12, 0))::varchar"),
    )
    clock = f"{hour} || ':' || c.minute || ':' || rpad(c.second, 2, '0') || '.' || c.part || '0'"
    halves = case(
        (f"not contains({text}, ':')", f"{{'day': {text}, 'clock': '00:00'}}"),
        (f"{text} like '% __:__:__'", f"{{'day': left({text}, -9), 'clock': right({text}, 8)}}"),
        otherwise=let("c", parts, f"{{'day': c.day, 'clock': {clock}}}"),
    )
    return let("h", halves, f"({_day('h.day', reading)})::date + try_cast(h.clock as time)")


def _day(day: str, reading: ColumnFormat) -> str:
    def read(first: str, second: str) -> str:
        short, long = (f"try_strptime(d, '{first}/{second}/{year}')" for year in ("%y", "%Y"))
        return f"if(d like '%/__', {short}, {long})"

    day_first, month_first = read("%d", "%m"), read("%m", "%d")
    if reading.date_order == "dmy":
        numeric = f"coalesce({day_first}, {month_first})"
    elif reading.date_order == "mdy":
        numeric = f"coalesce({month_first}, {day_first})"
    else:
        settled = f"contains({day}, '.') or coalesce({day_first} = {month_first}, true)"
        numeric = f"if({settled}, coalesce({day_first}, {month_first}), null)"
    spelt_out = case(*((matches("d", shape), f"try_strptime(d, '{form}')") for shape, form in _SPELT_OUT_DAYS.items()))
    slashed = f"replace(replace(replace(replace({day}, ',', ''), '.', '/'), '-', '/'), ' ', '/')"
    if reading.shapes & (TextFormat.SPELT_OUT | TextFormat.EXPORTED):
        numeric = f"if({matches('d', '[0-9]{1,2}/[0-9].*')}, {numeric}, {spelt_out})"
    if reading.first_year:
        slashed = let(
            "y", slashed, f"if({matches('y', '[0-9]{1,2}/[^/]+/[0-9]{2}')}, {_long_year('y', reading.first_year)}, y)"
        )
    return let("d", slashed, numeric)


def _long_year(day: str, first_year: int) -> str:
    """A day such as 25/03/50, with its year in the hundred years from `first_year` on."""
    year = f"({first_year} + (right({day}, 2)::int + 100 - {first_year % 100}) % 100)"
    return f"left({day}, -2) || {year}::varchar"


def short_year(text: str) -> str:
    """The year of a date that gives only two digits of it, as a number from 0 to 99. Else NULL."""
    pattern = "^ *[0-9]{1,2}(?:/[0-9]{1,2}/|[ -][A-Za-z]{3,9}[ -])([0-9]{2})(?:$|[ ,T])"
    return f"try_cast(regexp_extract({text}, '{pattern}', 1) as int)"
