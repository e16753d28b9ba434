"""A table in a SQLite file."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tieout import sources
from tieout.databases import file_writer
from tieout.databases.writer import EVERY_ROW, ROWS_PER_FETCH, STAGE, WRITTEN, Target
from tieout.engine import Engine
from tieout.engine.sql import any_of, commas, identifier, literal, matches
from tieout.model.options import ReadOptions
from tieout.sources.table import Table, keeping

if TYPE_CHECKING:
    from tieout.loading.contract import Rules

# SQLite has no exact decimal: any type but TEXT would round one to 15 digits.
_TYPES = {"integer": "BIGINT", "boolean": "BOOLEAN"}
# A column's affinity follows from the first of these that its declared type contains.
_AFFINITIES = {"INT": "integer", "CHAR|CLOB|TEXT": "text", "BLOB|^$": "blob", "REAL|FLOA|DOUB": "real", "": "numeric"}
_MAY_ALTER_ROWS = """
select 1 from sqlite_master
where tbl_name = {table} collate nocase and (type in ('trigger', 'view') or sql like 'create virtual%')
union all
select 1 from sqlite_master m, pragma_foreign_key_list(m.name) f
where m.type = 'table' and f."table" = {table} collate nocase and f.on_update not in ('NO ACTION', 'RESTRICT')"""


class Sqlite(Target):
    example = "sqlite:shop.db:payments"
    errors = (sqlite3.Error,)
    begin = "begin immediate"

    def __init__(self, text: str) -> None:
        self._path, table = file_writer.path_and_table(text)
        super().__init__(text, None, table.removeprefix("main."))
        self.files = [self._path]

    def connect(self, stack: ExitStack, *, writing: bool) -> None:
        if writing:
            stack.enter_context(file_writer.turn(self._path))
        # Read-only, SQLite could not roll back what a killed load left in its journal.
        uri = f"{self._path.resolve().as_uri()}?mode={'rwc' if writing else 'rw'}"
        place = uri if writing or self._path.exists() else ":memory:"
        connection = sqlite3.connect(place, timeout=file_writer.PATIENCE_SECONDS, isolation_level=None, uri=True)
        self._connection = stack.enter_context(closing(connection))
        connection.executescript(
            f"pragma foreign_keys = on; pragma cache_size = -64000; pragma query_only = {not writing}"
        )
        self._verb = self._definition = ""
        for name, sql in self.rows(
            f"select name, sql from sqlite_master where name = {literal(self.name)} collate nocase"
            " and type in ('table', 'view')"
        ):
            self.name, self._definition = name, sql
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

    def _has_option(self, option: str) -> bool:
        return bool(re.search(rf"(?i)\b{option}\b", self._definition.rpartition(")")[2]))

    def _affinity(self, name: str) -> str:
        if self.types[name] == "ANY" and self._has_option("strict"):
            return "blob"
        return next(affinity for words, affinity in _AFFINITIES.items() if re.search(words, self.types[name]))

    def _primary_key(self) -> list[str]:
        return [name for (name,) in self.rows(f"select name from pragma_table_info({literal(self.name)}) where pk")]

    def _is_rowid(self, name: str) -> bool:
        is_alias = self.types[name] == "INTEGER" and self._primary_key() == [self.names[name]]
        return is_alias and not self._has_option("rowid")

    def is_read_as_text(self) -> bool:
        return False

    def value_type(self, name: str) -> str:
        return "double" if self.exists and self._affinity(name) == "real" else ""

    def fills_null(self, name: str) -> bool:
        return not self.contract.requires(name) and self._is_rowid(name)

    def surely_holds(self, name: str) -> str:
        type, affinity = self.contract.columns[name].type, self._affinity(name)
        if affinity == "text":
            return "true"
        if type in _TYPES and affinity == "integer":
            return "true"
        if self._has_option("strict") or self._is_rowid(name):
            return "false"
        if affinity == "blob" or type in ("date", "timestamp") or (type in _TYPES and affinity == "numeric"):
            return "true"
        # Text that looks like a number becomes one.
        return (
            f"not {matches(self.contract.value(name), '[-+.0-9eE[:space:]]+')}"
            if type in ("text", "email")
            else "false"
        )

    def would_hold(self, name: str, values: "pa.Array") -> "pa.Array":
        """They are tried in a column of the same type, in memory."""
        strict = self._has_option("strict") or self._is_rowid(name)
        with closing(sqlite3.connect(":memory:")) as trial:
            trial.execute(
                f"create table t (c {f'{self.types[name]}) strict' if strict else f'{self._affinity(name)})'}"
            )
            trial.executemany("insert into t values (?)", zip(values.to_pylist()))
            return _as_texts(cell for (cell,) in trial.execute("select c from t order by rowid"))

    def texts(self, columns: Sequence[str], relation: str) -> Iterator["pa.Table"]:
        with closing(self._connection.execute(f"select {commas(map(identifier, columns))} from {relation}")) as found:
            while rows := found.fetchmany(ROWS_PER_FETCH):
                yield pa.table({f"c{place}": _as_texts(cells) for place, cells in enumerate(zip(*rows, strict=True))})

    def may_alter_rows(self) -> bool:
        return bool(self.rows(_MAY_ALTER_ROWS.format(table=literal(self.name))))

    def write_watched(self, new: "pa.Table", changed: "pa.Table") -> str | None:
        """Temporary triggers, which only this connection has, log each row that is written."""
        if re.match(r"(?i)create\s+(view|virtual)", self._definition):
            return None
        row_id = list(map(identifier, self._primary_key())) if self._has_option("rowid") else ["_rowid_"]
        logged = commas(f"id{place}" for place in range(len(row_id)))
        identity = [*row_id, *map(self.column, self.contract.key)]
        is_another = any_of(f"old.{column} is not new.{column} collate binary" for column in identity)
        events = {"insert": ("new", "1, 0"), "update": ("old", f"0, {is_another}"), "delete": ("old", "0, 1")}
        self.run(f"drop table if exists temp.{WRITTEN}")
        self.run(f"create temp table {WRITTEN} (inserted, removed, {logged})")
        for event, (row, flags) in events.items():
            self.run(f"""
                create temp trigger tieout_{event} after {event} on main.{self.table}
                begin insert into {WRITTEN} values ({flags}, {commas(f"{row}.{column}" for column in row_id)}); end
            """)
        self.write(new, changed)
        for event in events:
            self.run(f"drop trigger temp.tieout_{event}")
        ((writes, inserted, removed),) = self.rows(f"select count(*), sum(inserted), sum(removed) from {WRITTEN}")
        if inserted != len(new) or removed or (writes > len(new) + len(changed) and self._triggers_replace()):
            return None
        return f"{self.table} where ({commas(row_id)}) in (select {logged} from {WRITTEN})"

    def _triggers_replace(self) -> bool:
        """Whether a trigger says OR REPLACE, which removes rows without firing any trigger."""
        triggers = self.rows("select sql from sqlite_master where type = 'trigger'")
        return any(re.search(r"(?i)\breplace\b(?!\s*\()", sql) for (sql,) in triggers)

    def change(self, sql: str) -> int:
        return self._connection.execute(sql).rowcount

    def insert(self, rows: "pa.Table") -> int:
        return self._send(f"insert{self._verb} into {self.table} ({self.columns})", rows)

    def update(self, rows: "pa.Table") -> int:
        columns = commas(f"{self.contract.value(name)} {self._affinity(name)}" for name in self.contract.columns)
        self.run(f"create temp table {STAGE} ({columns})")
        self._send(f"insert into {STAGE}", rows)
        updated = self.update_staged(f"update{self._verb}")
        self.run(f"drop table {STAGE}")
        return updated

    def _send(self, insert: str, rows: "pa.Table") -> int:
        cells = zip(*(column.to_pylist() for column in rows.columns), strict=True)
        return self._connection.executemany(f"{insert} values ({commas('?' * rows.num_columns)})", cells).rowcount

    def read(self, condition: str, engine: Engine) -> Table:
        # A whole table is read in half the time of a query's rows.
        whole = condition == EVERY_ROW and len(self.describe(self.name)) == len(self.names)
        source = {"table": self.name} if whole else {"query": self.select(condition)}
        table = sources.open_table(sources.parse({"sqlite": str(self._path), **source}, ReadOptions()), engine)
        if not whole:
            return table
        places = {column.name: place for place, column in enumerate(table.columns)}
        wanted = [places[self.names[name]] for name in self.contract.columns]
        columns = [replace(table.columns[place], declared=None) for place in wanted]
        return Table(store=table.store, columns=columns, relation=keeping(wanted, table.scan()))


def _as_texts(cells: Iterable[Any]) -> "pa.Array":
    """Python prints every digit of a float, and SQLite only 15."""
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


target = Sqlite
