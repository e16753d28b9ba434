"""From the short forms that users type to the fields of Options."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Thresholds
from tieout.model.types import Family

Names = str | Iterable[str] | None

_TYPE_NAMES = {
    "text": Family.TEXT,
    "number": Family.DECIMAL,
    "integer": Family.DECIMAL,
    "decimal": Family.DECIMAL,
    "float": Family.FLOAT,
    "boolean": Family.BOOLEAN,
    "date": Family.TIMESTAMP,
    "timestamp": Family.TIMESTAMP,
    "time": Family.TIME,
    "uuid": Family.UUID,
    "json": Family.NESTED,
}
TYPE_NAMES = tuple(_TYPE_NAMES)


def names(given: Names) -> tuple[str, ...]:
    """Column names from "a,b" or from a list. In a list, a name may hold a comma."""
    if isinstance(given, str):
        return tuple(name.strip() for name in given.split(",") if name.strip())
    listed = tuple(given) if isinstance(given, Iterable) else (given,) * (given is not None)
    if not all(isinstance(name, str) for name in listed):
        raise TieoutError(f"expected column names, not {given!r}")
    return tuple(map(str, listed))


def types(given: Mapping[str, str] | None) -> dict[str, Family]:
    for name in (given or {}).values():
        if str(name).lower() not in _TYPE_NAMES:
            raise unknown("type", str(name), _TYPE_NAMES)
    return {column: _TYPE_NAMES[name.lower()] for column, name in (given or {}).items()}


def thresholds(given: Thresholds | Mapping[str, Any] | None) -> Thresholds:
    known = [field.name for field in fields(Thresholds)]
    if not isinstance(given, Thresholds):
        for name in given or {}:
            if name not in known:
                raise unknown("threshold", str(name), known)
        given = Thresholds(**(given or {}))
    for name in known:
        if not isinstance(limit := getattr(given, name), int | float) or not 0 <= limit < float("inf"):
            raise TieoutError(f"the threshold {name} must be a number, 0 or more, not {limit!r}")
    return given
