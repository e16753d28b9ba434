"""The SQL of SQLite, for control totals. SQLite has no decimals, no times, and no integer beyond 64 bits.

A cell that an expression cannot take gives a real. That makes the whole sum a real, which shows that it failed.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from tieout.databases.dialect import Dialect
from tieout.databases.totals_sql import ONE, float_limit, last_place
from tieout.engine.sql import case
from tieout.model.errors import TieoutError
from tieout.model.totals import Settings
from tieout.model.types import NUMERIC, TEMPORAL, Family, Type
from tieout.sources.remote import SumMethod

MOST_PLACES = 9
_EXACT_PLACES = 6  # up to these, the fraction of a large real can be scaled without rounding
_BILLION = 10**9
_DIGITS = "'.0123456789'"
_TRUNCATION_FORMATS = {
    "year": "%Y-01-01 00:00:00",
    "month": "%Y-%m-01 00:00:00",
    "day": "%Y-%m-%d 00:00:00",
    "hour": "%Y-%m-%d %H:00:00",
    "minute": "%Y-%m-%d %H:%M:00",
}


class SqliteDialect(Dialect):
    """SQLite's SQL. An instance collects the aggregates of one printed query."""

    has_totals, sqlglot, text_type = True, "sqlite", "text"
    has_decimals = False

    def __init__(self) -> None:
        self._aggregates: dict[str, str] = {}

    def text_group(self, value: str) -> tuple[str, str]:
        return value, f"{value} collate binary"

    def wide_sum(self, integer: str) -> str:
        return f"sum({integer})"

    def sum_methods(self, value: str, type: Type, settings: Settings) -> list[SumMethod]:
        """The ways to sum a column of numbers or times exactly in 64-bit integers, the quickest first.

        Each reports that it failed if a cell does not suit it. Empty for other types, and for numbers at more than
        `MOST_PLACES` places.
        """
        places = settings.float_places

        def method(*terms: tuple[str, Decimal]) -> SumMethod:
            """A `SumMethod` that sums integer expressions, each with its weight.

            It fails if the first is NULL for a cell that is neither NULL nor empty.
            """
            (first, first_weight), *others = terms
            checked = f"sum(coalesce({first}, case when {value} <> '' then 0.5 end))"
            sums = ((checked, first_weight), *((f"sum({sql})", weight) for sql, weight in others))
            return SumMethod(sums, f"typeof({checked}) = 'real'")

        if type.family in TEMPORAL:
            terms = self.time_terms(value, settings)
            return [method(*((sql.removeprefix("sum(").removesuffix(")"), weight) for sql, weight in terms))]
        if type.family not in NUMERIC or places > MOST_PLACES:
            return []
        billions, ones, part = _split_number(value, places)
        limit = 2**53 if places <= _EXACT_PLACES else float_limit(places)
        fits = f"typeof({value}) = 'integer' or typeof({value}) = 'real' and abs({value}) < {limit}"
        as_integers = [method((f"case typeof({value}) when 'integer' then {value} end", ONE))]
        return [
            *(as_integers if type.family is Family.INTEGER else []),
            method((_float_units(value, places), last_place(places))),
            method(
                (f"case when {fits} then {billions} end", Decimal(_BILLION)), (ones, ONE), (part, last_place(places))
            ),
        ]

    def number_total(self, value: str, places: int) -> str:
        """SQL for the exact total of a column of numbers as text, put together from three `hoisted` sums.

        Raises for more than `MOST_PLACES` places.
        """
        if places > MOST_PLACES:
            raise TieoutError(f"SQLite cannot sum at more than {MOST_PLACES} places")
        return _total_text([self.hoisted(f"sum({part})") for part in _split_number(value, places)], 10**places, places)

    def as_number(self, value: str) -> str:
        return f"(nullif({value}, '') + 0)"

    def hoisted(self, aggregate: str) -> str:
        """Keep an aggregate for the printed query's subquery `t`, and return SQL that refers to it, such as t.a1."""
        self._aggregates[name := f"a{len(self._aggregates) + 1}"] = aggregate
        return f"t.{name}"

    def hoisted_aggregates(self) -> dict[str, str]:
        return self._aggregates

    def epoch_seconds(self, value: str) -> str:
        """SQL for the whole seconds from 1970 to a date or timestamp held as ISO text. NULL if it is no valid one."""
        # SQLite would round a fraction, and take 30 February for a day in March.
        day = f"substr({value}, 1, 10)"
        usual = f"{value} glob '????-??-[01]?*' or {value} glob '????-??-2[0-8]*'"
        valid = f"{usual} or date({day}, '+0 days') = {day}"
        whole = f"substr({value}, 1, 19) || ltrim(substr({value}, 20), {_DIGITS})"
        text = f"case when length({value}) <= 19 then {value} else {whole} end"
        return f"case when {valid} then cast(strftime('%s', {text}) as integer) end"

    def nanoseconds(self, value: str) -> str:
        """SQL for the fraction of a second in a timestamp's ISO text, in nanoseconds. NULL for NULL or empty text."""
        length = f"length({value}) - 20 - length(ltrim(substr({value}, 20), {_DIGITS}))"
        digits = f"substr(substr({value}, 21, {length}) || '000000000', 1, 9)"
        return f"case when substr({value}, 20, 1) = '.' then cast({digits} as integer) when {value} <> '' then 0 end"

    def adapt_expression(self, tree: Any) -> None:
        """Rewrite each date_trunc as strftime, in place in sqlglot's tree. Raises for a unit such as week."""
        from sqlglot import exp, parse_one

        for truncation in reversed(list(tree.find_all(exp.TimestampTrunc, exp.DateTrunc))):
            if (unit := truncation.text("unit").lower().removesuffix("s")) not in _TRUNCATION_FORMATS:
                raise TieoutError(f"in SQLite, date_trunc takes {', '.join(_TRUNCATION_FORMATS)}, and not '{unit}'")
            # Without its fraction, which SQLite could round up into the next day.
            time = parse_one(f"substr(t, 1, 19) || ltrim(substr(t, 20), {_DIGITS})", read="sqlite")
            for column in list(time.find_all(exp.Column)):
                column.replace(truncation.this.copy())
            truncation.replace(
                exp.Anonymous(this="strftime", expressions=[exp.Literal.string(_TRUNCATION_FORMATS[unit]), time])
            )

    def floor_divide(self, integer: str, divisor: int) -> str:
        """SQL for an integer division that rounds down, for integers from about -10^12 upwards."""
        shift = 10**12 // divisor  # division cuts towards zero
        return f"({integer} + {shift * divisor}) / {divisor} - {shift}" if divisor > 1 else integer

    def time_total(self, value: str, settings: Settings) -> str:
        """SQL for the total of a column of times, in the settings' unit since their epoch, made of `hoisted` sums.

        For a unit below a second it gives text, as the total may not fit in 64 bits.
        """
        (seconds, scale), *part = self.time_terms(value, settings)
        return (
            _total_text(["0", self.hoisted(seconds), self.hoisted(part[0][0])], int(scale), 0)
            if part
            else self.hoisted(seconds)
        )

    def time_constant(self, time: int) -> str | None:
        """Always None: SQLite has no type for times, so a window compares their seconds since 1970."""
        return None


def _float_units(number: str, places: int) -> str:
    """SQL for a number rounded half away from zero, in units of the last place, as `totals_sql.float_units` gives.

    NULL from `float_limit` on, and so for text, which is greater than every number.
    """
    limit, scaled = float_limit(places), f"cast({number} * 1e{places} as integer)"
    return case(
        (f"{number} >= 0 and {number} < {limit}", f"{scaled} + ({number} >= ({scaled} + 0.5) / 1e{places})"),
        (f"{number} < 0 and {number} > -{limit}", f"{scaled} - ({number} <= ({scaled} - 0.5) / 1e{places})"),
    )


def _split_number(number: str, places: int) -> tuple[str, str, str]:
    """SQL for three integers that can each be summed in 64 bits: a number's billions, its ones, and its fraction.

    The fraction is rounded, and in units of the last place. For a large real, it is that of the shortest decimal
    which reads back as that real, and is found by trying each length.
    """
    whole = f"cast({number} as integer)"
    tried = [(f"w + round(f * 1e{n}) / 1e{n} = w + f", f"1e{n}") for n in range(places + 2)]
    scaled = (
        f"select f, {case(*tried, otherwise=f'1e{places}')} as s from (select {whole} as w, {number} - {whole} as f)"
    )
    digits = case(("abs(f * s - round(f * s)) = 0.5", "2 * round(f * s / 2)"), otherwise="round(f * s)")
    large = f"(select cast(round({digits} * 1e{places} / s) as integer) from ({scaled}))"
    small = f"{_float_units(number, places)} - {whole} * {10**places}"
    part = case((f"{number} = {whole}", "0"), otherwise=f"coalesce({small}, {large})")
    return f"{whole} / {_BILLION}", f"{whole} % {_BILLION}", part


def _total_text(sums: Sequence[str], scale: int, places: int) -> str:
    """SQL that puts three sums together as text, since the total may not fit in 64 bits.

    It gives (billions * 10^9 + ones) * scale + part, with a point before the last `places` digits.
    """
    billions, ones, part = sums
    carried, size = f"({ones} + {part} / {scale})", _BILLION * scale
    halves = (
        f"select {billions} + {carried} / {_BILLION} as h, {carried} % {_BILLION} * {scale} + {part} % {scale} as l"
    )
    signed = f"select h, l, case when h < 0 or h = 0 and l < 0 then -1 else 1 end as s from ({halves})"
    digits = f"printf('%d%0{len(str(size)) - 1}d', h * s - (l * s < 0), (l * s + {size}) % {size})"
    text = f"ltrim(substr(d, 1, length(d) - {places + 1}), '0') || substr(d, -{places + 1}, 1)"
    text += f" || '.' || substr(d, -{places})" if places else ""
    return (
        f"(select substr('-', 1, s < 0) || {text} from (select s, {digits} as d from ({signed}) where h is not null))"
    )
