"""Where DuckDB's own reading of Parquet would round: files that differ in their types, and INT96 times."""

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


@dataclass(frozen=True)
class Part:
    """The files of a data set that share a schema."""

    first_file: Path
    names: list[str]
    relation: str  # these columns, and one more that all parts have


def united(parts: Sequence[Part], label: str, engine: Engine) -> tuple[str, list[str]]:
    """The parts as one relation, and its names. A column that a part lacks is NULL there."""
    if len(parts) == 1:
        return parts[0].relation, parts[0].names
    clashing = any(clash(part.names) for part in parts)
    fold = str if clashing else str.casefold
    names: dict[str, str] = {}
    places: dict[str, dict[int, int]] = defaultdict(dict)
    types: dict[str, dict[str, Path]] = defaultdict(dict)
    for number, part in enumerate(parts):
        described = engine.describe(part.relation)
        for place, name in enumerate(distinct_names(part.names)):
            names.setdefault(fold(name), name)
            places[fold(name)][number] = place + 1
            types[fold(name)].setdefault(described[place][1], part.first_file)
    widest = {key: _widest(types[key], name, label) for key, name in names.items()}
    selects = []
    for number, part in enumerate(parts):
        values = (f"#{places[key][number]}::{widest[key]}" if number in places[key] else "null" for key in names)
        selects.append(f"select {commas(values)}, #{len(part.names) + 1} from {part.relation}")
    return f"({' union all '.join(selects)})", list(names.values())


def _widest(files: dict[str, Path], name: str, label: str) -> str:
    """The type that holds all of a column's types without loss."""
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
        whole, places = map(max, zip(*digits, strict=True))
        if whole + places <= 38:
            return f"DECIMAL({whole + places},{places})"
    where = " but ".join(f"{sql} in {file}" for sql, file in list(files.items())[:2])
    raise TieoutError(f"{label}: its files disagree on column '{name}', which is {where}")


def with_int96_as_times(relation: str, engine: Engine) -> str:
    """Spark's timestamps have nanoseconds and far dates, and none of DuckDB's types has both."""
    selected = []
    for place, (name, type) in enumerate(engine.describe(relation), 1):
        value = f"#{place}"
        if _INT96 in type:
            finer = f"epoch_ns(struct_extract({value}, 'time')) % 1000 <> 0"
            if type != _INT96:
                finer = matches(f"to_json({value})", r'.*"time":"[\d:]{8}[.]\d{7}.*')
            nanos = engine.value(f"select bool_or({finer}) from {relation}")
            value = _as_times(value, duckdb.sqltype(type), nanos=bool(nanos))
        selected.append(f"{value} as {identifier(name)}")
    return f"(select {commas(selected)} from {relation})"


def _as_times(value: str, type: Any, *, nanos: bool) -> str:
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
