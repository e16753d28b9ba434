"""Control totals in a database's own SQL. They must agree with those of controls/totals/exact.py.

What is printed for another team cannot know their columns' types, so `number` and `seconds` take any.
Where tieout knows the type, `ways` may have something quicker.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from tieout.engine.sql import case, identifier
from tieout.model.totals import SECOND, Settings, Window, spelt
from tieout.model.types import TEMPORAL, Family, Type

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
    limit, (below, midpoint) = float_limit(places), neighbours(double, places)
    return case(
        (f"{double} >= 0 and {double} < {limit}", f"{below} + case when {double} >= {midpoint} then 1 else 0 end"),
        (f"{double} < 0 and {double} > -{limit}", f"{below} + case when {double} > {midpoint} then 1 else 0 end"),
    )


def neighbours(double: str, places: int) -> tuple[str, str]:
    below = f"floor({double} * 1e{places})"
    return below, f"({below} + 0.5) / 1e{places}"


class Sums:
    sqlglot = ""  # its name for this dialect
    setup = ""  # what the session needs
    folds_to_upper_case = False  # a name without quotes
    text_type, whole_type, wide_type = "varchar", "bigint", "decimal(38, 0)"

    def __init__(self) -> None:
        self.aggregates: dict[str, str] = {}

    def kept(self, aggregate: str) -> str:
        """A dialect whose totals use an aggregate many times notes it in `aggregates`, for a query of its own."""
        return aggregate

    def adapt(self, tree: Any) -> None:
        """Rewrite those parts of a user's expression that sqlglot does not translate."""

    def name(self, name: str) -> str:
        """Quoted, and such that it finds what the same name would without quotes."""
        return self.alias(name.upper() if self.folds_to_upper_case and name.isidentifier() else name)

    def alias(self, name: str) -> str:
        return identifier(name)

    def text(self, value: str) -> str:
        return f"cast({value} as {self.text_type})"

    def text_group(self, value: str) -> tuple[str, str]:
        """What to select and what to group by, so that no collation takes two texts for one."""
        return value, value

    def count(self) -> str:
        return "count(*)"

    def whole(self, value: str) -> str:
        return f"cast({value} as {self.whole_type})"

    def sum(self, whole: str) -> str:
        """Exact beyond 64 bits."""
        return f"sum(cast({whole} as {self.wide_type}))"

    # Numbers

    def number(self, value: str, places: int) -> str:
        """Any number's shortest decimal form, rounded half away from zero. NULL for NaN and infinity."""
        return f"cast({value} as decimal(38, {places}))"

    def as_number(self, value: str) -> str:
        return value

    def number_total(self, value: str, places: int) -> str:
        return f"sum({self.number(value, places)})"

    def ways(self, value: str, type: Type, settings: Settings) -> list[Way]:
        places = settings.float_places
        if type.family in TEMPORAL:
            return [Way(self.time_terms(value, settings), f"count({value}) - count({self.seconds(value)})")]
        if type.family in (Family.INTEGER, Family.BOOLEAN):
            whole = value if type.family is Family.INTEGER else f"case when {value} then 1 when not {value} then 0 end"
            return [Way(((self.sum(whole), ONE),))]
        if type.family is Family.DECIMAL:
            total = f"sum({value if type.digits and type.digits[1] <= places else f'round({value}, {places})'})"
            return [Way(((total, ONE),), f"case when count({value}) = 0 or {total} * 0 = 0 then 0 else 1 end")]
        if type.family is not Family.FLOAT:
            return []
        most = f"1e{28 - places}"
        printed = f"sum(case when abs({value}) < {most} then {self.number(value, places)} end)"
        quick = self.sum(self.whole(float_units(value, places)))
        found = [Way(((quick, last_place(places)),), _reaches(value, float_limit(places)))] * (type.sql == "DOUBLE")
        return [*found, Way(((printed, ONE),), _reaches(value, most))]

    # Times

    def seconds(self, value: str) -> str:
        """Since 1970, rounded down."""
        raise NotImplementedError

    def nanos(self, value: str) -> str:
        """Within the second."""
        raise NotImplementedError

    def floored(self, whole: str, divisor: int) -> str:
        return f"floor(({whole}) / {divisor}e0)" if divisor > 1 else whole

    def time_terms(self, value: str, settings: Settings, seconds: str = "") -> tuple[tuple[str, Decimal], ...]:
        since, unit = f"{seconds or self.seconds(value)} - ({settings.epoch // SECOND})", settings.unit
        if unit >= SECOND:
            return ((self.sum(self.floored(since, unit // SECOND)), ONE),)
        return (self.sum(since), Decimal(SECOND // unit)), (self.sum(self.floored(self.nanos(value), unit)), ONE)

    def time_total(self, value: str, settings: Settings) -> str:
        return " + ".join(sql + f" * {weight}" * (weight != 1) for sql, weight in self.time_terms(value, settings))

    def moment(self, time: int) -> str | None:
        """A constant that any column of times can be compared with, which lets an index serve."""
        return None if time % SECOND else f"timestamp '{spelt(time)}'"

    def within(self, value: str, window: Window) -> str:
        def compared(sign: str, bound: int) -> str:
            if moment := self.moment(bound):
                return f"{value} {sign} {moment}"
            seconds, (whole, part) = self.seconds(value), divmod(bound, SECOND)
            if not part:
                return f"{seconds} {sign} {whole}"
            return f"({seconds} {sign[0]} {whole} or {seconds} = {whole} and {self.nanos(value)} {sign} {part})"

        return f"{compared('>=', window.start)} and {compared('<', window.end)}"


def _reaches(value: str, limit: str) -> str:
    """NaN is greater than any number, wherever it exists."""
    return f"case when max(abs({value})) >= {limit} then 1 else 0 end"
