"""A stand-in for the servers that CI cannot run: a SQLAlchemy dialect that answers as their drivers are known to.

It has tables of an `id` and a `v`. Asked for `v` as it is, it gives the driver's object. Asked for the one expression
that it knows, it gives the server's text. Each statement must parse in the server's SQL.
"""

import re
from dataclasses import dataclass, field
from types import SimpleNamespace

import sqlalchemy
import sqlglot
from sqlalchemy.engine import default


@dataclass
class Server:
    name: str  # of SQLAlchemy's dialect
    code: object = None  # the cursor's description of `v`
    precision: int | None = None
    scale: int | None = None
    expression: str = ""
    tables: dict = field(default_factory=dict)  # for each, the driver's object and the server's text
    catalog: dict = field(default_factory=dict)  # the rows for a query that has this text in it
    options: dict = field(default_factory=dict)  # what the dialect and the driver were given

    def table(self, value, text=None):
        self.tables[name := f"t{len(self.tables)}"] = value, text
        return f"{self.url}::{name}"

    @property
    def url(self):
        server = self

        class Dialect(default.DefaultDialect):
            name, driver, supports_statement_cache = server.name, "standin", False

            def __init__(self, exclude_tablespaces=("SYSTEM", "SYSAUX"), **options):
                super().__init__(**options)
                server.options["exclude_tablespaces"] = exclude_tablespaces

            @classmethod
            def import_dbapi(cls):
                return SimpleNamespace(paramstyle="qmark", Error=LookupError, connect=server.connect)

            def get_table_names(self, *_, **__):
                return list(server.tables)

            def get_view_names(self, *_, **__):
                return []

            def get_columns(self, *_, **__):
                return []

            def get_pk_constraint(self, *_, **__):
                return {"constrained_columns": ["id"]}

        sqlalchemy.dialects.registry.impls["standin"] = lambda: Dialect
        return "standin://user@127.0.0.1/db"

    def connect(self, **options):
        self.options |= options
        return SimpleNamespace(cursor=lambda: _Cursor(self), close=lambda: None, rollback=lambda: None)


class _Cursor:
    description, rowcount = None, -1

    def __init__(self, server):
        self._server, self._rows = server, []

    def execute(self, sql, *_):
        server = self._server
        if sql.startswith("set "):
            return
        sqlglot.parse_one(sql, read={"mssql": "tsql", "unheard": None}.get(server.name, server.name))
        if not (found := re.fullmatch(r"select ((?:\*|.* as tieout_1)) from (t\d+) t( where 1 = 0)?", sql)):
            self._answer(next((rows for sign, rows in server.catalog.items() if sign in sql), None))
            return
        value, text = server.tables[found[2]]
        assert found[1] == "*" or found[1].endswith(f", {server.expression} as tieout_1"), sql
        self._rows = [] if found[3] else [(1, value if found[1] == "*" else text)]
        self.description = [
            ("id", "Int32", *[None] * 5),
            ("v", server.code, None, None, server.precision, server.scale, None),
        ]
        if server.name == "clickhouse":
            self._rows = [(str(id), v) for id, v in self._rows]

    def _answer(self, rows):
        if rows is None:
            raise LookupError("no such object")
        self._rows = list(rows)
        self.description = [(f"c{n}", *[None] * 6) for n in range(len(rows[0]) if rows else 1)]

    def fetchone(self):
        return self._rows.pop(0) if self._rows else None

    def fetchall(self):
        rows, self._rows = self._rows, []
        return rows

    def close(self):
        pass
