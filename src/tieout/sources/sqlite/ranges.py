"""A SQLite table in ranges of its rowids, with few Python objects.

SQLite joins a range's integers or texts into one string for each column, which Arrow splits on another core.
Reals, which SQLite would print rounded, and columns of several types come as Python's objects.
"""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.engine.sql import commas, identifier
from tieout.sources import cells
from tieout.sources.cells import Cells

FIRST_ROWS = 1000  # read as objects, to learn the types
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


@dataclass(frozen=True)
class _Range:
    number: int
    rows: str  # what to put behind FROM
    count: int


@dataclass(frozen=True)
class _Joined:
    letter: str
    text: bytes


def read(database: sqlite3.Connection, table: str, names: Sequence[str], engine: Engine) -> Cells | None:
    """None unless the table has rowids, and more than a few rows.

    The caller has a cursor open on it, under which SQLite shows all ranges as they were at one moment.
    """
    if "rowid" in map(str.casefold, names) or not _has_ranges(database, table):
        return None
    found, columns = Cells(engine), list(map(identifier, names))

    def plainly(part: _Range) -> None:
        found.add_split(part.count, _fetched(database, part, columns), part.number)

    def fetch() -> Iterator[tuple[_Range, list[_Joined | Column]]]:
        for part in _ranges(database, table, cells.BATCH_CELLS // len(names) + 1):
            letters = {c: seen for place, c in enumerate(columns) if (seen := found.letters(place)) in _IS_OF_TYPE}
            if part.number and (joined := _joined(database, part, letters)):
                others = iter(_fetched(database, part, [column for column in columns if column not in joined]))
                yield part, [joined.get(column) or next(others) for column in columns]
            else:
                plainly(part)

    def keep(item: tuple[_Range, list[_Joined | Column]]) -> _Range | None:
        """Gives back a range with a cell of another type."""
        part, fetched = item
        try:
            split = [_split(each, part.count) if isinstance(each, _Joined) else each for each in fetched]
        except ValueError:
            return part
        found.add_split(part.count, split, part.number)
        return None

    for refused in filter(None, in_parallel(keep, fetch(), engine)):
        plainly(refused)
    return found


def _has_ranges(database: sqlite3.Connection, table: str) -> bool:
    in_utf8 = f"select cast('a' as blob) = x'61', rowid from {table} limit 1 offset {FIRST_ROWS:d}"
    try:
        return any(row[0] for row in database.execute(in_utf8))
    except sqlite3.OperationalError:
        return False


def _ranges(database: sqlite3.Connection, table: str, size: int) -> Iterator[_Range]:
    number, rows, count = 0, f"{table} not indexed where 1", FIRST_ROWS
    while last := database.execute(f"select rowid from {rows} order by rowid limit 1 offset {count - 1}").fetchone():
        yield _Range(number, f"{rows} and rowid <= {last[0]:d}", count)
        number, rows, count = number + 1, f"{table} not indexed where rowid > {last[0]:d}", size
    if count := database.execute(f"select count(*) from {rows}").fetchone()[0]:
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
        found = database.execute(f"select {aggregates} from {part.rows}").fetchone() if letters else ()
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
