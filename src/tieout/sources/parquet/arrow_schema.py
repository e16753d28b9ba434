"""A look into the Arrow schema that a Parquet file may carry.

Parquet holds a duration as a bare count, and only that schema has its unit. It is a FlatBuffer
(Arrow's Message.fbs and Schema.fbs), walked here because loading Arrow doubles a small run's time.
"""

import base64
import struct

_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_TYPE, _FIELD_CHILDREN = 2, 1, 2, 5  # slots in their tables
_DURATION = 18


def has_durations(encoded: bytes) -> bool:
    try:
        message = base64.b64decode(encoded).removeprefix(b"\xff\xff\xff\xff")[4:]
        schema = _follow(message, _slot(message, _follow(message, 0), _MESSAGE_HEADER))
        return _any_duration(message, schema, _SCHEMA_FIELDS)
    except (ValueError, IndexError, RecursionError, struct.error):
        return True  # let Arrow make of it what it can


def _number(data: bytes, format: str, at: int) -> int:
    return int(struct.unpack_from(format, data, at)[0])


def _follow(data: bytes, at: int) -> int:
    return at + _number(data, "<I", at)


def _slot(data: bytes, table: int, slot: int) -> int:
    """Where a table's field is, or 0 if it is absent."""
    layout, entry = table - _number(data, "<i", table), 4 + 2 * slot
    offset = _number(data, "<H", layout + entry) if entry < _number(data, "<H", layout) else 0
    return offset and table + offset


def _any_duration(data: bytes, parent: int, slot: int) -> bool:
    if not (pointer := _slot(data, parent, slot)):
        return False
    vector = _follow(data, pointer)
    fields = (_follow(data, vector + 4 + 4 * n) for n in range(_number(data, "<I", vector)))
    return any(
        data[_slot(data, field, _FIELD_TYPE)] == _DURATION or _any_duration(data, field, _FIELD_CHILDREN)
        for field in fields
    )
