"""A typed nested value as JSON, spelt as `nested.canonical` spells it wherever SQL can do that cheaply.

Where it cannot, the two spellings are still found equal, one cell at a time.
"""

from typing import Any

import duckdb

from tieout.engine.sql import commas, literal
from tieout.equality import numbers, times
from tieout.model import exact_json
from tieout.model.types import TEMPORAL, Family, Type


def spelt(value: str, type: Type) -> str:
    return _spelt(value, duckdb.sqltype(type.sql))


def _spelt(value: str, type: Any) -> str:
    """NULL for NULL, which `concat_ws` then leaves out."""
    if type.id == "struct" and all(name for name, _ in type.children):
        fields = commas(
            f"{literal(exact_json.canonical(name) + ':')} || {_spelt(f'struct_extract_at({value}, {place})', child)}"
            for name, place, child in sorted((name, n, child) for n, (name, child) in enumerate(type.children, 1))
        )
        return f"if({value} is null, null, '{{' || concat_ws(',', {fields}) || '}}')"
    if type.id in ("list", "array"):
        items = f"list_transform({value}, lambda item: coalesce({_spelt('item', type.children[0][1])}, 'null'))"
        return f"'[' || array_to_string({items}, ',') || ']'"
    return _scalar(value, Type.of(str(type)))


def _scalar(value: str, type: Type) -> str:
    usual = f"to_json({value})::varchar"
    if type.family is Family.INTEGER and type.digits:
        return f"{value}::varchar"
    if type.family is Family.DECIMAL:
        return numbers.shortest(f"{value}::varchar", exponents=False)
    if type.sql == "DOUBLE":
        return f"if({value} = trunc({value}) and abs({value}) < 1e15, {value}::bigint::varchar, {usual})"
    if type.family in TEMPORAL:
        moment, finer = times.of_typed(value, type, None), times.fine_digits_of_typed(value, type)
        iso = f"""concat(strftime({moment}, '"%Y-%m-%dT%H:%M:%S.%f'), {finer or "null"}, '"')"""
        return f"if({moment} between '0001-01-01' and '9999-12-31', {iso}, {usual})"
    return usual
