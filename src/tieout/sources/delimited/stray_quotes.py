"""Telling a cell that has line breaks from whole rows that two stray quotes have joined into one cell."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tieout.sources.delimited.layout import Layout

_NUMERAL = re.compile(r"\s*[-+(]?[$€£]?[.,]?\d[-+\d.,:/ TZ)%]*")


def swallows_rows(cells: Sequence[str], layout: Layout) -> bool:
    """Whether a row falls into whole rows if the quotes around one of its cells are taken for text."""
    return any(_holds_rows(cells, place, layout) for place, cell in enumerate(cells) if "\n" in cell or "\r" in cell)


def _holds_rows(cells: Sequence[str], place: int, layout: Layout) -> bool:
    width, delimiter, cell = len(layout.names), layout.delimiter, cells[place]
    is_prose = not layout.spaced and cell.count(delimiter) == cell.count(f"{delimiter} ")
    if width == 1 or is_prose:
        return False
    first, *inner, last = (line.split(delimiter) for line in re.split(r"[\r\n]+", cell))
    first, last = [*cells[:place], *first], [*last, *cells[place + 1 :]]
    whole = [row for row in inner if len(row) == width]
    if not len(first) == len(last) == width or 2 * len(whole) < len(inner):
        return False
    # The lines of an address can have the right number of commas, but not a number wherever their row has one.
    return bool(whole) or all(
        bool(_NUMERAL.fullmatch(one)) == bool(_NUMERAL.fullmatch(other))
        for column, (one, other) in enumerate(zip(first, last, strict=True))
        if one and other and column != place
    )


def any_in(rows: pa.Table, layout: Layout) -> bool:
    """Whether any of a block's rows does. Only cells with a line break and enough separators reach Python."""
    for column in rows.columns:
        if not pc.any(breaks := pc.match_substring(column, "\n")).as_py():
            continue
        separators = pc.count_substring(column, layout.delimiter)
        in_prose = pc.count_substring(column, f"{layout.delimiter} ")
        enough = pc.and_(pc.greater_equal(separators, len(layout.names) - 1), pc.greater(separators, in_prose))
        for row in rows.filter(pc.and_(breaks, enough)).to_pylist():
            if swallows_rows([cell or "" for cell in row.values()], layout):
                return True
    return False
