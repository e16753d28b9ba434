"""Reading a large sheet in blocks, on all cores, and never holding it whole.

Only plain numbers, dates, booleans and texts are read here. calamine says which styles make a date, and reads every
other cell, such as a formula or a text with an escape.
"""

import datetime as dt
import re
from collections.abc import Iterator
from enum import IntEnum, auto
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.sources.workbook import misread, values
from tieout.sources.workbook.excerpts import Excerpt, Excerpts
from tieout.sources.workbook.markup import Irregular, Markup, Places, runs
from tieout.sources.workbook.values import Arrays, Grid

LARGE_BYTES = 2 << 20  # of XML
MOST_ODD_SHARE = 0.1  # with more cells for calamine, it had better read the whole sheet
_MOST_GRID_CELLS = 8_000_000
_FORM = re.compile(rb'(?: s="\d+")?(?: t="(\w+)")?(?: s="\d+")? ?(/?)>')
_PLAIN_TEXT = r"[^\x00-\x20<&](?:[^\x00-\x1f<&]*[^\x00-\x20<&])?"
_DAY_MS, _TRIAL_NUMBER = 86_400_000, 45000.25
_PLAIN_DAYS = 100, 2_900_000  # clear of the leap day that 1900 did not have, and of the year 10000
_TIMESTAMP = pa.timestamp("us")
_LETTERS = {pa.string(): "s", pa.bool_(): "l", pa.date32(): "d", _TIMESTAMP: "t"}


class _Kind(IntEnum):
    ODD = 0
    EMPTY = auto()
    NUMBER = auto()
    DATE = auto()
    SHARED = auto()
    INLINE = auto()
    BOOLEAN = auto()


_KINDS = {b"s": _Kind.SHARED, b"inlineStr": _Kind.INLINE, b"b": _Kind.BOOLEAN}


class Blocks:
    """Raises Irregular, also while its grids are being taken."""

    def __init__(self, book: ZipFile, sheet: str, engine: Engine) -> None:
        self._engine, self._excerpts = engine, Excerpts(book, sheet)
        self._runs = runs(book, misread.part_of(book, sheet), b"sheetData", b"row")
        self._kinds: dict[bytes, _Kind] = {}
        self._day_zero = 0  # in days since 1970
        shared = runs(book, misread.SHARED_TEXTS, b"sst", b"si") if misread.SHARED_TEXTS in book.namelist() else ()
        self._shared = pa.concat_arrays([pa.array([], pa.string()), *in_parallel(self._texts, shared, engine)])
        self._span = range(0)  # the columns, which the first block settles
        self.gaps = self._excerpts.gaps

    def grids(self) -> Iterator[Grid]:
        if not (first := self._grid(next(self._runs, b"</row>"))):
            raise Irregular
        yield first
        bottom = first.top + first.height
        for grid in filter(None, in_parallel(self._grid, self._runs, self._engine)):
            if grid.top < bottom:
                raise Irregular
            bottom = grid.top + grid.height
            yield grid

    def _texts(self, xml: bytes) -> pa.Array:
        elements = pc.split_pattern(pa.array([xml], pa.binary()), "</si>").values[:-1]
        bare = pc.replace_substring(elements, '<t xml:space="preserve">', "<t>") if b"xml:space" in xml else elements
        texts = pc.binary_slice(bare, len("<si><t>"), -len("</t>"))
        is_plain = pc.and_(pc.and_(pc.starts_with(bare, "<si><t>"), pc.ends_with(bare, "</t>")), _is_plain(texts))
        texts = pc.if_else(is_plain, texts, None).cast(pa.string())
        if odd := elements.filter(pc.invert(is_plain)).to_pylist():
            read = values.plain(self._excerpts.of_texts([each + b"</si>" for each in odd]))
            texts = pc.replace_with_mask(texts, pc.invert(is_plain), pa.array(read, pa.string()))
        return texts

    def _kinds_of(self, forms: list[bytes]) -> NDArray[np.uint8]:
        numeric = []
        for form in set(forms) - set(self._kinds):
            if not (parts := _FORM.fullmatch(form)):
                self._kinds[form] = _Kind.ODD
            elif parts[2] or parts[1] not in (None, b"n"):
                self._kinds[form] = _Kind.EMPTY if parts[2] else _KINDS.get(parts[1], _Kind.ODD)
            else:
                numeric.append(form)
        for form, read in zip(numeric, self._excerpts.of_forms(numeric, _TRIAL_NUMBER) if numeric else (), strict=True):
            if type(read) is dt.datetime:
                self._day_zero = (read - dt.datetime(1970, 1, 1)).days - int(_TRIAL_NUMBER)
            self._kinds[form] = {float: _Kind.NUMBER, dt.datetime: _Kind.DATE}.get(type(read), _Kind.ODD)
        return np.array([self._kinds[form] for form in forms], np.uint8)

    def _grid(self, xml: bytes) -> Grid | None:
        markup = Markup(xml)
        kinds = self._kinds_of(markup.forms)[markup.form_numbers]
        found = [each for each in self._plain(markup, kinds) if len(each[0])]
        is_odd = np.ones(len(kinds), bool)
        for cells in (markup.having(np.flatnonzero(kinds == _Kind.EMPTY)), *(cells for cells, _ in found)):
            is_odd[cells] = False
        filled = np.concatenate([odd := np.flatnonzero(is_odd), *(cells for cells, _ in found)])
        if not len(filled):
            return None
        area = (np.ptp(markup.rows[filled]) + 1) * max(np.ptp(markup.columns[filled]) + 1, len(self._span))
        if area > _MOST_GRID_CELLS or (not self._span and len(odd) > MOST_ODD_SHARE * len(filled)):
            raise Irregular
        asked = self._excerpts.of_cells(markup.whole(odd)) if len(odd) else {}
        return self._laid_out([(markup.rows[at], markup.columns[at], array) for at, array in found], asked)

    def _plain(self, markup: Markup, kinds: NDArray[np.uint8]) -> Iterator[tuple[Places, pa.Array]]:
        """Cells and their values, for each type."""

        def of_kind(kind: _Kind) -> tuple[Places, pa.Array]:
            cells = markup.having(np.flatnonzero(kinds == kind), b"<v>", b"</v></c>", b"")
            texts = markup.texts(cells, 1)
            return _only(pc.greater(pc.binary_length(texts), 0), cells, texts)

        cells, texts = of_kind(_Kind.NUMBER)
        yield _only(pc.is_finite(numbers := texts.cast(pa.float64())), cells, numbers)
        cells, texts = of_kind(_Kind.SHARED)
        cells, texts = _only(pc.ascii_is_decimal(texts.view(pa.large_string())), cells, texts)
        yield cells, self._shared.take(texts.cast(pa.uint32()))
        cells, texts = of_kind(_Kind.BOOLEAN)
        yield _only(pc.is_in(texts, pa.array([b"0", b"1"], texts.type)), cells, pc.equal(texts, b"1"))
        cells, texts = of_kind(_Kind.DATE)
        yield from self._dates(cells, texts.cast(pa.float64()).to_numpy())
        cells = markup.having(np.flatnonzero(kinds == _Kind.INLINE), b"<is><t>", b"", b"</t></is", b"</is></c", b"</c>")
        yield _only(_is_plain(texts := markup.texts(cells, 2)), cells, texts.cast(pa.string()))

    def _dates(self, cells: Places, days: NDArray[np.float64]) -> Iterator[tuple[Places, pa.Array]]:
        usual = (days >= _PLAIN_DAYS[0]) & (days < _PLAIN_DAYS[1])
        cells, days = cells[usual], days[usual]
        whole, millis = days == np.floor(days), np.rint(days * _DAY_MS)
        yield cells[whole], pa.array(days[whole].astype(np.int32) + self._day_zero, pa.date32())
        clear = ~whole & (np.abs(days * _DAY_MS - millis) < 0.4)  # a near tie is calamine's to round
        yield cells[clear], pa.array((millis[clear].astype(np.int64) + self._day_zero * _DAY_MS) * 1000, _TIMESTAMP)

    def _laid_out(self, found: list[tuple[Places, Places, pa.Array]], asked: Excerpt) -> Grid | None:
        rows = [end for at, _, _ in found for end in (int(at[0]), int(at[-1]))]
        rows += [end for top, cells in asked.values() for end in (top, top + len(cells) - 1)]
        places = [*asked, *(int(end) for _, at, _ in found for end in (at.min(), at.max()))]
        if not rows:
            return None
        self._span = span = self._span or range(min(places), max(places) + 1)
        if min(places) not in span or max(places) not in span:
            raise Irregular
        top, height = min(rows), max(rows) - min(rows) + 1
        columns: list[Arrays] = [{} for _ in span]
        for place, (first, cells) in asked.items():
            padded = [*[None] * (first - top), *cells, *[None] * (top + height - first - len(cells))]
            columns[place - span.start] = values.arrays(padded) if cells.count(None) < len(cells) else {}
        for at_rows, at_columns, array in found:
            indices = np.full((len(span), height), -1, np.int32)
            indices[at_columns - span.start, at_rows - top] = np.arange(len(array))
            for place in np.flatnonzero(indices.max(axis=1) >= 0).tolist():
                _add(array.take(pa.array(indices[place], mask=indices[place] < 0)), columns[place])
        return Grid(top, height, columns)


def _is_plain(texts: pa.Array) -> pa.Array:
    """Whether each reads as it stands: it has no escape, no line break and no outer space."""
    return pc.and_not(pc.match_substring_regex(texts, rf"\A{_PLAIN_TEXT}\z"), pc.match_substring(texts, "_x"))


def _only(wanted: pa.Array, cells: Places, found: pa.Array) -> tuple[Places, pa.Array]:
    if not wanted.false_count:
        return cells, found
    return cells[pc.indices_nonzero(wanted).to_numpy()], found.filter(wanted)


def _add(cells: pa.Array, column: Arrays) -> None:
    for letter, array in (
        values.of_numbers(cells) if cells.type == pa.float64() else {_LETTERS[cells.type]: cells}
    ).items():
        if array.null_count < len(array):
            column[letter] = pc.coalesce(column[letter], array) if letter in column else array
