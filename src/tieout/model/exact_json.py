"""JSON in which no number passes through a double."""

import json
from collections import Counter
from decimal import Decimal, InvalidOperation
from typing import Any

from tieout.model.limits import DEEPEST_VALUE
from tieout.model.wording import trimmed

FURTHEST_EXPONENT = 400  # beyond this, a number is not written out in full


class Number(str):
    """A JSON number with a fraction or exponent, as it was written."""

    __slots__ = ()


class RepeatedField(ValueError):
    """Its message does not have the field's name, which may be data, such as an e-mail address."""

    def __init__(self, name: str) -> None:
        super().__init__("an object has a field twice")
        self.name = name


def _object(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(fields)
    if len(record) < len(fields):
        raise RepeatedField(Counter(name for name, _ in fields).most_common(1)[0][0])
    return record


DECODER = json.JSONDecoder(parse_float=Number, object_pairs_hook=_object)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def canonical(value: Any, depth: int = 0) -> str:
    """One text for all spellings of a value: fields sorted, null fields absent, numbers plain."""
    if depth > DEEPEST_VALUE:
        raise RecursionError  # as the decoder does, at a depth that depends on the version of Python
    if isinstance(value, dict):
        named = (name for name in sorted(value) if value[name] is not None)
        fields = (f"{_quoted(name)}:{canonical(value[name], depth + 1)}" for name in named)
        return "{" + ",".join(fields) + "}"
    if isinstance(value, list):
        return "[" + ",".join([canonical(item, depth + 1) for item in value]) + "]"
    return _plain(value) if isinstance(value, Number) else _quoted(value)


def _plain(written: str) -> str:
    try:
        number = Decimal(written)
    except InvalidOperation:  # an exponent of some twenty digits
        return written
    if not number:
        return "0"
    if abs(number.adjusted()) > FURTHEST_EXPONENT:
        return written
    return trimmed(f"{number:f}")


def number(value: Decimal) -> int | float | str:
    """A decimal for a JSON report: a number where a reader's double keeps every digit, else text."""
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else f"{value:f}"
