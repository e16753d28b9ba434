"""Reads a large SQLite table quickly, in ranges of its rowids, with few Python objects.

For each range, SQLite concatenates a column's integers or texts into one string, which Arrow splits again.
Reals, which SQLite would print rounded, and columns of several types are fetched as Python objects.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.engine.sql import commas, identifier
from tieout.sources import cells
from tieout.sources.cells import Cells

_SEPARATOR, _NULL = "\x1f", "\x1e"
# SQL tests for whether a cell is of a type, by the letter that `Cells` has for it: integer, string, or none yet.
# Numbers sort before all text, and bytes after it. To compare takes a fraction of the time of typeof().
_IS_OF_TYPE = {
    "": ["0"],
    "i": ["+{0} < '' collate binary"],  # a real then fails to be read as an integer
    "s": [
        "+{0} collate binary between ' ' and '\U0010ffff'",  # nearly all text, with one look at the cell
        f"typeof({{0}}) = 'text' and +{{0}} <> '{_NULL}' collate binary",
    ],
}
_ROW_BY_ROW = threading.Lock()  # two threads would hand the GIL to and fro for each row
Column = dict[str, pa.Array]  # a column's cells, by the letter of their type
T = TypeVar("T")


@dataclass(frozen=True)
class _Range:
    """A range of rowids: its place in the order, its SQL, and how many rows it has."""

    number: int
    rows: str  # what to put behind FROM
    count: int


@dataclass(frozen=True)
class _Joined:
    """One column of a range as a single string, and the letter of its cells' type."""

    letter: str
    text: bytes


def suits(database: sqlite3.Connection, table: str, names: Sequence[str], engine: Engine) -> bool:
    """Whether a table can be read in ranges, and is worth it: it has rowids, UTF-8 text, and more than a few rows."""
    first_rows = engine.tuning.sqlite_ranges_from_rows
    in_utf8 = f"select cast('a' as blob) = x'61', rowid from {table} limit 1 offset {first_rows:d}"
    try:
        return "rowid" not in map(str.casefold, names) and any(row[0] for row in database.execute(in_utf8))
    except sqlite3.OperationalError:
        return False


def read(databases: Sequence[sqlite3.Connection], table: str, names: Sequence[str], engine: Engine) -> Cells:
    """Read all rows of a table, in parallel. The first range shows which type each column's cells have.

    Each connection must have a cursor open, so that all of them see the table as it was at one moment.
    """
    found, columns = Cells(engine), list(map(identifier, names))
    idle: SimpleQueue[sqlite3.Connection] = SimpleQueue()
    for database in databases:
        idle.put(database)

    def on_idle_connection(function: Callable[..., T], *arguments: Any) -> T:
        """Call a function with an idle connection as its first argument, and give its result."""
        database = idle.get()
        try:
            return function(database, *arguments)
        finally:
            idle.put(database)

    def read_range(part: _Range) -> None:
        """Add a range's rows to `found`.

        A column whose cells so far had one type, integer or text, or were all NULL, is tried as one joined string; the
        rest are fetched as Python objects.
        """
        letters = {c: seen for place, c in enumerate(columns) if (seen := found.letters(place)) in _IS_OF_TYPE}
        arrays: dict[str, Column] = {}
        for column, joined in on_idle_connection(_joined, part, letters if part.number else {}).items():
            with suppress(ValueError):
                arrays[column] = _split(joined, part.count)
        others = [column for column in columns if column not in arrays]
        arrays |= zip(others, on_idle_connection(_fetch_objects, part, others), strict=True)
        found.add_split(part.count, map(arrays.__getitem__, columns), part.number)

    parts = _rowid_ranges(
        partial(on_idle_connection, _first_row),
        table,
        engine.tuning.sqlite_ranges_from_rows,
        cells.BATCH_CELLS // len(names) + 1,
    )
    for first in islice(parts, 1):
        read_range(first)
    list(in_parallel(read_range, parts, engine))
    return found


def _first_row(database: sqlite3.Connection, query: str) -> Any:
    """Run a query, and return its first row, or None if it has none."""
    return next(iter(database.execute(query).fetchall()), None)


def _rowid_ranges(row: Callable[[str], Any], table: str, first_size: int, size: int) -> Iterator[_Range]:
    """Divide a table into ranges of `size` rows, after a first one of `first_size`.

    `row` runs a query, and gives its first row or None.
    """
    number, rows, count = 0, f"{table} not indexed where 1", first_size
    while last := row(f"select rowid from {rows} order by rowid limit 1 offset {count - 1}"):
        yield _Range(number, f"{rows} and rowid <= {last[0]:d}", count)
        number, rows, count = number + 1, f"{table} not indexed where rowid > {last[0]:d}", size
    if count := row(f"select count(*) from {rows}")[0]:
        yield _Range(number, rows, count)


def _fetch_objects(database: sqlite3.Connection, part: _Range, columns: Sequence[str]) -> list[Column]:
    """Fetch some columns of a range as Python objects, which is slow but takes any type."""
    if not columns:
        return []
    with _ROW_BY_ROW:
        flat = list(chain.from_iterable(database.execute(f"select {commas(columns)} from {part.rows}")))
        return [cells.split(flat[place :: len(columns)]) for place in range(len(columns))]


def _joined(database: sqlite3.Connection, part: _Range, letters: dict[str, str]) -> dict[str, _Joined]:
    """Fetch some columns of a range, each concatenated into one string. Empty if that passes a limit of SQLite's.

    `letters` has the type that each column's cells should have: "i" for integers, "s" for text, "" for only NULLs. A
    cell of another type becomes one separator too many, which `_split` notices.
    """
    aggregates = commas(f"cast(group_concat({_cell_text(*each)}, '{_SEPARATOR}') as blob)" for each in letters.items())
    try:
        found = _first_row(database, f"select {aggregates} from {part.rows}") if letters else ()
    except (sqlite3.OperationalError, sqlite3.DataError):
        return {}
    return {column: _Joined(letters[column], text or b"") for column, text in zip(letters, found, strict=True)}


def _cell_text(column: str, letter: str) -> str:
    """SQL for a cell as part of its column's string: itself, a mark for NULL, or a separator if of another type."""
    tests = " ".join(f"when {test.format(column)} then {column}" for test in _IS_OF_TYPE[letter])
    return f"case {tests} when {column} is null then '{_NULL}' else '{_SEPARATOR}' end"


def _split(joined: _Joined, count: int) -> Column:
    """Split a column's string into its `count` cells. Raises ValueError if one is not of the expected type."""
    texts = pc.split_pattern(pa.array([joined.text], pa.string()), _SEPARATOR).values
    if len(texts) != count:
        raise ValueError("a cell is of another type, or holds the separator")
    texts.validate(full=True)
    if _NULL.encode() in joined.text:
        texts = pc.if_else(pc.equal(texts, _NULL), None, texts)
    return {joined.letter: texts.cast(pa.int64()) if joined.letter == "i" else texts} if joined.letter else {}
