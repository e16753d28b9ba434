"""Finding the cells in a sheet's XML, many at a time, where it is written as spreadsheet programs write it."""

import re
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

BLOCK_BYTES = 4 << 20
Places = NDArray[np.intp]
_DECLARATION = rb"""(?:\xef\xbb\xbf)?(?:<\?xml version=.1\.0.(?: encoding=.(?i:utf-8).)?(?: standalone=.\w+.)? ?\?>)?"""
_PADDING = b"<row".ljust(32)  # ends the last cell, and lets any be looked beyond
_ROW_TAG = r'\A(?:</row>|<row(?: [\w:]+="[\w:. ]*")* ?/?>)\s*\z'
_COLUMNS = 1 << 15  # more than three letters can name


class Irregular(Exception):
    """The sheet is left to calamine, which either makes sense of it or says what is wrong."""


def runs(book: ZipFile, part: str, parent: bytes, child: bytes) -> Iterator[bytes]:
    """What an element holds, in runs of whole children."""
    with book.open(part) as xml:
        unread = xml.read(max(BLOCK_BYTES, 1 << 10))
        opening = rb"%b\s*(?:<(?![!?]|[\w:]*%b)[^<]*)*<%b(?: [^<>]*[^</>])?>" % (_DECLARATION, parent, parent)
        if not (start := re.match(opening, unread)):
            raise Irregular
        unread, end = unread[start.end() :], b"</%b>" % child
        while True:
            if (cut := unread.rfind(end)) >= 0:
                yield unread[: cut + len(end)]
                unread = unread[cut + len(end) :]
            if not (block := xml.read(BLOCK_BYTES)):
                break
            unread += block
    if not re.match(rb"(?:<row [^<>]*/>|\s)*</%b>" % parent, unread):
        raise Irregular


class Markup:
    """A run of rows. Each of the arrays has an entry for each cell, in the order of their places on the sheet."""

    def __init__(self, rows: bytes) -> None:
        self._xml = rows + _PADDING
        self._codes = np.frombuffer(self._xml, np.uint8)
        self._tags = np.flatnonzero(self._codes == ord("<"))
        names = self._words("<u4")[self._tags]
        is_cell = names == _word(b"<c r")
        bounds = np.flatnonzero(is_cell | (names == _word(b"<row")) | (names == _word(b"</ro")))
        cells, counts = is_cell[bounds[:-1]], np.diff(bounds)
        others = np.flatnonzero(~cells)
        rows_alone = self._slices(self._tags[bounds[others]], self._tags[bounds[others + 1]])
        if bounds[0] or pc.match_substring_regex(rows_alone, _ROW_TAG).false_count:
            raise Irregular
        self._first, self._counts = bounds[:-1][cells], counts[cells]  # of a cell's tags
        self.rows, self.columns, after = self._references(self._tags[self._first])
        if (np.diff(self.rows * _COLUMNS + self.columns) <= 0).any():
            raise Irregular
        # What stands between a cell's reference and its next tag, such as ` s="2" t="n">`.
        forms = self._slices(after, self._tags[self._first + 1]).dictionary_encode()
        self.forms: list[bytes] = forms.dictionary.to_pylist()
        self.form_numbers: Places = forms.indices.to_numpy()

    def _words(self, type: str) -> NDArray[Any]:
        """One that starts at each byte."""
        return np.ndarray(len(self._xml) - np.dtype(type).itemsize + 1, type, self._xml, strides=(1,))

    def _references(self, starts: Places) -> tuple[Places, Places, Places]:
        """The row and column of each cell, and where its reference ends."""
        at, columns = starts + len('<c r="'), np.zeros(len(starts), np.intp)
        for _ in range(3):
            letters = self._codes[at] - np.uint8(ord("A"))
            if not (more := letters < 26).any():
                break
            columns = np.where(more, 26 * columns + letters + 1, columns)
            at += more
        # Every digit has this bit, and the quote behind them has not. Only a row's first cell is then parsed.
        words = self._words("<u8")[at]
        others = ~words & np.uint64(0x1010101010101010)
        masks = ((others & -others) << np.uint64(4)) - np.uint64(1)
        words &= masks
        is_new = np.diff(words, prepend=~words[:1]) != 0
        numbers = words[is_new].astype("<u8").tobytes().replace(b"\0", b"")
        opened = self._words("<u2")[starts + 4] == _word(b'="')
        if not (opened.all() and columns.all() and re.fullmatch(rb'(?:[1-9][0-9]*+")*+', numbers)):
            raise Irregular
        rows = np.array(list(map(int, numbers.split(b'"')[:-1])), np.intp)
        if len(rows) != is_new.sum():
            raise Irregular
        return rows[np.cumsum(is_new) - 1] - 1, columns - 1, at + np.bitwise_count(masks) // 8

    def having(self, cells: Places, *starts: bytes) -> Places:
        """Those of the cells that have a further tag for each of these, of up to 8 bytes, and read so from there on."""
        found: Places = cells[self._counts[cells] == len(starts) + 1]
        for place, start in enumerate(starts, 1):
            if start:
                words = self._words("<u8")[self._tags[self._first[found] + place]]
                found = found[words & np.uint64(256 ** len(start) - 1) == _word(start)]
        return found

    def texts(self, cells: Places, place: int) -> pa.Array:
        """What follows one of the cells' tags, which has three bytes."""
        tags = self._first[cells] + place
        return self._slices(self._tags[tags] + 3, self._tags[tags + 1])

    def whole(self, cells: Places) -> list[bytes]:
        first = self._first[cells]
        found: list[bytes] = self._slices(self._tags[first], self._tags[first + self._counts[cells]]).to_pylist()
        return found

    def _slices(self, starts: Places, ends: Places) -> pa.Array:
        offsets = np.zeros(2 * len(starts) + 1, np.int64)
        offsets[1::2], offsets[2::2] = starts, ends
        if (ends < starts).any():
            raise Irregular
        every = pa.Array.from_buffers(
            pa.large_binary(), 2 * len(starts), [None, pa.py_buffer(offsets), pa.py_buffer(self._xml)]
        )
        return every.take(np.arange(1, len(every), 2))


def _word(text: bytes) -> int:
    return int.from_bytes(text, "little")
