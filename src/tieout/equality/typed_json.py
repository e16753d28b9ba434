"""Writing a typed list, struct or map as JSON in SQL, with the spelling of `nested.canonical` wherever that is cheap.

Equal rows of a typed table and a JSON file then hash alike. Where SQL cannot give that spelling, the two are still
found equal, but one cell at a time.
"""

import re
from dataclasses import replace
from typing import Any

import duckdb

from tieout.engine.sql import commas, literal, printed
from tieout.equality import numbers, times
from tieout.model import exact_json
from tieout.model.types import TEMPORAL, Family, Part, Type


def as_json(value: str, type: Type) -> str:
    """SQL for a typed nested value as JSON: fields in order of name, no NULL fields, and numbers at their shortest."""
    return _json(value, duckdb.sqltype(type.sql), type.original or Part())


def is_misprinted(type: Type) -> bool:
    """Whether DuckDB's `to_json` could print two different values of this type alike, as it can for nested bytes."""
    return type.family is Family.NESTED and bool(type.original or re.search(r"\bBLOB[,)\[]", type.sql))


def text(value: str, type: Type) -> str:
    """SQL for a value of any type as text, in which it can be compared with a value of another type."""
    return as_json(value, type) if is_misprinted(type) else printed(value, type)


def _json(value: str, type: Any, original: Part) -> str:
    """SQL for a value of a DuckDB type as JSON. NULL gives NULL, which `concat_ws` then leaves out of its struct.

    `original` has the names and types that the source gave its parts, where DuckDB's differ.
    """
    if type.id == "struct" and all(name for name, _ in type.children):
        parts = original.parts or [Part(name) for name, _ in type.children]
        fields = commas(
            f"{literal(exact_json.canonical(part.name) + ':')}"
            f" || {_json(f'struct_extract_at({value}, {position + 1})', type.children[position][1], part)}"
            for position, part in sorted(enumerate(parts), key=lambda each: each[1].name)
        )
        return f"if({value} is null, null, '{{' || concat_ws(',', {fields}) || '}}')"
    inner = original.parts[0] if original.parts else Part()
    if type.id in ("list", "array"):
        item = _json("item", type.children[0][1], inner)
        return f"'[' || array_to_string(list_transform({value}, lambda item: coalesce({item}, 'null')), ',') || ']'"
    if original.long_number:
        return numbers.shortest(value)
    if not is_misprinted(own := replace(Type.of(str(type)), original=original if original.is_altered else None)):
        return _scalar(value, own)
    if type.id == "map" and Type.of(str(type.key)).family is not Family.NESTED:
        name = _scalar("item.key", Type.of("BLOB")) if type.key.id == "blob" else "to_json(item.key::varchar)"
        item = _json("item.value", type.value, inner.parts[1] if inner.parts else inner)
        entries = f"list_sort(list_transform(map_entries({value}), lambda item: {name} || ':' || {item}))"
        return f"'{{' || array_to_string(list_filter({entries}, lambda item: item is not null), ',') || '}}'"
    return f"{literal(own.sql)} || to_json({value})"  # such as a union. As it is no JSON, it equals only its like


def _scalar(value: str, type: Type) -> str:
    """SQL for a value that is not nested, as JSON."""
    usual = f"to_json({value})::varchar"
    if type.family is Family.INTEGER and type.digits:
        return f"{value}::varchar"
    if type.family is Family.DECIMAL:
        return numbers.shortest(f"{value}::varchar", exponents=False)
    if type.family is Family.BINARY:  # bytes that are not UTF-8 equal no text, and so are no JSON
        return f"coalesce(to_json(try(decode({value})))::varchar, '0x' || hex({value}))"
    if type.sql == "DOUBLE":
        return f"if({value} = trunc({value}) and abs({value}) < 1e15, {value}::bigint::varchar, {usual})"
    if type.family in TEMPORAL:
        moment, finer = times.of_typed(value, type, None), times.fine_digits_of_typed(value, type)
        iso = f"""concat(strftime({moment}, '"%Y-%m-%dT%H:%M:%S.%f'), {finer or "null"}, '"')"""
        return f"if({moment} between '0001-01-01' and '9999-12-31', {iso}, {usual})"
    return usual
