"""Nested values, compared as JSON: objects by field name, lists in order, numbers by value."""

import json
import re
from datetime import UTC, datetime
from functools import cache
from typing import Any

import duckdb

from tieout.engine import Engine
from tieout.engine.sql import literal
from tieout.equality import exports
from tieout.model import exact_json
from tieout.model.types import TEMPORAL, Type

LEAST_AT_ONCE = 100
_FUNCTION = "tieout_canonical_json"
_EVERY = ""  # in a path: every item of a list, every value of a map
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6}(\d*))?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?")


def install(engine: Engine) -> None:
    engine.batch_function(_FUNCTION, _canonical_batch)
    engine.text_function(exports.ARRAY_FUNCTION, exports.array_as_json)


def canonical(document: str, types: tuple[Type, ...]) -> str:
    """One text for equal documents. Where one of the types holds a time, text that spells it is that time."""
    paths = [path for type in types for path in _time_paths(duckdb.sqltype(type.sql), [])]
    return f"{_FUNCTION}({document}, {literal(json.dumps(paths))})"


def _time_paths(type: Any, path: list[str]) -> list[list[str]]:
    if type.id == "struct":
        return [found for name, child in type.children for found in _time_paths(child, [*path, name])]
    if type.id in ("list", "array", "map"):
        return _time_paths(type.children[type.id == "map"][1], [*path, _EVERY])
    return [path] if Type.of(str(type)).family in TEMPORAL else []


_paths = cache(json.loads)


def _canonical_batch(documents: Any, paths: Any) -> Any:
    import pyarrow as pa

    if not len(documents):  # all were NULL
        return documents
    documents, times = documents.combine_chunks(), paths[0].as_py()
    found = pa.nulls(len(documents), pa.string())
    if len(documents) >= LEAST_AT_ONCE and not _paths(times):
        from tieout.engine import json_columns

        found = json_columns.canonical(documents)
    if not found.null_count:
        return found
    both = zip(found.to_pylist(), documents.to_pylist(), strict=True)
    return pa.array([done or _canonical(document, times) for done, document in both], pa.string())


def _canonical(document: str, paths: str) -> str:
    try:
        value = exact_json.DECODER.decode(document)
        for path in _paths(paths):
            value = _with_times(value, path)
        return exact_json.canonical(value)
    except (ValueError, ArithmeticError, RecursionError):
        return f"not JSON: {document}"


def _with_times(value: Any, path: list[str]) -> Any:
    if not path:
        return _time(value)
    if isinstance(value, dict):
        return {name: _with_times(v, path[1:]) if path[0] in (name, _EVERY) else v for name, v in value.items()}
    if isinstance(value, list) and path[0] == _EVERY:
        return [_with_times(item, path[1:]) for item in value]
    return value


def _time(value: Any) -> Any:
    if not isinstance(value, str) or not (spelt := _ISO.fullmatch(value)):
        return value
    moment = datetime.fromisoformat(value)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="microseconds") + (spelt[1] or "").rstrip("0")
