"""An example of a plug-in that adds a database to tieout: duck:///FILE::TABLE treats a DuckDB file as a server.

pyproject.toml names this module as an entry point, and tieout reads `BACKEND`, at its end.
"""

from collections.abc import Iterator

import duckdb
import pyarrow as pa

from tieout.databases.catalog import Catalog, Relation
from tieout.databases.connection import Database, Description
from tieout.databases.dialect import Dialect
from tieout.databases.fields import Field
from tieout.databases.registry import Backend
from tieout.databases.urls import Url
from tieout.model.types import JSON_TEXT, OTHER, TEXT, ZONED, Column, Family, Type

# For each of the database's types: the nearest of tieout's, and the SQL that gives such a value.
_TYPES = {
    "VARCHAR": (TEXT, "decode(encode({}))"),  # without its collation
    "JSON": (JSON_TEXT, "{}::varchar"),
    ZONED.sql: (ZONED, "({} at time zone 'UTC')"),
    **{name: (Type.of(name), "{}") for name in ("BOOLEAN", "INTEGER", "BIGINT", "FLOAT", "DOUBLE")},
    **{name: (Type.of(name), "{}") for name in ("DATE", "TIME", "TIMESTAMP", "UUID", "BLOB")},
}


class DuckDialect(Dialect):
    """The SQL that differs from the default. tieout tests it in each run, and streams the rows if it is wrong."""

    exact_types = frozenset({Family.BOOLEAN, Family.INTEGER, Family.FLOAT})
    has_totals, sqlglot, totals_setup = True, "duckdb", "set time zone 'UTC'"

    def float_text(self, value: str) -> str:
        double = f"{value}::double"
        text, is_small = self.text(double), f"abs({double}) < 1e-4 and abs({double}) >= 1e-15"
        in_full = self.text(f"{text}::decimal(38, 35)")
        plain = self.trim_trailing(".", self.trim_trailing("0", f"if({is_small}, {in_full}, {text})"))
        return f"if({text} like '%e%' and not ({is_small}), replace({text}, 'e+', 'e'), {plain})"

    def byte_length(self, text: str) -> str:
        return f"strlen({text})"

    def hash(self, text: str) -> str:
        return f"('0x' || left(md5({text}), 15))::bigint"

    def divide(self, integer: str, divisor: int) -> str:
        return f"{integer} // {divisor}"

    def as_decimal(self, value: str, places: int) -> str:
        return f"try_cast({self.cast_text(value)} as decimal(38, {places}))"

    def epoch_seconds(self, value: str) -> str:
        return f"case when isfinite({value}) then epoch_us(date_trunc('second', {value}::timestamp)) // 1000000 end"

    def nanoseconds(self, value: str) -> str:
        return f"microsecond({value}::timestamp) % 1000000 * 1000"


class Duck(Catalog, Database):
    """The connection. `Catalog` finds and lists tables, given `relations`."""

    store, dialect, errors = "duck", DuckDialect(), (duckdb.Error,)

    def __init__(self, url: Url) -> None:
        super().__init__(url.secrets)
        self._path, self._connection = url.database, duckdb.connect()

    def begin(self) -> None:
        self._connection.execute(f"attach {self.dialect.literal(self._path)} as file (read_only); use file")

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        yield from self._connection.sql(sql).to_arrow_reader(100_000)

    def cancel(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()

    def relations(self, schema: str | None = None) -> list[Relation]:
        listed = "table_schema, table_name, table_schema = 'main', table_type = 'VIEW'"
        return [Relation(*row) for row in self.rows(f"select {listed} from information_schema.tables")]

    def describe_table(self, relation: Relation) -> Description:
        return self.describe_query(f"{self.source(relation)} t")

    def describe_query(self, source: str) -> Description:
        return Description([self._field(name, type) for name, type, *_ in self.rows(f"describe from {source}")])

    def _field(self, name: str, declared: str) -> Field:
        type, value = _TYPES.get(declared, (OTHER, "{}::varchar"))
        if declared.startswith("DECIMAL") and declared.endswith(")"):
            type, value = Type.of(declared), "{}"
        return Field(Column(name, type), value.format(f"t.{self.dialect.identifier(name)}"))


BACKEND = Backend(name="duck", title="Duck", dialect=DuckDialect, connect=Duck)
