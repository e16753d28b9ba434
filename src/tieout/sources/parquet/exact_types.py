"""Where DuckDB's own reading of Parquet would lose something: files that differ in types, INT96 times, durations."""

import base64
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from tieout.engine import Engine
from tieout.engine.sql import commas, identifier, literal, matches
from tieout.model.errors import TieoutError
from tieout.model.types import Family, Type, clash
from tieout.sources.table import distinct_names

_INT96 = 'STRUCT(date DATE, "time" TIME_NS)'
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_TYPE, _FIELD_CHILDREN = 2, 1, 2, 5  # slots in Arrow's FlatBuffer tables
_DURATION = 18


@dataclass(frozen=True)
class Part:
    """The files of a data set that share a schema."""

    first_file: Path
    names: list[str]
    relation: str  # these columns, and one more that all parts have


def united(parts: Sequence[Part], label: str, engine: Engine) -> tuple[str, list[str]]:
    """SQL for all parts as one relation, and its column names. A column that a part lacks is NULL there."""
    if len(parts) == 1:
        return parts[0].relation, parts[0].names
    clashing = any(clash(part.names) for part in parts)
    fold = str if clashing else str.casefold
    names: dict[str, str] = {}
    positions: dict[str, dict[int, int]] = defaultdict(dict)
    types: dict[str, dict[str, Path]] = defaultdict(dict)
    for number, part in enumerate(parts):
        described = engine.describe(part.relation)
        for position, name in enumerate(distinct_names(part.names)):
            names.setdefault(fold(name), name)
            positions[fold(name)][number] = position + 1
            types[fold(name)].setdefault(described[position][1], part.first_file)
    widest = {key: _widest(types[key], name, label) for key, name in names.items()}
    selects = []
    for number, part in enumerate(parts):
        values = (f"#{positions[key][number]}::{widest[key]}" if number in positions[key] else "null" for key in names)
        selects.append(f"select {commas(values)}, #{len(part.names) + 1} from {part.relation}")
    return f"({' union all '.join(selects)})", list(names.values())


def _widest(files: dict[str, Path], name: str, label: str) -> str:
    """The SQL type that holds all of the types of column `name` without loss. Raises if there is none.

    `files` maps each of these types to a file that has it, for the error.
    """
    files = {sql: file for sql, file in files.items() if sql != '"NULL"'} or files
    types = list(map(Type.of, files))
    digits = [type.digits for type in types if type.digits]
    if len(types) == 1:
        return types[0].sql
    if files.keys() == {"TIMESTAMP", "TIMESTAMP_NS"}:
        return "TIMESTAMP_NS"
    if all(type.family is Family.INTEGER for type in types):
        return "HUGEINT" if "UBIGINT" in files else "BIGINT"
    if len(digits) == len(types):
        whole, scale = map(max, zip(*digits, strict=True))
        if whole + scale <= 38:
            return f"DECIMAL({whole + scale},{scale})"
    where = " but ".join(f"{sql} in {file}" for sql, file in list(files.items())[:2])
    raise TieoutError(f"{label}: its files disagree on column '{name}', which is {where}")


def with_int96_as_times(relation: str, engine: Engine) -> str:
    """SQL for a relation whose INT96 values, read as a date and a time of day, are timestamps again.

    Spark's timestamps have nanoseconds and far dates, and none of DuckDB's types has both. So a column gets nanoseconds
    only if it uses them.
    """
    selected = []
    for position, (name, type) in enumerate(engine.describe(relation), 1):
        value = f"#{position}"
        if _INT96 in type:
            finer = f"epoch_ns(struct_extract({value}, 'time')) % 1000 <> 0"
            if type != _INT96:
                finer = matches(f"to_json({value})", r'.*"time":"[\d:]{8}[.]\d{7}.*')
            nanos = engine.value(f"select bool_or({finer}) from {relation}")
            value = _as_times(value, duckdb.sqltype(type), nanos=bool(nanos))
        selected.append(f"{value} as {identifier(name)}")
    return f"(select {commas(selected)} from {relation})"


def _as_times(value: str, type: Any, *, nanos: bool) -> str:
    """SQL for a value of any nested type, with each INT96 inside it as a timestamp, in nanoseconds if `nanos`."""

    def inner(value: str, type: Any) -> str:
        return _as_times(value, type, nanos=nanos) if _INT96 in str(type) else value

    def each(values: str, type: Any) -> str:
        return f"list_transform({values}, lambda item: {inner('item', type)})"

    if str(type) == _INT96:
        day, clock = f"struct_extract({value}, 'date')", f"epoch_ns(struct_extract({value}, 'time'))"
        return f"make_timestamp_ns(epoch_ns({day}) + {clock})" if nanos else f"{day} + to_microseconds({clock} // 1000)"
    if type.id == "list":
        return each(value, type.child)
    if type.id == "map":
        return f"map({each(f'map_keys({value})', type.key)}, {each(f'map_values({value})', type.value)})"
    fields = (
        f"{identifier(name)} := {inner(f'struct_extract({value}, {literal(name)})', child)}"
        for name, child in type.children
    )
    return f"if({value} is null, null, struct_pack({commas(fields)}))"


def has_durations(encoded: bytes) -> bool:
    """Whether the Arrow schema in a Parquet file's footer, given in base64, has a duration at any depth.

    Parquet holds a duration as a bare count, and only that schema has its unit. It is a FlatBuffer (Arrow's
    Message.fbs and Schema.fbs), walked here because importing Arrow doubles a small run's time.
    """
    try:
        message = base64.b64decode(encoded).removeprefix(b"\xff\xff\xff\xff")[4:]
        schema = _follow(message, _slot(message, _follow(message, 0), _MESSAGE_HEADER))
        return _any_duration(message, schema, _SCHEMA_FIELDS)
    except (ValueError, IndexError, RecursionError, struct.error):
        return True  # let Arrow make of it what it can


def _number(data: bytes, format: str, at: int) -> int:
    """The integer at offset `at`, in this format of the `struct` module."""
    return int(struct.unpack_from(format, data, at)[0])


def _follow(data: bytes, at: int) -> int:
    """The offset that the FlatBuffer pointer at this offset points to."""
    return at + _number(data, "<I", at)


def _slot(data: bytes, table: int, slot: int) -> int:
    """The offset of a FlatBuffer table's field, or 0 if it is absent."""
    layout, entry = table - _number(data, "<i", table), 4 + 2 * slot
    offset = _number(data, "<H", layout + entry) if entry < _number(data, "<H", layout) else 0
    return offset and table + offset


def _any_duration(data: bytes, parent: int, slot: int) -> bool:
    """Whether any of the Arrow fields that are listed in this slot of a table is, or holds, a duration."""
    if not (pointer := _slot(data, parent, slot)):
        return False
    vector = _follow(data, pointer)
    fields = (_follow(data, vector + 4 + 4 * n) for n in range(_number(data, "<I", vector)))
    return any(
        data[_slot(data, field, _FIELD_TYPE)] == _DURATION or _any_duration(data, field, _FIELD_CHILDREN)
        for field in fields
    )
