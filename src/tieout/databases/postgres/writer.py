"""A table on a PostgreSQL server, written with COPY through ADBC."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import pyarrow as pa

from tieout.databases import postgres, urls, waiting
from tieout.databases.catalog import name_parts
from tieout.databases.connection import driver
from tieout.databases.load_checksum import Checksum
from tieout.databases.postgres import PostgresSql, load_effects, read_back
from tieout.databases.postgres.load_checksum import PostgresChecksum
from tieout.databases.writer import PAUSE_SECONDS, ROWS_PER_FETCH, STAGE, WRITTEN, Refused, Target
from tieout.engine import Engine
from tieout.engine.sql import commas, identifier, literal
from tieout.model import secrets
from tieout.model.errors import TieoutError
from tieout.sources.table import Spec, Table

if TYPE_CHECKING:
    from tieout.loading.contract import Contract

# A batch that a crash of the server loses goes with its entry in the ledger, so only the last commit is waited for.
_SESSION = (
    "set timezone = 'UTC'; set datestyle = 'ISO, YMD'; set standard_conforming_strings = on; set jit = off;"
    " set default_transaction_isolation = 'read committed'; set synchronous_commit = off;"
    " set client_min_messages = error; set extra_float_digits = 3; set intervalstyle = postgres"
)
# Bad data, a broken constraint or view's check, a value too long to index, and a trigger's RAISE.
_REFUSALS = ("22", "23", "44", "54000", "P0001", "P0004")
_TRIES_OF_SESSION = 3  # a busy pooler may hand out the same one by chance
_ROWS_AT_A_TIME = 1024  # the server takes one part while the driver encodes the next
_TYPES = {"text": "text", "email": "text", "integer": "bigint", "decimal": "numeric", "timestamp": "timestamp"}
# The types that COPY fills from each binary form, and those to which a value is assigned without going through text.
_COPIED = {
    "text": ("text", "character varying"),
    "timestamp": ("timestamp without time zone", "timestamp with time zone"),
}
_NUMBERS = ("smallint", "integer", "bigint", "numeric", "real", "double precision", "money")
_ASSIGNED = {
    "bigint": _NUMBERS,
    "numeric": _NUMBERS,
    **dict.fromkeys(("date", "timestamp"), ("date", *_COPIED["timestamp"])),
}
_FIND = """
select nspname::text, relname::text from pg_class c join pg_namespace n on n.oid = relnamespace
where relkind in ('r', 'p', 'f', 'v') and lower(relname) = lower({name}) and {place} order by relname <> {name}"""
# A cast to a domain over text could cut a value short, so every kind of text is given as text.
_DESCRIBE = """
select attname::text, case typcategory when 'S' then 'text' else format_type(atttypid, -1) end,
  attnotnull and not atthasdef and attidentity = '' and typdefault is null
from pg_attribute join pg_type t on t.oid = atttypid
where attrelid = to_regclass({table}) and attnum > 0 and not attisdropped order by attnum"""
_DECLARED = """
select attname::text, format_type(atttypid, atttypmod), format_type(coalesce(nullif(typbasetype, 0), atttypid), null)
from pg_attribute join pg_type t on t.oid = atttypid where attrelid = to_regclass({table})"""
# COPY passes rules by, and is not allowed into a view or under row-level security.
_TAKES_COPY = """
select relkind in ('r', 'p') and not relhasrules and not relrowsecurity from pg_class where oid = {table}::regclass"""


T = TypeVar("T")


class _Stuck(Exception):
    """The driver has not come back from an earlier statement."""


class Postgres(Target):
    example = "postgresql://USER@HOST/DATABASE::payments"
    binary = '"C"'

    def __init__(self, text: str) -> None:
        secrets.learn(text)
        settings = urls.settings(text)
        self._url = urls.parse(settings["url"])
        *schema, name = name_parts(settings.get("table", "")) or [""]
        if "query" in settings or len(schema) > 1:
            raise TieoutError(f"a target is a table, as in {self.example}")
        label = f"{self._url}::{settings['table']}" if name else str(self._url)
        super().__init__(label, next(iter(schema), None), name)
        self._driver = driver("adbc_driver_postgresql", "postgres")
        self._adbc = driver("adbc_driver_manager", "postgres")
        self.errors = (self._adbc.Error, _Stuck)

    def _log_in(self, stack: ExitStack) -> None:
        self.loose_ends: list[Future[object]] = []
        stack.callback(waiting.close_when_idle, self.loose_ends, (own := ExitStack()).close)
        database = own.enter_context(self._driver.connect(postgres.uri(self._url)))
        self._connection = own.enter_context(self._adbc.AdbcConnection(database))

    def connect(self, stack: ExitStack, *, writing: bool) -> None:
        self._log_in(stack)
        self._claim_session()
        ((self._commit_waits,),) = self.rows("select current_setting('synchronous_commit')")
        self.run(_SESSION + "; set default_transaction_read_only = on" * (not writing))
        self._takes_copy: bool | None = None
        self._watching = False
        self._check_names(self.name)
        self._find()
        if writing:
            while not self.rows(f"select pg_try_advisory_lock({_lock(self.table.lower())})")[0][0]:
                time.sleep(PAUSE_SECONDS)
            self._find()  # whoever held the lock may have created it

    def _claim_session(self) -> None:
        """A pooler that shares sessions would let a second load past the lock, and give our settings to others."""
        self._mark = literal(uuid4().hex)
        self.run(f"set tieout.session = {self._mark}")
        with ExitStack() as stack, suppress(*self.errors):  # the role may have only one connection
            (other := copy(self))._log_in(stack)
            for client in (self, self, other) * _TRIES_OF_SESSION:  # twice in a row, for a pool that takes turns
                with Target.transaction(client):
                    client._check_session(is_ours=client is self)

    def _check_session(self, *, is_ours: bool) -> None:
        ((marked,),) = self.rows(f"select current_setting('tieout.session', true) is not distinct from {self._mark}")
        if marked != is_ours:
            raise TieoutError(
                f"{self.label} is behind a pooler in transaction mode, and a load needs a session of its own;"
                " connect directly, or in session mode"
            )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with super().transaction():
            self._check_session(is_ours=True)
            yield

    def _check_names(self, *names: str) -> None:
        """The server would cut a long name short, perhaps to another table's."""
        listed = commas(f"({literal(name)}::text)" for name in names)
        if cut := self.rows(f"select n from (values {listed}) v(n) where n::name::text <> n"):
            raise TieoutError(f"the name '{cut[0][0]}' is too long for PostgreSQL")

    def create(self) -> None:
        self._check_names(*self.contract.columns)
        super().create()

    def _find(self) -> None:
        place = f"lower(nspname) = lower({literal(self.schema)})" if self.schema else "pg_table_is_visible(c.oid)"
        if found := self.rows(_FIND.format(name=literal(self.name), place=place)):
            self.schema, self.name = found[0]
        elif not self.schema:
            ((self.schema,),) = self.rows("select current_schema()::text")

    def _statement(self, work: Callable[[Any], T]) -> T:
        def run() -> T:
            with self._adbc.AdbcStatement(self._connection) as statement:
                return work(statement)

        if self.loose_ends:
            raise _Stuck
        return waiting.result_of(self, run)

    def answers(self) -> bool:
        return postgres.Postgres(self._url).answers()

    def cancel(self) -> None:
        self._connection.cancel()

    def stop_if_interrupted(self) -> None:
        """Nothing to do: a load from the command line runs in the thread that hears Ctrl-C."""

    def run(self, sql: str) -> None:
        self._execute(sql)

    def _execute(self, sql: str) -> int:
        def execute(statement: Any) -> int:
            statement.set_sql_query(sql)
            return int(statement.execute_update())

        return self._statement(execute)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self._arrow(sql).columns), strict=True))

    def _arrow(self, sql: str) -> pa.Table:
        def query(statement: Any) -> pa.Table:
            statement.set_options(**{"adbc.postgresql.use_copy": "false"})
            statement.set_sql_query(sql)
            return pa.RecordBatchReader.from_stream(statement.execute_query()[0]).read_all()

        return self._statement(query)

    def describe(self, table: str) -> list[tuple[str, str, bool]]:
        return self.rows(_DESCRIBE.format(table=literal(self.qualified(table))))

    def bind(self, contract: "Contract") -> None:
        super().bind(contract)
        found = self.rows(_DECLARED.format(table=literal(self.table)))
        self._base_types = {own: base for own, _, base in found}  # of a domain, the type that it is built on
        declared = {own: type for own, type, _ in found}
        self.declared = {name: declared[own] for name, own in self.names.items()}

    def value_type(self, name: str) -> str:
        return str(self._base_types[self.names[name]]) if self.exists else ""

    def is_refusal(self, error: Exception) -> bool:
        return (getattr(error, "sqlstate", None) or "").startswith(_REFUSALS)

    def reason(self, error: Exception) -> str:
        said = re.split(r"\s*(?:CONTEXT:|DETAIL: +Failing row)", postgres.Postgres.reason(str(error)))[0]
        return secrets.hide(said)

    def literal(self, text: str) -> str:
        return PostgresSql(utf8=True).literal(text)

    def lock_ledger(self) -> None:
        self.run(f"select pg_advisory_xact_lock({_lock(self.schema or '')})")

    def make_durable(self) -> None:
        self.run(f"set local synchronous_commit = {literal(self._commit_waits)}")

    def finds_by_text(self, name: str) -> bool:
        own = self._type_sent(name)
        return own == self.types[name] in ("text", "date") or (own == "bigint" and self.types[name] in _NUMBERS[:4])

    def _type_sent(self, name: str) -> str:
        return _TYPES.get(self.contract.columns[name].type, self.contract.columns[name].type)

    def same_as_staged(self, name: str) -> str:
        if self.types[name] == "real":  # against a numeric it would be widened, and 0.1 would not find itself
            return f"t.{self.column(name)} = {self.staged(name)}::real"
        return super().same_as_staged(name)

    def staged(self, name: str) -> str:
        value, sent, held = super().staged(name), self._type_sent(name), self.types[name]
        return value if held in _ASSIGNED.get(sent, (sent,)) else f"{value}::text::{held}"

    def would_hold(self, name: str, values: pa.Array) -> pa.Array:
        texts = values.cast(pa.string()).to_pylist()
        if any("\0" in text for text in texts):
            raise Refused("PostgreSQL cannot hold the character NUL")
        held = self._as_text(f"cast({self.staged(name)} as {self.declared[name]})", self.names[name])
        found = self._arrow(f"""
            select {held}
            from unnest(array[{commas(map(literal, texts))}]::{self._type_sent(name)}[])
                with ordinality s({self.contract.value(name)}, place)
            order by place
        """)
        return found.column(0).combine_chunks()

    def _as_text(self, value: str, column: str) -> str:
        return f"{value}{'::numeric' * (self._base_types[column] == 'money')}::text"

    def texts(self, columns: Sequence[str], relation: str) -> Iterator[pa.Table]:
        cells = commas(f"{self._as_text(identifier(name), name)} as c{place}" for place, name in enumerate(columns))
        # WITH HOLD lets it be read outside a transaction too.
        self.run(f"declare tieout_texts no scroll cursor with hold for select {cells} from {relation}")
        while len(rows := self._arrow(f"fetch {ROWS_PER_FETCH} from tieout_texts")):
            yield rows
        self.run("close tieout_texts")

    def equates(self, name: str, one: str, other: str) -> bool:
        is_text = self.types[name] == "text"
        return is_text and super().equates(name, one, other)

    def hides_rows(self) -> bool:
        return bool(self.rows(f"select row_security_active({literal(self.table)})")[0][0])

    def may_alter_rows(self) -> bool:
        return load_effects.Effects.of(self).may_alter_rows

    def write(self, new: pa.Table, changed: pa.Table) -> bool:
        """The server's counters also show what a function in a default or a constraint has done."""
        before = load_effects.Counters.of(self)
        counted = self._write_at_once(new, changed)
        return counted and (not before.are_kept or before.writes_beyond(len(new), len(changed), self) == 0)

    def _write_at_once(self, new: pa.Table, changed: pa.Table) -> bool:
        counted = super().write(new, changed)
        self.run("set constraints all immediate")  # deferred triggers fire now, and not after the proof
        return counted

    def write_watched(self, new: pa.Table, changed: pa.Table) -> str | None:
        """RETURNING names the batch's rows, and the server's counters show whether any other was written."""
        before = load_effects.Counters.of(self)
        if not (before.are_kept and load_effects.Effects.of(self).can_be_watched):
            return None
        self.run(f"create temp table {WRITTEN} (relation oid, place tid) on commit drop")
        self._watching = True
        try:
            counted = self._write_at_once(new, changed)
        finally:
            self._watching = False
        beyond = before.writes_beyond(len(new), len(changed), self)
        # A trigger that sets `updated_at` by an UPDATE of its own writes the batch's rows a second time.
        if not counted or beyond is None or (beyond and beyond != self._execute(load_effects.FOLLOW_UPDATES)):
            return None
        return f"{self.table} where {load_effects.IS_WRITTEN}"

    def change(self, sql: str) -> int:
        if self._watching:
            sql = f"with rows as ({sql} returning t.tableoid, t.ctid) insert into {WRITTEN} select * from rows"
        return self._execute(sql)

    def insert(self, rows: pa.Table) -> int:
        if self._takes_copy is None:
            fits = all(
                self.types[name] in _COPIED.get(self._type_sent(name), [self._type_sent(name)]) for name in self.types
            )
            self._takes_copy = fits and self.rows(_TAKES_COPY.format(table=literal(self.table)))[0][0]
        if self._takes_copy and not self._watching:
            names = [self.names[name] for name in self.contract.columns]
            return self._copy(rows.rename_columns(names), self.schema or "", self.name)
        self._stage(rows)
        return self.insert_staged()

    def update(self, rows: pa.Table) -> int:
        self._stage(rows)
        self.run(f"analyze {STAGE} ({commas(self.contract.key_values)})")
        return self.update_staged()

    def _stage(self, rows: pa.Table) -> None:
        columns = commas(f"{self.contract.value(name)} {self._type_sent(name)}" for name in self.contract.columns)
        self.run(f"create temp table if not exists {STAGE} ({columns}); truncate {STAGE}")
        self._copy(rows, "pg_temp", STAGE)

    def _copy(self, rows: pa.Table, schema: str, table: str) -> int:
        options = {"target_db_schema": schema, "target_table": table, "mode": "adbc.ingest.mode.append"}

        def ingest(statement: Any) -> int:
            statement.set_options(**{f"adbc.ingest.{name}": value for name, value in options.items()})
            statement.bind_stream(rows.to_reader(_ROWS_AT_A_TIME).__arrow_c_stream__())
            return int(statement.execute_update())

        return self._statement(ingest)

    def checksum(self, engine: Engine) -> Checksum:
        """Over a connection of its own, which sees only what was committed."""
        return PostgresChecksum(self, lambda: postgres.Postgres(self._url).opened(self.label, engine), engine)

    def read(self, condition: str, engine: Engine) -> Table:
        spec = Spec("url", None, self.label, {"table": self.table}, condition)
        return read_back.read(self._url, spec, [self.names[name] for name in self.contract.columns], engine)


def _lock(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"tieout {name}".encode()).digest()[:7])


target = Postgres
