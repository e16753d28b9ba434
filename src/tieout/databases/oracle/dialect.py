"""The SQL of Oracle, in which tieout prints queries for control totals."""

from typing import Any

from tieout.databases.dialect import Dialect


class OracleDialect(Dialect):
    """Oracle's SQL. It has been parsed, but never run on a server."""

    sqlglot, totals_setup, decimal_type = "oracle", "alter session set time_zone = 'UTC'", "number"
    has_totals = folds_to_upper_case = True

    def limited(self, select: str, rows: int) -> str:
        return f"{select} fetch first {rows:d} rows only"

    def adapt_expression(self, tree: Any) -> None:
        """Rewrite each `a & b` as BITAND(a, b), in place in sqlglot's tree."""
        from sqlglot import exp

        for both in reversed(list(tree.find_all(exp.BitwiseAnd))):
            both.replace(exp.Anonymous(this="BITAND", expressions=[both.left, both.right]))

    def cast_text(self, value: str) -> str:
        return f"to_char({value})"

    def as_decimal(self, value: str, places: int) -> str:
        return f"round(cast({value} as number), {places})"

    def epoch_seconds(self, value: str) -> str:
        utc = f"sys_extract_utc(cast({value} as timestamp(9) with time zone))"
        return f"round((cast({utc} as date) - date '1970-01-01') * 86400)"

    def nanoseconds(self, value: str) -> str:
        return f"to_number(to_char(cast({value} as timestamp(9)), 'FF9'))"
