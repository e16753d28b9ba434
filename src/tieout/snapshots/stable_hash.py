"""The row hash of snapshots, which is the same on every machine. It is worked out with NumPy, a batch at a time.

A row is a series of 32-bit numbers. Each is multiplied by a 64-bit key of its own, and the products are added
modulo 2^64. Two different series give one sum for at most one in 2^32 choices of keys (multilinear hashing;
Dietzfelbinger, 1996), so it is done twice. The keys come from SHAKE-128.
"""

import hashlib
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Words = NDArray[np.uint64]
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_STRIP_BYTES = 2 << 20
_NAN = 0x7FF8 << 48
_NULL, _NUMBERS, _LENGTH, _TEXT = 0, 1, 3, 4  # the positions of a cell's words


class RowHasher:
    """Hashes a batch of rows: `add` each column, then take `hashes`.

    It keeps two sums for each row. A word that is 0 adds nothing, so whatever a cell lacks can be left out.
    """

    def __init__(self, rows: int) -> None:
        self._sums = np.zeros((2, rows), np.uint64)

    def add(self, column: int, arrays: list[pa.Array]) -> None:
        """Add the cells of column number `column` to the rows' hashes.

        `arrays` has the cells' parts: up to two arrays of 64-bit numbers, and at most one of texts.
        """
        for position, array in enumerate(arrays):
            if array.type in (pa.int64(), pa.float64()):
                self._add_numbers(column, position, array)
            elif array.null_count < len(array):
                self._add_texts(column, array)

    def _add_numbers(self, column: int, position: int, array: pa.Array) -> None:
        """Add a column's first or second array of numbers. All NaNs hash alike, and so do 0.0 and -0.0."""
        words = np.frombuffer(array.buffers()[1], np.uint64, len(array), 8 * array.offset)
        if array.null_count:
            present = valid(array).astype(np.uint64)
            words = words * present
            if not position:
                self._sums += _products(column, _NULL, (1 - present)[None], small=True)
        if array.type == pa.float64():
            floats = words.view(np.float64)
            words = np.where(np.isnan(floats), np.uint64(_NAN), words * (floats != 0))
        self._sums += _products(column, _NUMBERS + position, words[None], small=not words.max() >> 32)

    def _add_texts(self, column: int, array: pa.Array) -> None:
        """Add a column's texts: the length of each, and its bytes as 64-bit words."""
        offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset).astype(np.int64)
        starts, left = offsets[:-1], np.diff(offsets) * (valid(array) if array.null_count else 1)
        self._sums += _products(column, _LENGTH, left.view(np.uint64)[None], small=True)
        if not (longest := int(left.max())):
            return
        data = b"".join([memoryview(array.buffers()[2])[: offsets[-1]], bytes(longest + 8)])
        rows, position = None, _TEXT
        while len(left):  # in strips, so that one long text does not widen all the others
            width = -(-int(min(left.max(), 2 * left.mean() + 8, 8 + _STRIP_BYTES // len(left))) // 8)
            windows = np.ndarray(len(data) - 8 * width + 1, f"V{8 * width}", data, strides=(1,))
            words = np.ascontiguousarray(windows[starts].view("<u8").reshape(-1, width).T, np.uint64)
            full = min(width, int(left.min(where=left > 0, initial=longest)) // 8)
            words[full:] &= _MASKS.take(np.subtract(left, 8 * np.arange(full, width)[:, None]), mode="clip")
            products = _products(column, position, words)
            if full and not left.all():
                products *= left > 0
            self._sums[:, slice(None) if rows is None else rows] += products
            longer = np.flatnonzero(left > 8 * width)
            rows = longer if rows is None else rows[longer]
            starts, left, position = starts[longer] + 8 * width, left[longer] - 8 * width, position + width

    def hashes(self) -> Words:
        """Each row's hash: its two sums mixed into one number, from which neither can be read back."""
        return _mixed(_mixed(self._sums[0]) ^ self._sums[1])


def valid(array: pa.Array) -> NDArray[np.uint8]:
    """For each cell of an Arrow array that has NULLs: 1 if it holds a value, and 0 if it is NULL."""
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)]


def _products(column: int, position: int, words: Words, *, small: bool = False) -> Words:
    """What some words of a column add to each row's two sums.

    `words` has a line for each position in the cell, from the given one on. With `small`, they all fit in 32 bits.
    """
    keys = _keys(column, 1 << (position + len(words)).bit_length())[position : position + len(words)]
    sums: Words = np.einsum("wk,wn->kn", keys[:, :2], words)
    if not small:  # a word's key serves its lower half, and this makes that of its upper half a free one
        sums += np.einsum("wk,wn->kn", keys[:, 2:], words >> np.uint64(32))
    return sums


@lru_cache(4096)
def _keys(column: int, positions: int) -> Words:
    """The hash's multipliers for the first `positions` words of a cell in this column: four for each word."""
    stream = hashlib.shake_128(f"tieout snapshot 1, column {column}".encode()).digest(32 * positions)
    return np.frombuffer(stream, "<u8").reshape(positions, 4).astype(np.uint64)


def _mixed(words: Words) -> Words:
    """Scramble the bits of each word, by the last step of SplitMix64."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
