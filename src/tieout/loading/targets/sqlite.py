"""A table in a SQLite file."""

import re
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tieout import sources
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.loading.targets import files
from tieout.loading.targets.target import EVERY_ROW, STAGE, Target
from tieout.model.options import Spelling
from tieout.sources.table import Table, keeping

if TYPE_CHECKING:
    import pyarrow as pa

    from tieout.loading.contract import Rules

# SQLite has no exact decimal: any type but TEXT would round one to 15 digits.
_TYPES = {"integer": "BIGINT", "boolean": "BOOLEAN"}


class Sqlite(Target):
    example = "sqlite:shop.db:payments"
    errors = (sqlite3.Error,)
    begin = "begin immediate"

    def __init__(self, text: str) -> None:
        self._path, table = files.path_and_table(text)
        super().__init__(text, None, table.removeprefix("main."))
        self.files = [self._path]

    def connect(self, stack: ExitStack, *, writing: bool) -> None:
        if writing:
            stack.enter_context(files.turn(self._path))
        # Read-only, SQLite could not roll back what a killed load left in its journal.
        uri = f"{self._path.resolve().as_uri()}?mode={'rwc' if writing else 'rw'}"
        place = uri if writing or self._path.exists() else ":memory:"
        connection = sqlite3.connect(place, timeout=files.PATIENCE_SECONDS, isolation_level=None, uri=True)
        self._connection = stack.enter_context(closing(connection))
        connection.executescript(
            f"pragma foreign_keys = on; pragma cache_size = -64000; pragma query_only = {not writing}"
        )
        self._verb = ""
        for name, sql in self.rows(
            f"select name, sql from sqlite_master where name = {literal(self.name)} collate nocase"
        ):
            self.name = name
            # A table's own ON CONFLICT REPLACE would delete other rows, and its IGNORE would drop this one.
            self._verb = " or abort" if re.search(r"(?i)\bon\s+conflict\b", sql) else ""

    def run(self, sql: str) -> None:
        self._connection.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql).fetchall()

    def describe(self, table: str) -> list[tuple[str, str, bool]]:
        needed = """"notnull" and dflt_value is null and not (pk and upper(type) = 'INTEGER')"""
        return self.rows(f"select name, upper(type), {needed} from pragma_table_info({literal(table)})")

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.IntegrityError | sqlite3.DataError)

    def type_for(self, rules: "Rules") -> str:
        return _TYPES.get(rules.type, "TEXT")

    def finds_by_text(self, name: str) -> bool:
        return self.contract.columns[name].type in ("text", "email", "integer") or super().finds_by_text(name)

    def sent(self, name: str) -> str:
        return super().sent(name) + "::varchar" * (self.contract.columns[name].type not in _TYPES)

    def insert(self, rows: "pa.Table") -> None:
        self._send(f"insert{self._verb} into {self.table} ({self.columns})", rows)

    def update(self, rows: "pa.Table") -> None:
        self.run(f"create temp table {STAGE} as select {commas(self._as_staged())} from {self.table} limit 0")
        self._send(f"insert into {STAGE}", rows)
        self.update_staged(f"update{self._verb}")
        self.run(f"drop table {STAGE}")

    def _as_staged(self) -> list[str]:
        return [f"{self.column(name)} as {self.contract.value(name)}" for name in self.contract.columns]

    def _send(self, insert: str, rows: "pa.Table") -> None:
        cells = zip(*(column.to_pylist() for column in rows.columns), strict=True)
        self._connection.executemany(f"{insert} values ({commas('?' * rows.num_columns)})", cells)

    def read(self, condition: str, engine: Engine) -> Table:
        # A whole table is read in half the time of a query's rows.
        whole = condition == EVERY_ROW and len(self.describe(self.name)) == len(self.names)
        source = {"table": self.name} if whole else {"query": self.select(condition)}
        table = sources.open_table(sources.parse({"sqlite": str(self._path), **source}, Spelling()), engine)
        if not whole:
            return table
        places = {column.name: place for place, column in enumerate(table.columns)}
        wanted = [places[self.names[name]] for name in self.contract.columns]
        columns = [replace(table.columns[place], declared=None) for place in wanted]
        return Table(store=table.store, columns=columns, relation=keeping(wanted, table.scan()))


target = Sqlite
