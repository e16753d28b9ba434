"""The sums in the SQL of servers for which tieout only prints a query."""

from typing import Any

from tieout.databases.totals_sql import Sums
from tieout.model.totals import SECOND, spelt


class Oracle(Sums):
    sqlglot, setup, wide_type = "oracle", "alter session set time_zone = 'UTC'", "number"
    folds_to_upper_case = True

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
