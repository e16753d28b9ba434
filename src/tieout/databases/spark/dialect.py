"""The SQL of Spark."""

import re
from collections.abc import Sequence

from tieout.databases.dialect import Dialect
from tieout.databases.fields import Field
from tieout.engine.sql import commas
from tieout.model.totals import SECOND, spelt
from tieout.model.types import Family, Type
from tieout.sources.remote import Form

_MOST_LISTED = 100  # a longer list of literals is slow to plan


class SparkDialect(Dialect):
    """Spark's SQL. It relies on no session setting, as the session is the user's own."""

    has_totals, sqlglot, setup = True, "spark", "set time zone 'UTC'"
    text_type = "string"
    native = frozenset({Family.BOOLEAN, Family.INTEGER, Family.FLOAT})

    def identifier(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        # What a backslash, a doubled quote or ${…} means depends on the session.
        return f"cast(x'{text.encode().hex()}' as string)" if re.search(r"[\\'$]", text) else super().literal(text)

    def type_name(self, type: Type) -> str:
        names = {Family.TIMESTAMP: "timestamp_ntz", Family.BINARY: "binary", Family.UUID: "string"}
        return names.get(type.family, type.sql)

    def text(self, value: str) -> str:
        return f"try_cast({value} as string)"  # outside ANSI mode, a plain cast gives a small decimal an exponent

    def float_text(self, value: str) -> str:
        double = f"cast({value} as double)"
        size, text = f"abs({double})", self.text(double)

        def in_full(places: int) -> str:
            return self._without_trailing_zeros(self.text(f"cast({text} as decimal(38, {places}))"))

        return (
            f"case when {size} >= 1e15 or {size} < 1e-15 and {size} > 0"
            f" then replace(replace({text}, '.0E', 'E'), 'E', 'e')"
            f" when {size} >= 1e7 then {in_full(15)} when {size} < 1e-3 then {in_full(35)}"
            f" else {self._without_trailing_zeros(text)} end"
        )

    def hash(self, text: str) -> str:
        return f"cast(conv(substr({self.digested(text)}, 1, 15), 16, 10) as bigint)"

    def own_row_hash(self, cells: Sequence[tuple[Field, Form | None]]) -> str | None:
        values = [self.canonical(field, form) if form else field.value for field, form in cells]
        return f"xxhash64({commas(f'{value}, isnull({value})' for value in values)})"  # it would skip a NULL

    def among(self, whole: str, numbers: Sequence[int]) -> str:
        if len(numbers) <= _MOST_LISTED:
            return super().among(whole, numbers)
        listed = ",".join(map(str, numbers))
        return f"{self.whole(whole)} in (select cast(n as bigint) from (select explode(split('{listed}', ',')) as n))"

    def truncated(self, double: str) -> str:
        return self.whole(double)

    # Control totals

    def number(self, value: str, places: int) -> str:
        return f"case when abs({value}) < double('inf') then {super().number(self.cast_text(value), places)} end"

    def seconds(self, value: str) -> str:
        time = f"cast({value} as timestamp_ntz)"  # the session's zone is the user's own
        return (
            f"(unix_date(cast({time} as date)) * 86400L + hour({time}) * 3600 + minute({time}) * 60 + second({time}))"
        )

    def nanos(self, value: str) -> str:
        return f"cast(extract(second from cast({value} as timestamp_ntz)) * 1000000 as bigint) % 1000000 * 1000"

    def moment(self, time: int) -> str | None:
        return None if time % SECOND else f"timestamp_ntz '{spelt(time)}'"
