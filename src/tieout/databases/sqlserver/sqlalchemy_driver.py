"""What is known of reading SQL Server through SQLAlchemy."""

from collections.abc import Callable
from dataclasses import replace

from tieout.databases.sqlalchemy.driver import (
    REPLACED_BYTES,
    TO_MICROSECONDS,
    AskCatalog,
    Driver,
    Losses,
    ResultColumn,
    Rows,
    TextColumn,
    as_text,
)
from tieout.databases.sqlserver.dialect import SqlServerDialect
from tieout.model.types import ZONED, Type


class SqlServerDriver(Driver):
    """SQL Server's times have up to 7 digits of a second, and every driver drops the last.

    Neither SQLAlchemy nor pymssql says how many digits a column has, so the server is asked.
    """

    dialect = SqlServerDialect()
    fetches_text = True
    session_sql = """
        select concat(@@servername, ' ', convert(varchar(23), create_date, 121)), db_name(), schema_name(), user_name()
        from sys.databases where name = 'tempdb'"""
    synonyms_sql = """
        select name from sys.synonyms
        where schema_id = schema_id({schema})
          and coalesce(cast(objectpropertyex(object_id, 'BaseType') as varchar(2)), 'U') in ('U', 'V')"""
    policies_sql = """
        select 1 from sys.security_predicates p join sys.security_policies s on s.object_id = p.object_id
        where s.is_enabled = 1 and p.predicate_type = 0
          and p.target_object_id = object_id(quotename({schema}) + '.' + quotename({table}))
        union all
        select 1 from sys.masked_columns
        where object_id = object_id(quotename({schema}) + '.' + quotename({table})) and is_masked = 1
          and has_perms_by_name(db_name(), 'DATABASE', 'UNMASK') = 0"""

    def may_hide_tables(self, rows: Rows) -> bool:
        """Whether this user lacks SELECT on the whole default schema, and so may not be shown all its tables."""
        return not rows("select has_perms_by_name(schema_name(), 'SCHEMA', 'SELECT')")[0][0]

    def describe(
        self, source: str, by_cursor: Callable[[], list[ResultColumn]], ask_catalog: AskCatalog
    ) -> list[ResultColumn]:
        """The cursor's columns for `source`, each with the server's name for its type, as datetime2(7), in `code`."""
        query = self.dialect.literal(f"select * from {source}")
        described = f"sys.dm_exec_describe_first_result_set({query}, null, 0)"
        found = ask_catalog(f"select name, system_type_name from {described}")
        types = {name: type for name, type in found if type}
        return [replace(each, code=types.get(each.name) or each.reflected_name.lower()) for each in by_cursor()]

    def text_column(self, column: ResultColumn, cell: str) -> TextColumn | None:
        """How to fetch a datetime2, datetimeoffset or time column as text with all its digits. None for other types."""
        kind = column.code.partition("(")[0]
        if kind == "datetimeoffset":
            cell = f"cast(switchoffset({cell}, '+00:00') as datetime2(7))"
        type = {"datetimeoffset": ZONED, "datetime2": Type.of("TIMESTAMP"), "time": Type.of("TIME")}.get(kind)
        return as_text(column, type, f"convert(varchar(40), {cell}, 121)") if type else None

    def losses(self, column: ResultColumn) -> Losses:
        """What the driver may lose, by Python type: undecodable bytes, and a time's digits beyond the microsecond.

        The types datetime and smalldatetime have no such digits.
        """
        return REPLACED_BYTES | ({} if column.code in ("datetime", "smalldatetime") else TO_MICROSECONDS)
