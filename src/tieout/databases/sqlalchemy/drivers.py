"""What is known of the drivers behind SQLAlchemy: which values each hands over whole, and how to get the others.

A driver that is not listed here is not trusted with times, floats or undecodable text, and such columns need review.
"""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from tieout.databases import mysql, postgres
from tieout.databases.fields import Field, decimal
from tieout.model.types import JSON_TEXT, NUMBER_TEXT, OTHER, TEXT, ZONED, Column, Type

Attempt = Callable[[str], Sequence[Sequence[Any]]]  # a statement's rows, or none if the server refuses it
Losses = dict[type, str]  # for a Python type: how its values were compared, as in "only to the microsecond"

_PYTHON_DIGITS, _MOST_DIGITS = 6, 12  # of a second
_TIMESTAMP, _TIME = Type.of("TIMESTAMP"), Type.of("TIME")
_TIMES = (dt.datetime, dt.time, dt.timedelta)
_TO_MICROSECONDS: Losses = dict.fromkeys(_TIMES, "only to the microsecond")
# The entry for `str` counts only where a text has the replacement character, which drivers put for bad bytes.
_REPLACED: Losses = {str: "with a replacement character, which may stand for any bytes that are no text"}


@dataclass(frozen=True)
class Described:
    """A column of a result, as the cursor and SQLAlchemy describe it."""

    name: str  # as the server spells it
    code: Any = None  # the driver's name or number for its type
    precision: Any = None
    scale: Any = None
    reflected: Any = None  # SQLAlchemy's type, which only a table's columns have

    @property
    def reflected_name(self) -> str:
        return str(getattr(self.reflected, "__visit_name__", "")).upper()

    @property
    def second_digits(self) -> int:
        """For a column that holds times: the most digits of a second that any description gives it."""
        in_name = re.findall(r"(?i)time\w*\((\d+)", self.code) if isinstance(self.code, str) else []
        declared = getattr(self.reflected, "precision", None) if "TIME" in self.reflected_name else None
        given = [each for each in (declared, self.scale) if isinstance(each, int) and each <= _MOST_DIGITS]
        return max([0, *given, *map(int, in_name)])


@dataclass(frozen=True)
class Fetched:
    """A column that the server is asked to write as text. Times with a zone are written in UTC, without it."""

    field: Field
    in_hex: bool = False  # the text's bytes come as hex digits, as they need not be UTF-8
    padded_with_nul: bool = False
    loss: str = ""  # how it is compared, if even its text lacks something


def _fetched(column: Described, type: Type, sql: str) -> Fetched:
    return Fetched(Field(Column(column.name, type), sql))


class Driver:
    """One of which nothing is known."""

    engine_options: ClassVar[dict[str, Any]] = {}  # for create_engine
    reflection_options: ClassVar[dict[str, Any]] = {}  # for describing a synonym
    setup: tuple[str, ...] = ()  # statements that fix how values are sent, and make the transaction read-only
    lists_all_tables = False  # of the default schema, even those that the user may not read
    has_policies = True  # whether its server may have row-level security or masking
    fetches_text = False  # whether `fetched` is worth asking
    reflects_types = True  # whether SQLAlchemy is asked for a table's types
    # Queries on the catalog. {schema} and {table} stand for quoted strings.
    session_sql = ""  # the four parts of a Session
    synonyms_sql = ""  # the names of a schema's synonyms for tables and views
    policies_sql = ""  # a row if a policy that this user is shown may hide rows or values of a table

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def identifier(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def describe(self, source: str, by_cursor: Callable[[], list[Described]], attempt: Attempt) -> list[Described]:
        """The columns of what follows FROM, with the server's names for their types where the cursor gives none."""
        return by_cursor()

    def fetched(self, column: Described, cell: str) -> Fetched | None:
        """How to get all of a column that the driver would not hand over whole. `cell` is its SQL."""
        return None

    def losses(self, column: Described) -> Losses:
        """What the driver may lose of a column that is fetched as it is."""
        return {
            **dict.fromkeys(_TIMES, "only as finely as its driver gives times"),
            float: "only with the digits that its driver gives",
            **_REPLACED,
        }


class Exact(Driver):
    """One that hands over all that Python's types can hold."""

    def losses(self, column: Described) -> Losses:
        return _REPLACED | (_TO_MICROSECONDS if column.second_digits > _PYTHON_DIGITS else {})


class BigQuery(Exact):
    lists_all_tables = True


class Databricks(Exact):
    # By way of pandas, NaN becomes NULL, and whole numbers in an array with a NULL become floats.
    engine_options: ClassVar[dict[str, Any]] = {"connect_args": {"_disable_pandas": True}}


class PostgresFamily(Driver):
    """PostgreSQL, and the databases whose dialects are built on its own."""

    fetches_text = True
    _INTERVAL = 1186
    # By OID, as pg_type names and classes them. A driver gives None for a JSON null, and plain text for bits.
    _AS_TEXT: ClassVar = {199: ("_json", "A"), 3807: ("_jsonb", "A"), 1560: ("bit", "V"), 1562: ("varbit", "V")}

    def __init__(self, name: str) -> None:
        if name in ("postgresql", "redshift", "cockroachdb"):
            self.setup = ("set transaction read only", "set local extra_float_digits = 2")
        self.lists_all_tables = name in ("postgresql", "redshift")
        self.session_sql = postgres.SESSION if name == "postgresql" else ""

    def fetched(self, column: Described, cell: str) -> Fetched | None:
        if column.code not in self._AS_TEXT:
            return None
        name, category = self._AS_TEXT[column.code]
        return Fetched(postgres.field_of(column.name, name, category, holds_json=category == "A"))

    def losses(self, column: Described) -> Losses:
        rounded: Losses = {} if self.setup else {float: super().losses(column)[float]}
        return {dt.timedelta: "with a month as 30 days", **rounded}


class MySqlFamily(Driver):
    """MySQL, and the databases whose dialects are built on its own."""

    fetches_text = True
    _FLOAT, _BIT = 4, 16

    def __init__(self, name: str) -> None:
        if name in ("mysql", "mariadb"):
            self.session_sql, self.has_policies = mysql.SESSION, False
            self.setup = (
                "set transaction read only",
                "set time_zone = '+00:00', sql_select_limit = 18446744073709551615,"
                " sql_mode = replace(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')",
            )

    def identifier(self, name: str) -> str:
        return mysql.MySqlSql().identifier(name)

    def fetched(self, column: Described, cell: str) -> Fetched | None:
        if column.code == self._FLOAT:  # as it is, it would be sent with 6 digits
            return _fetched(column, Type.of("FLOAT"), f"concat({cell} * 1e0)")
        if column.code == self._BIT:
            return _fetched(column, Type.of("UBIGINT"), f"concat(cast({cell} as unsigned))")
        return None

    def losses(self, column: Described) -> Losses:
        return {}


class SqlServer(Driver):
    """Its times have up to 7 digits. Neither SQLAlchemy nor pymssql says how many, and every driver drops the last."""

    fetches_text = True
    session_sql = """
        select concat(@@servername, ' ', convert(varchar(23), create_date, 121)), db_name(), schema_name(), user_name()
        from sys.databases where name = 'tempdb'"""
    synonyms_sql = """
        select name from sys.synonyms
        where schema_id = schema_id({schema})
          and coalesce(cast(objectpropertyex(object_id, 'BaseType') as varchar(2)), 'U') in ('U', 'V')"""
    policies_sql = """
        select 1 from sys.security_predicates p join sys.security_policies s on s.object_id = p.object_id
        where s.is_enabled = 1 and p.predicate_type = 0
          and p.target_object_id = object_id(quotename({schema}) + '.' + quotename({table}))
        union all
        select 1 from sys.masked_columns
        where object_id = object_id(quotename({schema}) + '.' + quotename({table})) and is_masked = 1
          and has_perms_by_name(db_name(), 'DATABASE', 'UNMASK') = 0"""

    def literal(self, text: str) -> str:
        return "N" + super().literal(text)

    def identifier(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    def describe(self, source: str, by_cursor: Callable[[], list[Described]], attempt: Attempt) -> list[Described]:
        described = f"sys.dm_exec_describe_first_result_set({self.literal(f'select * from {source}')}, null, 0)"
        found = attempt(f"select name, system_type_name from {described}")
        types = {name: type for name, type in found if type}
        return [replace(each, code=types.get(each.name) or each.reflected_name.lower()) for each in by_cursor()]

    def fetched(self, column: Described, cell: str) -> Fetched | None:
        kind = column.code.partition("(")[0]
        if kind == "datetimeoffset":
            cell = f"cast(switchoffset({cell}, '+00:00') as datetime2(7))"
        type = {"datetimeoffset": ZONED, "datetime2": _TIMESTAMP, "time": _TIME}.get(kind)
        return _fetched(column, type, f"convert(varchar(40), {cell}, 121)") if type else None

    def losses(self, column: Described) -> Losses:
        return _REPLACED | ({} if column.code in ("datetime", "smalldatetime") else _TO_MICROSECONDS)


class Oracle(Exact):
    """Its drivers drop a timestamp's zone and nanoseconds, and give a FLOAT of 38 digits as a double."""

    engine_options: ClassVar[dict[str, Any]] = {"exclude_tablespaces": ()}  # by default, SYSTEM and SYSAUX
    reflection_options: ClassVar[dict[str, Any]] = {"oracle_resolve_synonyms": True}
    setup = ("set transaction read only",)
    lists_all_tables = fetches_text = True
    session_sql = """
        select sys_context('userenv', 'server_host') || ' ' || sys_context('userenv', 'db_unique_name'),
          sys_context('userenv', 'db_name'), sys_context('userenv', 'current_schema'), user
        from dual"""
    synonyms_sql = """
        select synonym_name from all_synonyms s
        where owner = {schema} and (db_link is not null or exists (
          select 1 from all_objects o
          where o.owner = s.table_owner and o.object_name = s.table_name
            and o.object_type in ('TABLE', 'VIEW', 'SYNONYM')))"""
    policies_sql = """
        select 1 from all_policies
        where object_owner = {schema} and object_name = {table} and sel = 'YES' and enable = 'YES'"""

    def fetched(self, column: Described, cell: str) -> Fetched | None:
        kind = getattr(column.code, "name", "").removeprefix("DB_TYPE_")
        if kind.startswith("TIMESTAMP"):
            type, moment = (_TIMESTAMP, cell) if kind == "TIMESTAMP" else (ZONED, f"sys_extract_utc({cell})")
            return _fetched(column, type, f"trim(to_char({moment}, 'SYYYY-MM-DD HH24:MI:SS.FF9'))")
        if kind == "NUMBER" and column.precision and (column.scale or 0) < 0:
            digits = f"to_char({cell}, 'TM9', 'NLS_NUMERIC_CHARACTERS=''.,''')"
            return _fetched(column, NUMBER_TEXT, rf"regexp_replace({digits}, '^(-?)[.]', '\10.')")
        return None


class Trino(Exact):
    """Its times have up to 12 digits, which the driver rounds."""

    fetches_text = True

    def fetched(self, column: Described, cell: str) -> Fetched | None:
        time = re.fullmatch(r"(timestamp|time)\((\d+)\)( with time zone)?", str(column.code))
        if not time or column.second_digits <= _PYTHON_DIGITS:
            return None
        kind, digits, zoned = time.groups()
        if zoned and kind == "timestamp":
            in_utc = f"cast({cell} at time zone 'UTC' as timestamp({digits}))"
            return _fetched(column, ZONED, f"cast({in_utc} as varchar)")
        return _fetched(column, TEXT if zoned else Type.of(kind.upper()), f"cast({cell} as varchar)")


class ClickHouse(Driver):
    """Each of its drivers converts in its own way, and a String is any bytes. So every column is fetched as text."""

    fetches_text = True
    reflects_types = False  # its dialects fail on some, such as a tuple with named parts
    session_sql = "select concat(toString(serverUUID()), hostName()), '', currentDatabase(), currentUser()"
    policies_sql = "select 1 from system.row_policies where database = {schema} and table in ({table}, '')"
    _PLAIN: ClassVar = {
        **{name: Type.of(name.upper()) for name in ("Date", "UUID")},
        **{f"Int{bits}": Type.of(sql) for bits, sql in ((8, "TINYINT"), (16, "SMALLINT"), (32, "INTEGER"))},
        **{f"UInt{bits}": Type.of(sql) for bits, sql in ((8, "UTINYINT"), (16, "USMALLINT"), (32, "UINTEGER"))},
        **dict.fromkeys(("Int128", "UInt128", "Int256", "UInt256"), NUMBER_TEXT),
        **dict.fromkeys(("Time", "Time64"), _TIME),
        "Int64": Type.of("BIGINT"),
        "UInt64": Type.of("UBIGINT"),
        "Float32": Type.of("FLOAT"),
        "Float64": Type.of("DOUBLE"),
        "Bool": Type.of("BOOLEAN"),
        "Date32": Type.of("DATE"),
    }
    _NESTED = ("Array", "Tuple", "Map", "Nested", "JSON", "Variant", "Dynamic")

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def identifier(self, name: str) -> str:
        return super().identifier(name.replace("\\", "\\\\"))

    def describe(self, source: str, by_cursor: Callable[[], list[Described]], attempt: Attempt) -> list[Described]:
        """They include a table's MATERIALIZED and ALIAS columns, which `select *` leaves out."""
        found = attempt(f"describe table {source.removesuffix(' t')}")
        return [Described(name, type) for name, type, default, *_ in found if default != "EPHEMERAL"] or by_cursor()

    def fetched(self, column: Described, cell: str) -> Fetched | None:
        declared = re.sub(r"^(?:LowCardinality\(|Nullable\(|SimpleAggregateFunction\(\w+, )+", "", str(column.code))
        kind, text = re.split(r"\W", declared)[0], f"toString({cell})"
        if kind in self._PLAIN:
            return _fetched(column, self._PLAIN[kind], text)
        if kind == "Decimal":
            return _fetched(column, decimal(*map(int, re.findall(r"\d+", declared))), text)
        if kind in ("DateTime", "DateTime64"):
            return _fetched(column, ZONED, f"toString(toTimeZone({cell}, 'UTC'))")
        if kind in ("String", "FixedString"):
            return replace(_fetched(column, TEXT, f"hex({cell})"), in_hex=True, padded_with_nul=kind != "String")
        if kind in self._NESTED:
            return self._nested(column, cell)
        type = TEXT if kind.startswith("Enum") else OTHER
        return replace(_fetched(column, type, f"hex({text})"), in_hex=True)

    def _nested(self, column: Described, cell: str) -> Fetched:
        """As JSON. That has null for NaN and for infinity, so a value with one of them is compared as its text."""
        document = f"toJSONString({cell})"
        if re.search("Float|Dynamic|JSON", column.code):
            not_finite = f"match(toString({cell}), '(^|[[(,:])-?(nan|inf)($|[]),}}])')"
            document = f"if({not_finite}, toJSONString(toString({cell})), {document})"
        if re.match("Variant|Dynamic", column.code):
            document = f"if({cell} is null, null, {document})"
        in_local_time = re.search(r"DateTime(?!(?:64)?\((?:\d, )?'UTC'\))", column.code)
        loss = "with its times as the server's clock shows them" if in_local_time else ""
        return replace(_fetched(column, JSON_TEXT, f"hex({document})"), in_hex=True, loss=loss)


_BY_NAME: dict[str, type[Driver]] = {
    "bigquery": BigQuery,
    "clickhouse": ClickHouse,
    "clickhousedb": ClickHouse,
    "databricks": Databricks,
    "mssql": SqlServer,
    "oracle": Oracle,
    "sqlite": Exact,
    "trino": Trino,
}


def of(dialect: Any) -> Driver:
    """What is known of a SQLAlchemy dialect's class, or of the nearest one that it is built on."""
    for name in (getattr(each, "name", "") for each in dialect.__mro__):
        if name in ("postgresql", "mysql"):
            return (PostgresFamily if name == "postgresql" else MySqlFamily)(dialect.name)
        if name in _BY_NAME:
            return _BY_NAME[name]()
    return Driver()
