"""Any other database, through SQLAlchemy. Its rows are streamed, as the values that its driver gives."""

import datetime as dt
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.errors import TieoutError
from tieout.model.exact_json import Number
from tieout.model.facts import Note
from tieout.model.types import JSON_TEXT, TEXT, Column, Family, Typing
from tieout.sources import objects
from tieout.sources.cells import BATCH_CELLS, READABLE, Cells
from tieout.sources.databases import charsets, waiting
from tieout.sources.databases.backends import mysql, postgres
from tieout.sources.databases.backends.mysql import MySqlSql
from tieout.sources.databases.backends.postgres import hidden_rows, is_screened
from tieout.sources.databases.catalog import MATERIALIZED_VIEW, TABLE, VIEW, Catalog, Relation
from tieout.sources.databases.connection import Connection, Refused, Session, driver
from tieout.sources.databases.statements import checked_where, subquery
from tieout.sources.databases.urls import Url
from tieout.sources.table import Spec, Table, distinct_names

_READ_ONLY = ("oracle", "postgresql", "redshift", "cockroachdb", "mysql", "mariadb")  # have such transactions
_FINEST_DIGITS = 6  # of a second, in Python
_SETTINGS = {
    **dict.fromkeys(("postgresql", "redshift", "cockroachdb"), "set local extra_float_digits = 2"),
    **dict.fromkeys(
        ("mysql", "mariadb"),
        "set time_zone = '+00:00', sql_select_limit = 18446744073709551615,"
        " sql_mode = replace(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')",
    ),
}
# Most servers list only the tables that a user has a right to. These list all of the default schema's.
_LIST_ALL = ("oracle", "postgresql", "redshift", "bigquery")
_MYSQL_FLOAT, _POSTGRES_INTERVAL = 4, 1186  # in a cursor's description
_ASKS_A_PERSON = re.compile(r"(?i)browser|interactive|mfa|passcode|authorization_code")  # in a URL, of its login
_AS_WRITTEN = {"no_parameters": True}


class Alchemy(Catalog, Connection):
    def __init__(self, url: Url) -> None:
        super().__init__(url.secrets)
        self._written, self._scheme, self._open = url.written, url.scheme, ExitStack()
        self._library = driver("sqlalchemy", "sql", f"no source handles '{url.scheme}://' but SQLAlchemy, which")
        self.errors = (Exception,)  # a driver's own errors are not all wrapped

    def begin(self) -> None:
        try:
            dialect = self._library.make_url(self._written).get_dialect()
            takes = self._library.util.get_cls_kwargs(dialect)
            unparsed = {"json_deserializer": _Document} if "json_deserializer" in takes else {}
            self._logins = self._library.create_engine(self._written, poolclass=self._library.NullPool, **unparsed)
        except self._library.exc.NoSuchModuleError:
            advice = "for a database, install its SQLAlchemy dialect"
            raise TieoutError(f"cannot read {self.label}: no source handles '{self._scheme}://'; {advice}") from None
        except ImportError as error:
            raise TieoutError(f"cannot read {self.label}: its driver, {error.name}, is not installed") from None
        self._connection: Any = None
        self.awaited(self._log_in)
        self._speaks_mysql, self._speaks_postgres = (
            any(getattr(each, "name", None) == name for each in dialect.__mro__) for name in ("mysql", "postgresql")
        )

    def _log_in(self) -> None:
        self._connection = self._open.enter_context(self._logins.connect())  # it is never committed
        self._inspector, self.store = self._library.inspect(self._connection), self._logins.dialect.name
        if self.store in _READ_ONLY:
            self._connection.exec_driver_sql("set transaction read only")
        if self.store in _SETTINGS:
            self._connection.exec_driver_sql(_SETTINGS[self.store])

    def knock(self) -> None:
        if not _ASKS_A_PERSON.search(self._written.partition("?")[2]):
            waiting.in_time(lambda: self._logins.connect().close())

    def cancel(self) -> None:
        """The DB-API has no way, but several drivers have one. A plain `cancel` may stop all threads as it waits."""
        own = self._connection.connection.dbapi_connection
        if (cancel := getattr(own, "cancel_safe", getattr(own, "cancel", None))) and self.answers():
            cancel()

    def _rows(self, sql: str) -> list[Any]:
        def run() -> list[Any]:
            result = self._connection.exec_driver_sql(sql, execution_options=_AS_WRITTEN)
            return list(result) if result.returns_rows else []

        self.show(sql)
        return self.awaited(run)

    def _attempt(self, sql: str) -> list[Any] | None:
        with suppress(Refused):
            return self._rows(sql)
        return None

    def close(self) -> None:
        self._open.close()

    def reason(self, error: str) -> str:
        return error.partition("\n[SQL:")[0].partition("\n(Background on")[0]

    def relations(self, schema: str | None = None) -> list[Relation]:
        """Those of one schema, by default the connection's."""
        inspector = self._inspector

        def listed() -> dict[str, str]:
            kinds = dict.fromkeys(inspector.get_view_names(schema), VIEW)
            kinds |= dict.fromkeys(inspector.get_table_names(schema), TABLE)
            with suppress(NotImplementedError):
                kinds |= dict.fromkeys(inspector.get_materialized_view_names(schema), MATERIALIZED_VIEW)
            return kinds

        kinds = self.awaited(listed)
        own = schema or inspector.default_schema_name or ""
        return [Relation(own, name, schema is None, special=kind) for name, kind in kinds.items()]

    def ask_session(self) -> Session | None:
        sql = postgres.SESSION if self._speaks_postgres else mysql.SESSION if self._speaks_mysql else None
        return Session(*found[0]) if sql and (found := self._attempt(sql)) else None

    def may_hide_tables(self) -> bool:
        if self.store != "mssql":
            return self.store not in _LIST_ALL
        return not self._rows("select has_perms_by_name(schema_name(), 'SCHEMA', 'SELECT')")[0][0]

    def table(self, spec: Spec, engine: Engine) -> Table:
        self.label, declared, key, notes = spec.label, [], (), []
        if query := spec.settings.get("query"):
            source = subquery(query)
        else:
            relation = self.relation_of(spec)
            schema = None if relation.at_hand else relation.schema
            source = (
                self._connection.dialect.identifier_preparer.format_table(
                    self._library.table(relation.name, schema=schema)
                )
                + " t"
            )
            declared = self.awaited(partial(self._inspector.get_columns, relation.name, schema))
            constraint = self.awaited(partial(self._inspector.get_pk_constraint, relation.name, schema))
            key, notes = tuple(constraint["constrained_columns"] or ()), self._policies(source)
        where = f" where {checked_where(spec.where)}" if spec.where else ""
        table = self._read(source + where, {each["name"]: each["type"] for each in declared}, engine)
        return replace(table, primary_key=key, filtered=bool(where), notes=table.notes + notes)

    def _policies(self, source: str) -> list[Note]:
        if self._speaks_mysql:
            return []
        if self._speaks_postgres and self._rows("select 1 from pg_catalog.pg_settings where name = 'row_security'"):
            return hidden_rows(self.label) * is_screened(source, self._rows, self._attempt)
        return [Note(f"{self.label}: row-level security and masking, if it has any, are not noticed")]

    def _lose_bytes(self, source: str, readers: list["_Reader"]) -> list["_Reader"]:
        """MySQL's columns of which the driver was sent "?" for a byte that is no character."""
        quoted = {f"t.{MySqlSql().identifier(each.name)}": each for each in readers}
        if not (doubtful := charsets.with_gaps(list(quoted), f"(select * from {source}) t", self._attempt)):
            return []
        (lost,) = self._rows(f"select {commas(f'max({charsets.is_lost(cell)})' for cell in doubtful)} from {source}")
        return [quoted[cell] for cell, loses in zip(doubtful, lost, strict=True) if loses]

    def _read(self, source: str, types: dict[str, Any], engine: Engine) -> Table:
        self.show(sql := f"select * from {source}")
        cells, options = Cells(engine), {"stream_results": True, **_AS_WRITTEN}
        result = self.awaited(partial(self._connection.exec_driver_sql, sql, execution_options=options))
        with self.reporting(self.label):
            described = result.cursor.description if result.cursor else [(None,) * 7] * len(result.keys())
        readers = [
            _Reader(name, types.get(name), column[1], column[5], speaks_mysql=self._speaks_mysql)
            for name, column in zip(distinct_names(result.keys()), described, strict=True)
        ]
        for rows in self._batches(iter(result), BATCH_CELLS // len(readers) + 1):
            cells.add(
                len(rows), (each.cells(values) for each, values in zip(readers, zip(*rows, strict=True), strict=True))
            )
        for reader in self._lose_bytes(source, readers) if self._speaks_mysql else ():
            reader.lacks("with ? for bytes that its character set does not define", "binary")
        columns, relation = cells.table([each.name for each in readers], Typing.TYPED)
        return Table(
            store=self.store,
            columns=[each.column(column) for column, each in zip(columns, readers, strict=True)],
            relation=relation,
            notes=[Note(f"{self.label}: column '{each.name}' {each.gap}", True) for each in readers if each.gap],
            unreadable={each.name for each in readers if each.unreadable},
            on_server=True,
        )

    def _batches(self, rows: Iterator[Any], size: int) -> Iterator[list[Any]]:
        while batch := self.awaited(lambda: list(islice(rows, size))):
            yield batch


connect = Alchemy


class _Document(dict[str, Any]):
    """JSON that keeps its text, as a driver would round its numbers and take its null for NULL.

    SQLAlchemy's own queries on the catalog read it as the object that it holds.
    """

    def __init__(self, text: str | bytes) -> None:
        self.text = text if isinstance(text, str) else bytes(text).decode()
        self.content = json.loads(self.text, parse_float=Number)
        super().__init__(self.content if isinstance(self.content, dict) else {})


def _contents(value: Any) -> Any:
    """Of an array, which may hold documents."""
    if isinstance(value, list):
        return list(map(_contents, value))
    return value.content if isinstance(value, _Document) else value


class _Reader:
    """Turns one column's values into those that `Cells` takes."""

    def __init__(self, name: str, type: Any, code: Any, scale: Any, *, speaks_mysql: bool) -> None:
        """`type` is the table's; a query has none. `code` and `scale` are the driver's."""
        self.name, self.unreadable, self.gap = name, False, ""
        kind = getattr(type, "__visit_name__", "").upper()
        self.declared = Family.NESTED if kind in ("JSON", "JSONB") else None
        self._padded = kind in ("CHAR", "NCHAR")
        digits = getattr(type, "precision", None) or 7 * (kind in ("DATETIME2", "DATETIMEOFFSET"))
        self._is_too_fine = ("TIME" in kind and digits > _FINEST_DIGITS) or scale in range(_FINEST_DIGITS + 1, 13)
        self._is_zoned = getattr(type, "timezone", False) is True or getattr(code, "name", "").endswith("TIMESTAMP_TZ")
        if speaks_mysql and code == _MYSQL_FLOAT:
            self.lacks("only to 6 digits", "a double")
        if code == _POSTGRES_INTERVAL:
            self.lacks("with a month as 30 days")

    def lacks(self, how: str, remedy: str = "text") -> None:
        self.gap = f"was compared {how}; cast it to {remedy} in a query to compare all of it"

    def column(self, found: Column) -> Column:
        is_json = self.declared is Family.NESTED and found.type == TEXT
        return replace(found, type=JSON_TEXT) if is_json else replace(found, declared=self.declared)

    def cells(self, values: Sequence[Any]) -> Sequence[Any]:
        types = set(map(type, values))
        if types <= READABLE - {dict, list, dt.datetime, dt.time, UUID} and not self._padded:
            return values
        try:
            return list(map(self._cell, values))
        except objects.Unreadable as error:
            self.unreadable, self.gap = True, f"holds {error} objects and was not compared"
            return [None] * len(values)

    def _cell(self, value: Any) -> Any:
        if isinstance(value, _Document):
            self.declared = Family.NESTED
            return value.text
        if isinstance(value, list):
            value = _contents(value)
        if isinstance(value, dt.datetime | dt.time) and self._is_too_fine:
            self.lacks("only to the microsecond")
        if isinstance(value, dt.datetime) and self._is_zoned and not value.tzinfo:  # as from Oracle's driver
            self.lacks("without its time zone")
        if isinstance(value, str):
            return value.rstrip(" ") if self._padded else str(value)
        if isinstance(value, memoryview | bytearray):
            return bytes(value)
        if isinstance(value, UUID):
            self.declared = Family.UUID
        elif isinstance(value, dt.datetime) and value.tzinfo:
            self.declared = Family.TIMESTAMP
        return objects.as_cell(value)
