"""What is known of reading ClickHouse through SQLAlchemy."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from tieout.databases.clickhouse.dialect import ClickHouseDialect
from tieout.databases.fields import decimal
from tieout.databases.sqlalchemy.driver import AskCatalog, Driver, ResultColumn, TextColumn, as_text
from tieout.model.types import JSON_TEXT, NUMBER_TEXT, OTHER, TEXT, ZONED, Type


class ClickHouseDriver(Driver):
    """ClickHouse's drivers each convert in their own way, and a String is any bytes. So all is fetched as text."""

    dialect = ClickHouseDialect()
    fetches_text = True
    reflects_types = False  # its dialects fail on some, such as a tuple with named parts
    session_sql = "select concat(toString(serverUUID()), hostName()), '', currentDatabase(), currentUser()"
    policies_sql = "select 1 from system.row_policies where database = {schema} and table in ({table}, '')"
    _TYPES: ClassVar = {
        **{name: Type.of(name.upper()) for name in ("Date", "UUID")},
        **{f"Int{bits}": Type.of(sql) for bits, sql in ((8, "TINYINT"), (16, "SMALLINT"), (32, "INTEGER"))},
        **{f"UInt{bits}": Type.of(sql) for bits, sql in ((8, "UTINYINT"), (16, "USMALLINT"), (32, "UINTEGER"))},
        **dict.fromkeys(("Int128", "UInt128", "Int256", "UInt256"), NUMBER_TEXT),
        **dict.fromkeys(("Time", "Time64"), Type.of("TIME")),
        "Int64": Type.of("BIGINT"),
        "UInt64": Type.of("UBIGINT"),
        "Float32": Type.of("FLOAT"),
        "Float64": Type.of("DOUBLE"),
        "Bool": Type.of("BOOLEAN"),
        "Date32": Type.of("DATE"),
    }
    _NESTED = ("Array", "Tuple", "Map", "Nested", "JSON", "Variant", "Dynamic")

    def describe(
        self, source: str, by_cursor: Callable[[], list[ResultColumn]], ask_catalog: AskCatalog
    ) -> list[ResultColumn]:
        """Ask for the columns with DESCRIBE. It includes MATERIALIZED and ALIAS ones, which `select *` leaves out."""
        found = ask_catalog(f"describe table {source.removesuffix(' t')}")
        return [ResultColumn(name, type) for name, type, default, *_ in found if default != "EPHEMERAL"] or by_cursor()

    def text_column(self, column: ResultColumn, cell: str) -> TextColumn | None:
        """How to fetch any column as text, and the engine's type for it.

        Strings, and values that may hold them, come in hex, as they need not be UTF-8.
        """
        declared = re.sub(r"^(?:LowCardinality\(|Nullable\(|SimpleAggregateFunction\(\w+, )+", "", str(column.code))
        kind, text = re.split(r"\W", declared)[0], f"toString({cell})"
        if kind in self._TYPES:
            return as_text(column, self._TYPES[kind], text)
        if kind == "Decimal":
            return as_text(column, decimal(*map(int, re.findall(r"\d+", declared))), text)
        if kind in ("DateTime", "DateTime64"):
            return as_text(column, ZONED, f"toString(toTimeZone({cell}, 'UTC'))")
        if kind in ("String", "FixedString"):
            return replace(as_text(column, TEXT, f"hex({cell})"), in_hex=True, padded_with_nul=kind != "String")
        if kind in self._NESTED:
            return self._nested(column, cell)
        type = TEXT if kind.startswith("Enum") else OTHER
        return replace(as_text(column, type, f"hex({text})"), in_hex=True)

    def _nested(self, column: ResultColumn, cell: str) -> TextColumn:
        """How to fetch an array, tuple, map or other nested column as JSON.

        JSON has null for NaN and infinity, so a value with those comes as its text. Times inside it that are not in UTC
        are noted as a loss.
        """
        document = f"toJSONString({cell})"
        if re.search("Float|Dynamic|JSON", column.code):
            not_finite = f"match(toString({cell}), '(^|[[(,:])-?(nan|inf)($|[]),}}])')"
            document = f"if({not_finite}, toJSONString(toString({cell})), {document})"
        if re.match("Variant|Dynamic", column.code):
            document = f"if({cell} is null, null, {document})"
        in_local_time = re.search(r"DateTime(?!(?:64)?\((?:\d, )?'UTC'\))", column.code)
        loss = "with its times as the server's clock shows them" if in_local_time else ""
        return replace(as_text(column, JSON_TEXT, f"hex({document})"), in_hex=True, loss=loss)
