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
_MOST_SPACES = 200
_BYTES = pa.binary()

Flags = NDArray[np.bool_]
Numbers = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Records:
    """Whole records, from the closing brace of the record before them to that of the last."""

    data: bytes
    starts: Numbers  # of each record
    ends: Numbers  # behind each record


@dataclass(frozen=True)
class Block(Records):
    quotes: Flags  # for each byte: whether it opens or closes a string
    quoted: Flags  # whether it is in a string, or opens one
    braces: Flags  # whether it is one of {}[]


@dataclass(frozen=True)
class Outlined:
    """The block is cut before the braces of the records, and before the commas between their fields."""

    outlines: list[bytes]  # the different ones. One that starts with } is between records.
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
    braces = folded == ord("{")
    braces |= folded == ord("}")
    places = np.flatnonzero(np.greater(braces, quoted, out=braces))
    opens = folded.take(places) == ord("{")
    depths = np.cumsum(2 * opens - 1)  # 0 in a record
    ends = places[(depths == -1) > opens][1:] + 1
    if not len(ends):
        return None
    size, starts = ends[-1], places[(depths == 0) & opens][: len(ends)]
    return Block(data[:size], starts, ends, quotes[:size], quoted[:size], braces[:size])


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
        between(block.data, np.array([0, len(codes)]), pa.string()).validate(full=True)
    if ((codes < ord(" ")) & block.quoted).any():
        raise ValueError("a string holds a control character")
    places, marks = _marks(block, codes)
    # A scalar is all that stands between two marks, unless the second is a colon.
    before = np.flatnonzero(marks[1:] != ord(":"))
    colons = len(marks) - 1 - len(before)
    starts, first_codes = _past_spaces(codes, places.take(before) + 1, 1)
    markers = _MARKER_BY_START.take(first_codes)
    scalars = np.flatnonzero(markers > 0)
    before, starts, markers = before.take(scalars), starts.take(scalars), markers.take(scalars)
    lasts, strings = _past_spaces(codes, places.take(before + 1) - 1, -1)[0], markers == STRING
    if np.count_nonzero(block.quotes) != 2 * (colons + np.count_nonzero(strings)):
        raise ValueError("a string touches another")
    if (strings > block.quotes.take(lasts)).any():
        raise ValueError("something follows a string")

    marked = codes.copy()
    marked[starts] = markers
    kept = spans(marked, starts + 1, lasts + 1)
    _, offsets, data = kept.take(np.arange(0, len(kept), 2, dtype=np.int32)).buffers()
    cuts, counts = _cuts(marks), np.zeros(len(marks), np.int32)
    counts[1:][before] = 1
    firsts = np.cumsum(counts, dtype=np.int32).take(cuts)
    dropped = np.frombuffer(kept.buffers()[1], np.int32)[::2].take(firsts) - np.frombuffer(offsets, np.int32).take(
        firsts
    )
    pieces = between(data, places.take(cuts) - dropped).dictionary_encode()
    texts = spans(block.data, starts + strings, lasts + ~strings, pa.string())
    return Outlined(pieces.dictionary.to_pylist(), pieces.indices.to_numpy(), firsts[:-1], markers, texts)


def _marks(block: Block, codes: Numbers) -> tuple[Numbers, Numbers]:
    """Where each of {}[],: is, outside strings, and which it is. Brackets count as braces."""
    found = codes == ord(",")
    found |= codes == ord(":")
    np.greater(found, block.quoted, out=found)
    places = np.flatnonzero(np.logical_or(found, block.braces, out=found))
    return places.astype(np.int32), codes.take(places) | np.uint8(0x20)


def _cuts(marks: Numbers) -> Numbers:
    steps = (marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)
    depths = np.cumsum(steps, dtype=np.int32)
    return np.flatnonzero(((depths == -1) & (steps == -1)) | ((depths == 0) & (steps >= 0) & (marks != ord(":"))))


def _past_spaces(codes: Numbers, places: Numbers, step: int) -> tuple[Numbers, Numbers]:
    """Moves the places on to what is no space, and gives that too."""
    found = codes.take(places)
    spaces = np.flatnonzero(found <= ord(" "))
    for _ in range(_MOST_SPACES):
        if not len(spaces):
            return places, found
        places[spaces] = moved = places.take(spaces) + step
        found[spaces] = there = codes.take(moved)
        spaces = spaces[there <= ord(" ")]
    raise ValueError("so many spaces take longer than the exact reader does")


def spans(data: Any, starts: Numbers, ends: Numbers, type: pa.DataType = _BYTES) -> pa.Array:
    """Span n is item 2n + 1. The other items are what stands around them."""
    bounds = np.empty(2 * len(starts) + 2, np.int32)
    bounds[0], bounds[1:-1:2], bounds[2:-1:2], bounds[-1] = 0, starts, ends, len(data)
    return between(data, bounds, type)


def between(data: Any, bounds: Numbers, type: pa.DataType = _BYTES) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(type, len(bounds) - 1, buffers)
