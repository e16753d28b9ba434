"""A whole database for tieout, from outside it: duck:///FILE::TABLE treats a DuckDB file as a server."""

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

_TYPES = {
    "VARCHAR": (TEXT, "decode(encode({}))"),  # without its collation
    "JSON": (JSON_TEXT, "{}::varchar"),
    ZONED.sql: (ZONED, "({} at time zone 'UTC')"),
    **{name: (Type.of(name), "{}") for name in ("BOOLEAN", "INTEGER", "BIGINT", "FLOAT", "DOUBLE")},
    **{name: (Type.of(name), "{}") for name in ("DATE", "TIME", "TIMESTAMP", "UUID", "BLOB")},
}


class DuckDialect(Dialect):
    """Only what differs from the default. A mistake here fails the probes, and rows are then streamed."""

    native = frozenset({Family.BOOLEAN, Family.INTEGER, Family.FLOAT})

    def float_text(self, value: str) -> str:
        double = f"{value}::double"
        text, is_small = self.text(double), f"abs({double}) < 1e-4 and abs({double}) >= 1e-15"
        in_full = self.text(f"{text}::decimal(38, 35)")
        plain = self.without_last(".", self.without_last("0", f"if({is_small}, {in_full}, {text})"))
        return f"if({text} like '%e%' and not ({is_small}), replace({text}, 'e+', 'e'), {plain})"

    def byte_length(self, text: str) -> str:
        return f"strlen({text})"

    def hash(self, text: str) -> str:
        return f"('0x' || left(md5({text}), 15))::bigint"

    def quotient(self, whole: str, by: int) -> str:
        return f"{whole} // {by}"


class Duck(Catalog, Database):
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
