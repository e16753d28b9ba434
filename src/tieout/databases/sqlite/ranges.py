"""A SQLite table in ranges of its rowids, with few Python objects.

SQLite joins a range's integers or texts into one string for each column, which Arrow splits.
Reals, which SQLite would print rounded, and columns of several types come as Python's objects.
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
# Numbers sort before all text, and bytes after it. To compare takes a fraction of the time of typeof().
_IS_OF_TYPE = {
    "": ["0"],
    "i": ["+{0} < '' collate binary"],  # a real then fails to be read as an integer
    "s": [
        "+{0} collate binary between ' ' and '\U0010ffff'",  # nearly all text, with one look at the cell
        f"typeof({{0}}) = 'text' and +{{0}} <> '{_NULL}' collate binary",
    ],
}
_ROW_BY_ROW = threading.Lock()  # two threads would hand Python's own lock to and fro for each row
Column = dict[str, pa.Array]
T = TypeVar("T")


@dataclass(frozen=True)
class _Range:
    number: int
    rows: str  # what to put behind FROM
    count: int


@dataclass(frozen=True)
class _Joined:
    letter: str
    text: bytes


def suits(database: sqlite3.Connection, table: str, names: Sequence[str], engine: Engine) -> bool:
    """Whether the table has rowids, and more than a few rows."""
    first_rows = engine.tuning.sqlite_ranges_from_rows
    in_utf8 = f"select cast('a' as blob) = x'61', rowid from {table} limit 1 offset {first_rows:d}"
    try:
        return "rowid" not in map(str.casefold, names) and any(row[0] for row in database.execute(in_utf8))
    except sqlite3.OperationalError:
        return False


def read(databases: Sequence[sqlite3.Connection], table: str, names: Sequence[str], engine: Engine) -> Cells:
    """Each connection has a cursor open, under which it shows all ranges as they were at one and the same moment."""
    found, columns = Cells(engine), list(map(identifier, names))
    idle: SimpleQueue[sqlite3.Connection] = SimpleQueue()
    for database in databases:
        idle.put(database)

    def ask(question: Callable[..., T], *arguments: Any) -> T:
        database = idle.get()
        try:
            return question(database, *arguments)
        finally:
            idle.put(database)

    def keep(part: _Range) -> None:
        letters = {c: seen for place, c in enumerate(columns) if (seen := found.letters(place)) in _IS_OF_TYPE}
        arrays: dict[str, Column] = {}
        for column, joined in ask(_joined, part, letters if part.number else {}).items():
            with suppress(ValueError):
                arrays[column] = _split(joined, part.count)
        others = [column for column in columns if column not in arrays]
        arrays |= zip(others, ask(_fetched, part, others), strict=True)
        found.add_split(part.count, map(arrays.__getitem__, columns), part.number)

    parts = _ranges(
        partial(ask, _row), table, engine.tuning.sqlite_ranges_from_rows, cells.BATCH_CELLS // len(names) + 1
    )
    for first in islice(parts, 1):
        keep(first)
    list(in_parallel(keep, parts, engine))
    return found


def _row(database: sqlite3.Connection, query: str) -> Any:
    return next(iter(database.execute(query).fetchall()), None)


def _ranges(row: Callable[[str], Any], table: str, first_size: int, size: int) -> Iterator[_Range]:
    number, rows, count = 0, f"{table} not indexed where 1", first_size
    while last := row(f"select rowid from {rows} order by rowid limit 1 offset {count - 1}"):
        yield _Range(number, f"{rows} and rowid <= {last[0]:d}", count)
        number, rows, count = number + 1, f"{table} not indexed where rowid > {last[0]:d}", size
    if count := row(f"select count(*) from {rows}")[0]:
        yield _Range(number, rows, count)


def _fetched(database: sqlite3.Connection, part: _Range, columns: Sequence[str]) -> list[Column]:
    if not columns:
        return []
    with _ROW_BY_ROW:
        flat = list(chain.from_iterable(database.execute(f"select {commas(columns)} from {part.rows}")))
        return [cells.split(flat[place :: len(columns)]) for place in range(len(columns))]


def _joined(database: sqlite3.Connection, part: _Range, letters: dict[str, str]) -> dict[str, _Joined]:
    """A cell of another type becomes one separator too many. Nothing where this passes one of SQLite's limits."""
    aggregates = commas(f"cast(group_concat({_field(*each)}, '{_SEPARATOR}') as blob)" for each in letters.items())
    try:
        found = _row(database, f"select {aggregates} from {part.rows}") if letters else ()
    except (sqlite3.OperationalError, sqlite3.DataError):
        return {}
    return {column: _Joined(letters[column], text or b"") for column, text in zip(letters, found, strict=True)}


def _field(column: str, letter: str) -> str:
    own = " ".join(f"when {test.format(column)} then {column}" for test in _IS_OF_TYPE[letter])
    return f"case {own} when {column} is null then '{_NULL}' else '{_SEPARATOR}' end"


def _split(joined: _Joined, count: int) -> Column:
    texts = pc.split_pattern(pa.array([joined.text], pa.string()), _SEPARATOR).values
    if len(texts) != count:
        raise ValueError("a cell is of another type, or holds the separator")
    texts.validate(full=True)
    if _NULL.encode() in joined.text:
        texts = pc.if_else(pc.equal(texts, _NULL), None, texts)
    return {joined.letter: texts.cast(pa.int64()) if joined.letter == "i" else texts} if joined.letter else {}
