"""Asking calamine about some cells, in a copy of their workbook that holds nothing else."""

import io
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineWorkbook

from tieout.sources.workbook import misread
from tieout.sources.workbook.markup import Irregular

_KEPT = re.compile(r"(?i)\[Content_Types\]\.xml|_rels/\.rels|xl/(?:_rels/)?(?:workbook|styles)\.xml(?:\.rels)?")
# Markup within a cell or a text that could be read as another one, or could hide the next.
_STRAY = re.compile(rb"<[!?]|</?(?:\w+:)?(?:c|row|si|sst|sheetData)\b")
Excerpt = dict[int, tuple[int, Sequence[Any]]]  # for each column of a rectangle: its top row, and its values


class Excerpts:
    def __init__(self, book: ZipFile, sheet: str) -> None:
        self._sheet, self._part = sheet, misread.part_of(book, sheet)
        self._kept = {name: book.read(name) for name in book.namelist() if _KEPT.fullmatch(name)}
        self.gaps: set[str] = set()  # what was misread in them
        for link in ElementTree.fromstring(self._kept["xl/_rels/workbook.xml.rels"]):
            kind = link.attrib["Type"].rpartition("/")[2]
            if kind in ("styles", "sharedStrings") and link.attrib["Target"].removeprefix("/xl/") != f"{kind}.xml":
                raise Irregular

    def of_cells(self, cells: Sequence[bytes]) -> Excerpt:
        return self._read(_joined(cells, b"<c ", b"</c>"), b"")

    def of_forms(self, forms: Sequence[bytes], number: float) -> Sequence[Any]:
        """What a number is in a cell of each form."""
        return self._column([b"%b<v>%r</v>" % (form, number) for form in forms], b"")

    def of_texts(self, texts: Sequence[bytes]) -> Sequence[Any]:
        """Of shared strings."""
        joined = _joined(texts, b"<si>", b"</si>")
        return self._column([b' t="s"><v>%d</v>' % number for number in range(len(texts))], joined)

    def _column(self, cells: Sequence[bytes], texts: bytes) -> Sequence[Any]:
        """Between two numbers, so that none is cut off for being empty."""
        framed = enumerate([b"><v>1</v>", *cells, b"><v>1</v>"], 1)
        return self._read(b"".join(b'<c r="A%d"%b</c>' % each for each in framed), texts)[0][1][1:-1]

    def _read(self, cells: bytes, texts: bytes) -> Excerpt:
        rows = b"<worksheet><sheetData><row>%b</row></sheetData></worksheet>" % cells
        with ZipFile(file := io.BytesIO(), "w") as copy:
            for name, xml in (self._kept | {self._part: rows, misread.SHARED_TEXTS: b"<sst>%b</sst>" % texts}).items():
                copy.writestr(name, xml)
        file.seek(0)
        sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_name(self._sheet, load_merged_cells=False)
        with ZipFile(file) as copy:
            clocks = misread.columns_with_times(sheet) if b">-" in cells else ()
            self.gaps.update(misread.find(copy, self._sheet, clocks))
        top, left = sheet.start or (0, 0)
        columns = zip(*sheet.to_python(preserve_errors=True, empty_as_none=True), strict=True)
        return {place: (top, column) for place, column in enumerate(columns, left)}


def _joined(elements: Sequence[bytes], start: bytes, end: bytes) -> bytes:
    joined, whole = b"".join(elements), all(each.startswith(start) and each.endswith(end) for each in elements)
    if not whole or len(_STRAY.findall(joined)) != 2 * len(elements):
        raise Irregular
    ElementTree.fromstring(b"<all>%b</all>" % joined)  # calamine would read on past one that does not end
    return joined
