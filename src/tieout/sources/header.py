"""Telling a table's header from the title lines above it, in text files and workbooks alike."""

import re
from collections.abc import Sequence

from tieout.model.facts import Note
from tieout.model.wording import counted

_MOST_TITLE_LINES = 50
_NUMERAL = re.compile(r"\s*[-+.]?\d[-+\d.,:/ TZ]*")  # a number, a date or a time


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The first row that names several columns. The rows above it fill one cell at most."""
    first = first_filled(rows)
    for index, row in enumerate(rows[: (first or 0) + _MOST_TITLE_LINES]):
        if filled(row) > 1:
            return first if _continues(rows[first or 0], row) else index
        if index == first and len(row) == 2 and not row[0] and rows[index + 1 :] and filled(rows[index + 1]):
            return index  # one column beside a nameless index, as pandas writes it
    return None


def _continues(first: Sequence[str], row: Sequence[str]) -> bool:
    """Whether a row is data under the first one, which is then no title but a header with a single name."""
    place = next(place for place, cell in enumerate(first) if cell.strip())
    return place < len(row) and bool(_NUMERAL.fullmatch(row[place]))


def stands_out(names: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether a header shows itself to be one, by a word above a column of numbers or dates."""
    for place, name in enumerate(names):
        cells = [row[place] for row in body if place < len(row) and row[place].strip()]
        if cells and name.strip() and not _NUMERAL.fullmatch(name) and all(map(_NUMERAL.fullmatch, cells)):
            return True
    return False


def padded(names: Sequence[str]) -> dict[str, str]:
    return {name.strip(): name for name in names if name != name.strip()}


def may_be_a_row(names: Sequence[str]) -> bool:
    return any(map(_NUMERAL.fullmatch, names))


def first_filled(rows: Sequence[Sequence[str]]) -> int | None:
    return next((index for index, row in enumerate(rows) if filled(row)), None)


def notes(label: str, titles: int, nameless: int) -> list[Note]:
    above = counted(titles, "title line above the header is", "title lines above the header are")
    found = [Note(f"{label}: {above} not data")] if titles else []
    if nameless:
        hint = "if the header is further down, name its line with --header-row"
        unnamed = counted(nameless, "column has no name and goes by its", "columns have no name and go by their")
        found.append(Note(f"{label}: {unnamed} place; {hint}"))
    return found
