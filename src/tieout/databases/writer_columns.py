"""The columns that a writer fills, and which values a column of a standard SQL type is sure to hold unchanged."""

import re
from dataclasses import dataclass

from tieout.engine.sql import matches
from tieout.model.types import EXACT, Family, Type

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64, "hugeint": 128}
_FLOAT_DIGITS = {"real": 6, "float": 6, "double": 15, "double precision": 15}
_TIMESTAMPS = ("timestamp", "timestamp without time zone", "timestamp with time zone")
_UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


@dataclass(frozen=True)
class TableColumn:
    """A column of a table in the database, as the catalog describes it."""

    name: str = ""
    type: str = ""  # to which a value is cast before it is assigned: numeric
    declared_type: str = ""  # with its length or scale: numeric(10,2)
    base_type: str = ""  # of the stored values, in lower case; for a domain, the type that it is built on
    needs_value: bool = False  # it is NOT NULL, and has no default


@dataclass(frozen=True)
class WriteColumn:
    """A column of the rows that are written, with the column of the table that receives it."""

    name: str  # as the user calls it
    alias: str  # its name in the engine, in Arrow batches and in the staging table: v0, v1, …
    type: Type  # of its values in the engine: VARCHAR, BIGINT, DECIMAL(38,n), DATE, TIMESTAMP or BOOLEAN
    required: bool
    stored: TableColumn = TableColumn()  # set by `Writer.bind`; blank while the table does not exist

    @property
    def family(self) -> Family:
        return self.type.family

    @property
    def is_text(self) -> bool:
        return self.family is Family.TEXT

    @property
    def digits(self) -> tuple[int, int]:
        """The most digits that a value has before and after the point. Both are 0 unless it is a number."""
        return self.type.digits or (0, 0)


def surely_fits(column: WriteColumn) -> str:
    """DuckDB SQL for whether a value is sure to be stored unchanged under its column's declared type.

    For text and `character varying(5)`: `length(v0) <= 5 and not suffix(v0, ' ')`.
    The test errs on the safe side. A value that fails it is not rejected for that: the database is asked about it.
    """
    value, family, declared = column.alias, column.family, column.stored.declared_type
    type = re.sub(r"\(.*\)", "", declared.lower())
    sizes = [int(size) for size in re.findall(r"(?<=[(,])-?[0-9]+(?=[,)])", declared)]
    if type in ("text", "varchar", "character varying") and not sizes:
        return "true"
    if family in EXACT:
        return _number_fits(column, type, sizes)
    if family is Family.DATE and type in ("date", *_TIMESTAMPS):
        return "true"
    if family is Family.TIMESTAMP and type in _TIMESTAMPS:
        return f"epoch_us({value}) % {10 ** (6 - sizes[0])} = 0" if sizes else "true"
    if column.is_text and type in ("character varying", "character") and sizes:
        return f"length({value}) <= {sizes[0]} and not suffix({value}, ' ')"
    if column.is_text and type == "uuid":
        return matches(value, _UUID)
    return "true" if family is Family.BOOLEAN and type == "boolean" else "false"


def _number_fits(column: WriteColumn, type: str, sizes: list[int]) -> str:
    """DuckDB SQL for whether an exact number is sure to fit a type, given as `numeric` and [10, 2]."""
    value = column.alias
    if type in _INTEGER_BITS:
        if column.family is Family.INTEGER and _INTEGER_BITS[type] >= 64:
            return "true"
        return f"{value} = trunc({value}) and abs({value}::double) < {min(2 ** (_INTEGER_BITS[type] - 1), 2**53)}"
    if type in _FLOAT_DIGITS:
        digits = f"length(trim(translate({value}::varchar, '-.', ''), '0'))"
        return f"{digits} <= {_FLOAT_DIGITS[type]} and abs({value}::double) < 1e{_FLOAT_DIGITS[type]}"
    if type not in ("numeric", "decimal"):
        return "false"
    if not sizes:
        return "true"
    (precision, scale), (whole_digits, places) = sizes, column.digits
    tests = []
    if precision - scale < whole_digits:
        tests.append(f"abs({value}::double) < 0.999e{precision - scale}")
    if scale < places:
        tests.append(f"{value} = trunc({value}, {scale})")
    return " and ".join(tests) or "true"
