"""The connection over which a load writes to PostgreSQL, through ADBC.

A load holds a lock and changes settings for as long as it runs, so it needs a server session that is its own.
"""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar
from uuid import uuid4

import pyarrow as pa

from tieout.databases import waiting
from tieout.databases.connection import driver
from tieout.databases.postgres.connection import Postgres, uri
from tieout.databases.urls import Url
from tieout.model.errors import TieoutError

_POOLER_CHECKS = 3  # a busy pooler may hand out the same session by chance
_ROWS_PER_COPY_CHUNK = 1024  # the server takes one chunk while the driver encodes the next

T = TypeVar("T")


class _DriverStuck(Exception):
    """Raised in place of a statement while the driver has not come back from an earlier one."""


class WriteSession:
    """One connection. Ctrl-C, or a server that stops answering, ends any of its statements."""

    def __init__(self, url: Url, label: str) -> None:
        self._url, self.label = url, label
        self._driver = driver("adbc_driver_postgresql", "postgres")
        self._adbc = driver("adbc_driver_manager", "postgres")
        self.errors = (self._adbc.Error, _DriverStuck)

    def log_in(self, stack: ExitStack) -> None:
        """Connect until `stack` closes."""
        self.pending_calls: list[Future[object]] = []
        stack.callback(waiting.close_when_idle, self.pending_calls, (own := ExitStack()).close)
        database = own.enter_context(self._driver.connect(uri(self._url)))
        self._connection = own.enter_context(self._adbc.AdbcConnection(database))

    def claim(self) -> None:
        """Mark the server's session as this connection's, and raise if a pooler shares it with other clients.

        Such a pooler would let a second load past the lock, and give this load's settings to others.
        """
        self._mark = uuid4().hex
        self.run(f"set tieout.session = '{self._mark}'")
        with ExitStack() as stack, suppress(*self.errors):  # the role may have only one connection
            (other := WriteSession(self._url, self.label)).log_in(stack)
            for client in (self, self, other) * _POOLER_CHECKS:  # twice in a row, for a pool that takes turns
                client.run("begin")
                try:
                    self.check_mark(client)
                finally:
                    with suppress(*self.errors):
                        client.run("rollback")

    def check_mark(self, client: "WriteSession") -> None:
        """Raise if a pooler mixes up sessions: the mark that `claim` set must be seen by this connection and no other.

        `client` is the connection that is asked for it.
        """
        sql = f"select current_setting('tieout.session', true) is not distinct from '{self._mark}'"
        if client.rows(sql)[0][0] != (client is self):
            raise TieoutError(
                f"{self.label} is behind a pooler in transaction mode, and a load needs a session of its own;"
                " connect directly, or in session mode"
            )

    def run(self, sql: str) -> int:
        """Run a statement. Returns how many rows it changed."""

        def execute(statement: Any) -> int:
            statement.set_sql_query(sql)
            return int(statement.execute_update())

        return self._with_statement(execute)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a query, and fetch its rows as tuples."""
        return list(zip(*(column.to_pylist() for column in self.arrow(sql).columns), strict=True))

    def arrow(self, sql: str) -> pa.Table:
        """Run a query, and fetch its rows as an Arrow table."""

        def query(statement: Any) -> pa.Table:
            statement.set_options(**{"adbc.postgresql.use_copy": "false"})
            statement.set_sql_query(sql)
            return pa.RecordBatchReader.from_stream(statement.execute_query()[0]).read_all()

        return self._with_statement(query)

    def copy(self, rows: pa.Table, schema: str, table: str) -> int:
        """Append rows to a table with binary COPY. Returns how many the server counted."""
        options = {"target_db_schema": schema, "target_table": table, "mode": "adbc.ingest.mode.append"}

        def ingest(statement: Any) -> int:
            statement.set_options(**{f"adbc.ingest.{name}": value for name, value in options.items()})
            statement.bind_stream(rows.to_reader(_ROWS_PER_COPY_CHUNK).__arrow_c_stream__())
            return int(statement.execute_update())

        return self._with_statement(ingest)

    def _with_statement(self, work: Callable[[Any], T]) -> T:
        """Call `work` with a new ADBC statement, in a thread that can be given up, and return its result.

        Raises _DriverStuck if an earlier call is still inside the driver.
        """

        def run() -> T:
            with self._adbc.AdbcStatement(self._connection) as statement:
                return work(statement)

        if self.pending_calls:
            raise _DriverStuck
        return waiting.run_watched(self, run)

    # What `waiting` asks of a server

    def responds(self) -> bool:
        """Whether the server answers a second login in time. A refusal is an answer too."""
        return Postgres(self._url).responds()

    def cancel(self) -> None:
        self._connection.cancel()

    def stop_if_interrupted(self) -> None:
        """Do nothing: a load from the command line runs in the thread that hears Ctrl-C."""
