"""What is known of reading Oracle through SQLAlchemy."""

from typing import Any, ClassVar

from tieout.databases.sqlalchemy.driver import ExactDriver, ResultColumn, TextColumn, as_text
from tieout.model.types import NUMBER_TEXT, ZONED, Type


class OracleDriver(ExactDriver):
    """Oracle's drivers drop a timestamp's zone and nanoseconds, and give a FLOAT of 38 digits as a double."""

    engine_options: ClassVar[dict[str, Any]] = {"exclude_tablespaces": ()}  # by default, SYSTEM and SYSAUX
    reflection_options: ClassVar[dict[str, Any]] = {"oracle_resolve_synonyms": True}
    setup = ("set transaction read only",)
    lists_all_tables = fetches_text = True
    session_sql = """
        select sys_context('userenv', 'server_host') || ' ' || sys_context('userenv', 'db_unique_name'),
          sys_context('userenv', 'db_name'), sys_context('userenv', 'current_schema'), user
        from dual"""
    synonyms_sql = """
        select synonym_name from all_synonyms s
        where owner = {schema} and (db_link is not null or exists (
          select 1 from all_objects o
          where o.owner = s.table_owner and o.object_name = s.table_name
            and o.object_type in ('TABLE', 'VIEW', 'SYNONYM')))"""
    policies_sql = """
        select 1 from all_policies
        where object_owner = {schema} and object_name = {table} and sel = 'YES' and enable = 'YES'"""

    def text_column(self, column: ResultColumn, cell: str) -> TextColumn | None:
        """How to fetch a timestamp, or a FLOAT or other NUMBER of negative scale, as text with all its digits.

        None for any other column, which comes as it is.
        """
        kind = getattr(column.code, "name", "").removeprefix("DB_TYPE_")
        if kind.startswith("TIMESTAMP"):
            type, timestamp = (
                (Type.of("TIMESTAMP"), cell) if kind == "TIMESTAMP" else (ZONED, f"sys_extract_utc({cell})")
            )
            return as_text(column, type, f"trim(to_char({timestamp}, 'SYYYY-MM-DD HH24:MI:SS.FF9'))")
        if kind == "NUMBER" and column.precision and (column.scale or 0) < 0:
            digits = f"to_char({cell}, 'TM9', 'NLS_NUMERIC_CHARACTERS=''.,''')"
            return as_text(column, NUMBER_TEXT, rf"regexp_replace({digits}, '^(-?)[.]', '\10.')")
        return None
