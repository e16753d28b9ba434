"""What is known of reading MySQL, and the databases that are built on it, through SQLAlchemy."""

from collections.abc import Sequence

from tieout.databases.mysql import charsets
from tieout.databases.mysql.connection import SESSION
from tieout.databases.mysql.dialect import MySqlDialect
from tieout.databases.sqlalchemy.driver import Attempt, Driver, Losses, ResultColumn, Rows, TextColumn, as_text
from tieout.engine.sql import commas
from tieout.model.types import Type


class MySqlDriver(Driver):
    """For MySQL's SQLAlchemy dialect, and those that are built on it."""

    dialect = MySqlDialect()
    fetches_text = True
    _FLOAT, _BIT = 4, 16  # the protocol's codes for these types

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if name in ("mysql", "mariadb"):
            self.session_sql, self.has_policies = SESSION, False
            self.setup = (
                "set transaction read only",
                "set time_zone = '+00:00', sql_select_limit = 18446744073709551615,"
                " sql_mode = replace(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')",
            )

    def text_column(self, column: ResultColumn, cell: str) -> TextColumn | None:
        """How to fetch a FLOAT or BIT column as text with all its digits. None for any other, which comes as it is."""
        if column.code == self._FLOAT:  # as it is, it would be sent with 6 digits
            return as_text(column, Type.of("FLOAT"), f"concat({cell} * 1e0)")
        if column.code == self._BIT:
            return as_text(column, Type.of("UBIGINT"), f"concat(cast({cell} as unsigned))")
        return None

    def losses(self, column: ResultColumn) -> Losses:
        return {}

    def columns_with_lost_bytes(self, source: str, names: Sequence[str], rows: Rows, attempt: Attempt) -> list[str]:
        """The named columns in which some row has a byte that is no character, for which the server sends "?".

        `source` is the SQL that follows FROM. It is scanned only if a column's character set allows such bytes.
        """
        cells = {f"t.{self.dialect.identifier(name)}": name for name in names}
        if not (at_risk := charsets.may_lose_bytes(list(cells), f"(select * from {source}) t", attempt)):
            return []
        tests = commas(f"max({charsets.has_lost_bytes(cell)})" for cell in at_risk)
        (lost,) = rows(f"select {tests} from {source}")
        return [cells[cell] for cell, has_lost in zip(at_risk, lost, strict=True) if has_lost]
