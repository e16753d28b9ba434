"""Whether a sheet fits in memory. Its reader holds it whole, and ends the process where it does not."""

import re
from zipfile import ZipFile

from tieout.model.errors import TieoutError
from tieout.sources.workbook.cell_faults import part_of, place, runs_of_rows

_MOST_CELLS = 100_000_000  # the reader's own limit
_BYTES_PER_CELL = 32  # of the rectangle around the filled ones
_MORE_IF_FILLED = 40
_LEAST_XML_PER_CELL = 20
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_PLAIN_VALUE = re.compile(rb'<c r="[^>/]*>(?:<v>|<is><t>)\w')
_FILLED = re.compile(rb' r="([A-Z]+)(\d+)"(?:[^>]*[^/>])?>')


def is_a_concern(megabytes: int) -> bool:
    return megabytes * 1_000_000 < _MOST_CELLS * (_BYTES_PER_CELL + _MORE_IF_FILLED)


def surely_filled(book: ZipFile, sheet: str) -> bool:
    with book.open(part_of(book, sheet)) as xml:
        return bool(_PLAIN_VALUE.search(xml.read(1 << 14)))


def surely_fits(book: ZipFile, sheet: str, megabytes: int) -> bool:
    part = book.getinfo(part_of(book, sheet))
    with book.open(part) as xml:
        stated = _DIMENSION.search(xml.read(1 << 12))
    # What a sheet states includes cells that only have a format, so it can just spare the count.
    most = max(part.file_size // _LEAST_XML_PER_CELL, (place(stated[1]) + 1) * int(stated[2]) if stated else 0)
    return most * (_BYTES_PER_CELL + _MORE_IF_FILLED) <= megabytes * 1_000_000


def check(book: ZipFile, sheet: str, label: str, megabytes: int) -> None:
    if surely_fits(book, sheet, megabytes):
        return
    room = megabytes * 1_000_000
    filled = width = height = 0
    for rows in runs_of_rows(book, sheet):
        if cells := _FILLED.findall(rows):
            filled, height = filled + len(cells), int(cells[-1][1])
            width = max(width, *(place(letters) + 1 for letters in {letters for letters, _ in cells}))
        if width * height <= _MOST_CELLS and width * height * _BYTES_PER_CELL + filled * _MORE_IF_FILLED > room:
            size = f"{height:,} rows or more of {width:,} columns"
            raise TieoutError(f"out of memory: sheet '{sheet}' of {label} spans {size}; save it as CSV")
