"""A table in a DuckDB file."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import product
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from tieout.databases import file_writer
from tieout.databases.load_checksum import Checksum
from tieout.databases.writer import PAUSE_SECONDS, ROWS_PER_FETCH, STAGE, Target
from tieout.engine import OFFLINE, Engine, capacity, hide_progress_bar
from tieout.engine.sql import NOT_IN_PARQUET, check_no_backslash, commas, identifier, literal, parquet
from tieout.equality import hashing
from tieout.model.errors import TieoutError
from tieout.model.types import TEXT, Family, Type
from tieout.sources.table import Table, typed_table

if TYPE_CHECKING:
    from tieout.loading.contract import Rules

_IN_USE = ("Could not set lock", "different configuration", "already open", "being used by another process")


class DuckDB(Target):
    """It has a connection of its own, apart from the engine's, so that its macros and views work as they always do."""

    example = "duckdb:shop.duckdb:payments"
    errors = (duckdb.Error,)

    def __init__(self, text: str) -> None:
        self._path, table = file_writer.path_and_table(text)
        schema, _, name = table.rpartition(".")
        super().__init__(text, schema or "main", name)
        self.files = [self._path]

    def connect(self, stack: ExitStack, *, writing: bool) -> None:
        check_no_backslash(self._path.resolve())
        if writing:
            stack.enter_context(file_writer.turn(self._path))
            self._create_file()
        self._connection = stack.enter_context(closing(self._patiently(writing=writing)))
        hide_progress_bar(self._connection)
        capacity.fit_beside_an_engine(self._connection)
        self.run("set TimeZone = 'UTC'")
        ((self._catalog,),) = self.rows("select current_database()")
        if found := self.rows(f"select table_name from duckdb_tables() where {self._is(self.name)}"):
            ((self.name,),) = found

    def _create_file(self) -> None:
        """Whole or not at all: DuckDB cannot open a file whose header a crash cut short."""
        if not (path := self._path.resolve()).exists():
            scratch = path.with_name(f".{path.name}.part")
            scratch.unlink(missing_ok=True)
            try:
                duckdb.connect(scratch).close()
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)
        with self._path.open("rb") as file:
            if file.read(12)[8:] != b"DUCK":  # DuckDB would take a CSV file's name, and keep the table in memory
                raise TieoutError(f"{self._path} is not a DuckDB database")

    def _patiently(self, *, writing: bool) -> duckdb.DuckDBPyConnection:
        if not self._path.exists():
            return duckdb.connect()
        # Within one process all connections to a file must be of one kind, so ours gives way to one that is open.
        kinds = list(product((OFFLINE, {}), (False,) if writing else (True, False)))
        deadline, refusals = time.monotonic() + file_writer.PATIENCE_SECONDS, 0
        while True:
            config, read_only = kinds[refusals % len(kinds)]
            try:
                return duckdb.connect(self._path.resolve(), read_only, config)
            except duckdb.Error as error:
                if time.monotonic() > deadline or not any(words in str(error) for words in _IN_USE):
                    raise
                refusals = refusals + 1 if isinstance(error, duckdb.ConnectionException) else 0
                time.sleep(PAUSE_SECONDS)

    def qualified(self, table: str) -> str:
        return f"{identifier(self._catalog)}.{super().qualified(table)}"

    def run(self, sql: str) -> None:
        self._connection.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql).fetchall()

    def _is(self, table: str) -> str:
        wanted = commas(f"lower({literal(name)})" for name in (self.schema or "", table))
        return f"database_name = current_database() and (lower(schema_name), lower(table_name)) = ({wanted})"

    def describe(self, table: str) -> list[tuple[str, str, bool]]:
        return self.rows(
            "select column_name, data_type, not is_nullable and column_default is null from duckdb_columns()"
            f" where {self._is(table)} order by column_index"
        )

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, duckdb.IntegrityError | duckdb.DataError)

    def reason(self, error: Exception) -> str:
        return str(error).partition("\n\nLINE")[0]

    def type_for(self, rules: "Rules") -> str:
        return rules.sql_type

    def staged(self, name: str) -> str:
        # From a decimal, DuckDB does not always find the nearest float. From text it does.
        is_float = self.types[name] in ("FLOAT", "DOUBLE") and self.contract.columns[name].type != "boolean"
        return f"{super().staged(name)}{'::varchar' * is_float}::{self.types[name]}"

    def value_type(self, name: str) -> str:
        return "json" if self.exists and _is_nested(self.types[name]) else super().value_type(name)

    def would_hold(self, name: str, values: pa.Array) -> pa.Array:
        self._connection.register(STAGE, pa.table({self.contract.value(name): values}))
        held = self._connection.sql(f"select {_as_text(self.staged(name), self.types[name])} from {STAGE} s")
        return held.to_arrow_table().column(0).combine_chunks()

    def texts(self, columns: Sequence[str], relation: str) -> Iterator[pa.Table]:
        types = {name: type for name, type, _ in self.describe(self.name)}
        cells = commas(f"{_as_text(identifier(name), types[name])} as c{place}" for place, name in enumerate(columns))
        for batch in self._connection.sql(f"select {cells} from {relation}").to_arrow_reader(ROWS_PER_FETCH):
            yield pa.Table.from_batches([batch])

    def equates(self, name: str, one: str, other: str) -> bool:
        return self.types[name] == "VARCHAR" and super().equates(name, one, other)

    def may_alter_rows(self) -> bool:
        """A trigger's body is plain SQL, so it can reach the table only by naming it."""
        if not self.rows(f"select 1 from duckdb_triggers() where {self._is(self.name)}"):
            return False
        name = re.compile(rf"(?i)(?<!\w){re.escape(identifier(self.name)[1:-1])}(?!\w)")
        triggers = self.rows(f"select sql, {self._is(self.name)} from duckdb_triggers()")
        return any(len(name.findall(sql)) > is_its_own for sql, is_its_own in triggers)

    def change(self, sql: str) -> int:
        return int(self.rows(sql)[0][0])

    def insert(self, rows: pa.Table) -> int:
        self._connection.register(STAGE, rows)
        return self.insert_staged()

    def update(self, rows: pa.Table) -> int:
        self._connection.register(STAGE, rows)
        return self.update_staged()

    def checksum(self, engine: Engine) -> Checksum:
        return _Checksum(self, engine)

    def read(self, condition: str, engine: Engine) -> Table:
        cells = commas(
            f"{self.column(name)}{'::varchar' * (self.types[name] in NOT_IN_PARQUET)} as {self.contract.value(name)}"
            for name in self.contract.columns
        )
        copy = engine.scratch(".parquet")
        query = f"select {cells} from {self.table} where {condition}"
        self.run(f"copy ({query}) to {literal(str(copy))} (format parquet, compression uncompressed)")
        return typed_table(engine, "duckdb", parquet(copy))


def _is_nested(type: str) -> bool:
    return Type.of(type).family is Family.NESTED


def _as_text(value: str, type: str) -> str:
    """SQL for a value as text without a collation. A list or a struct is spelt as JSON."""
    return f"{f'to_json({value})' if _is_nested(type) else f'({value})'}::varchar collate {DuckDB.binary}"


class _Checksum(Checksum):
    """The comparison's own hash, which this database can work out as well as the engine."""

    def __init__(self, target: DuckDB, engine: Engine) -> None:
        self._target, self._engine = target, engine
        self._types = {name: Type.of(rules.sql_type) for name, rules in target.contract.columns.items()}

    def proves(self, wanted: str, count: int) -> bool:
        target = self._target
        if any(target.types[name] != type.sql for name, type in self._types.items()):
            return False
        theirs = target.rows(self._summed(target.column, target.table))
        return theirs == self._engine.rows(self._summed(target.contract.value, wanted))

    def _summed(self, cell: Callable[[str], str], relation: str) -> str:
        cells = [
            (f"({cell(name)} collate {DuckDB.binary})" if type == TEXT else cell(name), type)
            for name, type in self._types.items()
        ]
        return f"select count(*), sum({hashing.of(cells)}) from {relation}"


target = DuckDB
