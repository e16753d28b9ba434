"""Blocks of JSON records, taken apart into their scalars and what stands between those.

A field's *outline* is its text with each string, number and boolean cut down to a marker, as in `,"tags":[§,§]`.
A million records have few different outlines, so the exact parser can judge them all.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

STRING, NUMBER, BOOLEAN = MARKERS = b"\xfd\xfe\xff"  # UTF-8 has no such bytes
_MARKER_BY_START = np.zeros(256, np.uint8)
for _starts, _marker in {b'"': STRING, b"-0123456789": NUMBER, b"tf": BOOLEAN}.items():
    _MARKER_BY_START[list(_starts)] = _marker

Flags = NDArray[np.bool_]
Numbers = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Block:
    """Whole records, from the closing brace of the record before them to that of the last."""

    data: bytes
    quotes: Flags  # for each byte: whether it opens or closes a string
    quoted: Flags  # whether it is in a string, or opens one
    marks: Flags  # whether it is one of {}[], and in no string
    cuts: Numbers  # the braces of the records, and the commas between their fields


@dataclass(frozen=True)
class Outlined:
    outlines: list[bytes]  # the different ones. Each starts at a cut, so one that starts with } is between records.
    pieces: Numbers  # for each cut but the last, its place among the outlines
    firsts: Numbers  # and the number of its first scalar
    markers: Numbers  # of each scalar
    texts: pa.Array  # scalar n, without its quotes, is text 2n + 1


def whole_records(data: bytes) -> Block | None:
    """Those that end within the data, which starts with a closing brace."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    codes = np.frombuffer(unescaped, np.uint8)
    quotes = codes == ord('"')
    quoted = _odd_so_far(quotes)
    folded = codes | np.uint8(0x20)  # makes braces of brackets
    marks = ((folded == ord("{")) | (folded == ord("}")) | (codes == ord(","))) > quoted
    places = np.flatnonzero(marks)
    found = folded[places]
    steps = (found == ord("{")).view(np.int8) - (found == ord("}")).view(np.int8)
    depths = np.cumsum(steps, dtype=np.int32)  # 0 in a record
    ends = (depths == -1) & (steps == -1)
    last = int(places[np.flatnonzero(ends)[-1]])
    cuts = places[(ends | ((depths == 0) & (steps >= 0))) & (places <= last)]
    size = last + 1
    return Block(data[:size], quotes[:size], quoted[:size], marks[:size], cuts) if last else None


def _odd_so_far(flags: Flags) -> Flags:
    """A running XOR, of 64 flags at a time."""
    bits = np.packbits(flags, bitorder="little")
    words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << np.uint64(shift)
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> np.uint64(63))
    return np.unpackbits(words.view(np.uint8), count=len(flags), bitorder="little").view(np.bool_)


def outlined(block: Block) -> Outlined:
    """Raises ValueError where a string is not well formed. What is no scalar stays in the outline."""
    codes = np.frombuffer(block.data, np.uint8)
    if not block.data.isascii():
        _between(block.data, np.array([0, len(codes)]), pa.string()).validate(full=True)
    in_token = (((codes > ord(" ")) & (codes != ord(":"))) > block.marks) | block.quoted
    edges = np.flatnonzero(in_token[1:] != in_token[:-1]).astype(np.int32) + 1
    starts, ends = edges[::2], edges[1::2]
    markers, following = _MARKER_BY_START.take(codes.take(starts)), codes.take(ends)
    closed = np.count_nonzero((markers == STRING) & block.quotes.take(ends - 1))
    if np.count_nonzero(block.quotes) != 2 * closed or ((codes < ord(" ")) & block.quoted).any():
        raise ValueError("a string touches another token, or holds a control character")
    spaced = np.flatnonzero(following == ord(" "))
    following[spaced] = codes[ends[spaced] + 1]
    scalars = np.flatnonzero((markers > 0) & (following != ord(":")))
    starts, ends, markers = starts.take(scalars), ends.take(scalars), markers.take(scalars)
    strings = markers == STRING

    marked = codes.copy()
    marked[starts] = markers
    kept = _between(marked, _bounds(starts + 1, ends, len(codes)), pa.binary())
    kept = kept.take(np.arange(0, len(kept), 2, dtype=np.int32))
    firsts = np.searchsorted(starts, block.cuts.astype(np.int32))
    dropped = np.concatenate([[0], np.cumsum(ends - starts - 1)])
    pieces = _between(kept.buffers()[2], block.cuts - dropped.take(firsts), pa.binary()).dictionary_encode()
    texts = _between(block.data, _bounds(starts + strings, ends - strings, len(codes)), pa.string())
    return Outlined(pieces.dictionary.to_pylist(), pieces.indices.to_numpy(), firsts[:-1], markers, texts)


def _bounds(starts: Numbers, ends: Numbers, size: int) -> Numbers:
    bounds = np.empty(2 * len(starts) + 2, np.int32)
    bounds[0], bounds[1:-1:2], bounds[2:-1:2], bounds[-1] = 0, starts, ends, size
    return bounds


def _between(data: Any, bounds: Numbers, type: pa.DataType) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(type, len(bounds) - 1, buffers)
