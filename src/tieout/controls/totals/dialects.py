"""The sums in each server's SQL. A dialect states only where its own differs from portable.py."""

from typing import Any

from tieout.controls.totals.exact import Way
from tieout.controls.totals.portable import Sums
from tieout.engine.sql import identifier
from tieout.model.totals import SECOND, Settings, spelt
from tieout.model.types import TEMPORAL, Type

_DAY = 86400 * SECOND


class Postgres(Sums):
    sqlglot, setup, text_type = "postgres", "set time zone 'UTC'; set extra_float_digits = 3", "text"

    def name(self, name: str) -> str:
        return identifier(name.lower() if name.isupper() and name.isidentifier() else name)

    def text_group(self, value: str) -> tuple[str, str]:
        return (f'{self.text(value)} collate "C"',) * 2

    def whole(self, value: str) -> str:
        return f"({value})::bigint"

    def sum(self, whole: str) -> str:
        return f"sum({whole})"

    def number(self, value: str, places: int) -> str:
        exact = f"{value}::text::numeric"
        return f"case when {value}::text !~ '[NI]' then round({exact}, {places}) end"

    def ways(self, value: str, type: Type, settings: Settings) -> list[Way]:
        found = super().ways(value, type, settings)
        if type.family not in TEMPORAL or settings.unit < SECOND:
            return found
        # Until 2242, a double holds the seconds to the microsecond. EXTRACT is exact beyond, but slow.
        near = f"{value} between '1700-01-01' and '2200-01-01'"
        seconds = f"case when {near} then floor(date_part('epoch', {value}))::bigint end"
        far = f"case when min({value}) < '1700-01-01' or max({value}) > '2200-01-01' then 1 else 0 end"
        return [Way(self.time_terms(value, settings, seconds), far), *found]

    def seconds(self, value: str) -> str:
        return f"case when isfinite({value}) then floor(extract(epoch from {value})) end"

    def nanos(self, value: str) -> str:
        return f"(extract(epoch from {value}) - {self.seconds(value)}) * {SECOND}"

    def floored(self, whole: str, divisor: int) -> str:
        return f"floor(({whole})::float8 / {divisor})::bigint" if divisor > 1 else f"({whole})::bigint"

    def moment(self, time: int) -> str | None:
        return None if time % _DAY else f"'{spelt(time)}+00'"  # it takes the column's type, which may be date


class MySql(Sums):
    sqlglot, setup, text_type, whole_type = "mysql", "set time_zone = '+00:00'", "char", "signed"

    def alias(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def text_group(self, value: str) -> tuple[str, str]:
        return f"min({value})", f"cast({value} as binary)"

    def sum(self, whole: str) -> str:
        return f"sum({whole})"

    def number(self, value: str, places: int) -> str:
        return f"cast({value} as decimal(65, {places}))"

    def ways(self, value: str, type: Type, settings: Settings) -> list[Way]:
        # The server cannot print a FLOAT in its shortest form.
        return [] if type.sql == "FLOAT" else super().ways(value, type, settings)

    def seconds(self, value: str) -> str:
        return f"(to_seconds({value}) - 62167219200)"

    def nanos(self, value: str) -> str:
        return f"microsecond({value}) * 1000"

    def floored(self, whole: str, divisor: int) -> str:
        return self.whole(super().floored(whole, divisor)) if divisor > 1 else whole


class Spark(Sums):
    sqlglot, setup, text_type = "spark", "set time zone 'UTC'", "string"
    alias = MySql.alias

    def number(self, value: str, places: int) -> str:
        return f"case when abs({value}) < double('inf') then {super().number(self.text(value), places)} end"

    def seconds(self, value: str) -> str:
        time = f"cast({value} as timestamp_ntz)"  # the session's zone is the user's own
        return (
            f"(unix_date(cast({time} as date)) * 86400L + hour({time}) * 3600 + minute({time}) * 60 + second({time}))"
        )

    def nanos(self, value: str) -> str:
        return f"cast(extract(second from cast({value} as timestamp_ntz)) * 1000000 as bigint) % 1000000 * 1000"

    def moment(self, time: int) -> str | None:
        return None if time % SECOND else f"timestamp_ntz '{spelt(time)}'"


class Snowflake(Sums):
    sqlglot, setup = "snowflake", "alter session set timezone = 'UTC'"

    def name(self, name: str) -> str:
        return identifier(name.upper() if name.isidentifier() else name)

    def text_group(self, value: str) -> tuple[str, str]:
        return value, f"{value}, hex_encode({value})"

    def ways(self, value: str, type: Type, settings: Settings) -> list[Way]:
        return super().ways(value, type, settings)[:1]  # it has no shortest form of a float to fall back on

    def seconds(self, value: str) -> str:
        return f"date_part(epoch_second, date_trunc(second, cast({value} as timestamp_ltz)))"

    def nanos(self, value: str) -> str:
        return f"date_part(nanosecond, cast({value} as timestamp_ltz))"

    def floored(self, whole: str, divisor: int) -> str:
        return super().floored(f"cast({whole} as double)", divisor) if divisor > 1 else whole


class Oracle(Sums):
    sqlglot, setup, wide_type = "oracle", "alter session set time_zone = 'UTC'", "number"
    name = Snowflake.name

    def adapt(self, tree: Any) -> None:
        from sqlglot import exp

        for both in reversed(list(tree.find_all(exp.BitwiseAnd))):
            both.replace(exp.Anonymous(this="BITAND", expressions=[both.left, both.right]))

    def text(self, value: str) -> str:
        return f"to_char({value})"

    def number(self, value: str, places: int) -> str:
        return f"round(cast({value} as number), {places})"

    def seconds(self, value: str) -> str:
        utc = f"sys_extract_utc(cast({value} as timestamp(9) with time zone))"
        return f"round((cast({utc} as date) - date '1970-01-01') * 86400)"

    def nanos(self, value: str) -> str:
        return f"to_number(to_char(cast({value} as timestamp(9)), 'FF9'))"


class SqlServer(Sums):
    sqlglot, text_type = "tsql", "nvarchar(4000)"

    def alias(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    def text_group(self, value: str) -> tuple[str, str]:
        return f"min({self.text(value)})", f"cast({self.text(value)} as varbinary(8000))"

    def count(self) -> str:
        return "count_big(*)"

    def seconds(self, value: str) -> str:
        return f"datediff_big(second, cast('1970-01-01' as datetime2), {value})"

    def nanos(self, value: str) -> str:
        return f"datepart(nanosecond, cast({value} as datetime2(7)))"

    def moment(self, time: int) -> str | None:
        return None if time % SECOND else f"cast('{spelt(time).replace(' ', 'T')}' as datetime2)"
