"""From the cells that calamine gives to an array for each type."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from tieout.sources.cells import split

Arrays = dict[str, pa.Array]  # of one column, as `cells.split` gives them
_MOST_WHOLE = 2**53


class Grid(NamedTuple):
    """Successive rows of a sheet."""

    top: int  # the first row of a sheet is 0
    height: int
    columns: list[Arrays]

    def first_rows(self, count: int) -> list[list[Any]]:
        rows: list[list[Any]] = [[None] * len(self.columns) for _ in range(count)]
        for place, column in enumerate(self.columns):
            for array in column.values():
                for row, cell in zip(rows, array[:count].to_pylist(), strict=True):
                    row[place] = row[place] if cell is None else cell
        return rows

    def without(self, count: int) -> "Grid":
        """Its first rows."""
        columns = [{letter: array[count:] for letter, array in column.items()} for column in self.columns]
        left = [{letter: each for letter, each in column.items() if each.null_count < len(each)} for column in columns]
        return Grid(self.top + count, self.height - count, left)


def arrays(cells: Sequence[Any]) -> Arrays:
    """As `split` would give their plain values, but the usual columns without a look at each cell."""
    types = set(map(type, cells)) - {type(None)}
    if types == {float}:
        return of_numbers(pa.array(cells, pa.float64(), from_pandas=False))
    is_plain = not (types & {float, CellError} or (str in types and "" in cells))
    return split(cells, types) if is_plain else split(plain(cells))


def of_numbers(numbers: pa.Array) -> Arrays:
    whole = pc.and_(pc.equal(pc.trunc(numbers), numbers), pc.less_equal(pc.abs(numbers), float(_MOST_WHOLE)))
    found = {"i": pc.if_else(whole, numbers, None).cast(pa.int64()), "f": pc.if_else(whole, None, numbers)}
    return {letter: each for letter, each in found.items() if each.null_count < len(each)}


def plain(cells: Sequence[Any]) -> list[Any]:
    """A workbook holds every number as a double. An error, such as #DIV/0!, is its text."""
    return [
        (int(cell) if cell.is_integer() and abs(cell) <= _MOST_WHOLE else cell)
        if type(cell) is float
        else (cell.value if type(cell) is CellError else None if cell == "" else cell)
        for cell in cells
    ]
