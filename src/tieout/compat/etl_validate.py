"""What the script etl-validate offers: its way of comparing, and its self-test, --canary.

The self-test plants faults and harmless changes in real files, and sees that each gets the right verdict.
"""

import csv
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tieout.jobs.check_table import check_table
from tieout.model import arguments
from tieout.model.errors import TieoutError
from tieout.model.options import Options

Rows = Sequence[Sequence[Any]]
_COLUMNS = ("id", "symbol", "note", "price", "volume", "traded_at")
_ROWS: Rows = [
    (1, "AAA", "opening\tbell", 10.5, 9007199254740992, "2026-03-02 09:30:00"),
    (2, "BBB", None, 1.0, 250, "2026-03-02 09:31:00"),
    (3, "007", "café, «quoted»", 1234567890123.45, 0, "2026-03-02 09:32:00.000001"),
    (4, "DDD", "two\nlines", -0.25, 17, "2026-03-25 16:00:00"),
]


def options(key: str | None, cols: str | None) -> Options:
    """The options for --src and --dst: compare the columns that both sides have, and report each side's checksum."""
    return Options(key=arguments.names(key), cols=arguments.names(cols), shared_columns_only=True, checksums=True)


def _write_csv(path: Path, rows: Rows, delimiter: str = ",", encoding: str = "utf-8") -> str:
    """Write rows as a CSV file, and return its source."""
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([_COLUMNS, *rows])
    return f"csv:{path}"


def _write_sqlite(path: Path, rows: Rows) -> str:
    """Write rows as a SQLite table, and return its source."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "create table trades (id integer, symbol text, note text, price real, volume integer, traded_at text)"
        )
        database.executemany("insert into trades values (?, ?, ?, ?, ?, ?)", rows)
    return f"sqlite:{path}:trades"


def _changed(rows: Rows = _ROWS, *, id: int, **cells: Any) -> Rows:
    """A copy of the rows in which the row with this `id` has other values in the named cells."""
    return [
        [cells.get(name, old) if row[0] == id else old for name, old in zip(_COLUMNS, row, strict=True)] for row in rows
    ]


@dataclass(frozen=True)
class _Trial:
    """One case of the self-test: two tables, and what comparing them must find."""

    name: str
    after: Rows
    raises: str | None  # the check that must be raised; None for a harmless change
    names: str | None = None  # the key that it must name
    write: Callable[[Path, Rows], str] = _write_sqlite
    before: Rows = tuple(_ROWS)
    key: tuple[str, ...] = ("id",)
    cols: tuple[str, ...] = ()


_A, _B, _C, _ = _ROWS
_CHANGED = "changed_values"
_TRIALS = [
    _Trial("a full copy", _ROWS, None),
    _Trial("a reordered copy", _ROWS[::-1], None),
    _Trial("a reordered copy, with no key", _ROWS[::-1], None, key=()),
    _Trial("a change outside the chosen columns", _changed(id=2, note="new"), None, cols=("symbol", "price")),
    _Trial("1.0 written as 1", _changed(id=2, price="1"), None, write=_write_csv),
    _Trial("UTF-16 with semicolons", _ROWS, None, write=lambda path, rows: _write_csv(path, rows, ";", "utf-16")),
    _Trial("the same instant in another zone", _changed(id=1, traded_at="2026-03-02T10:30:00+01:00"), None),
    _Trial("a dropped row", [row for row in _ROWS if row[0] != 3], "missing_keys", "3"),
    _Trial("an added row", [*_ROWS, (5, *_A[1:])], "new_keys", "5"),
    _Trial("a doubled row", [*_ROWS, _B], "duplicate_keys", "2"),
    _Trial("an emptied table", [], "row_count"),
    _Trial("a cent in a trillion", _changed(id=3, price=1234567890123.46), _CHANGED, "3"),
    _Trial("2^53 and 2^53+1", _changed(id=1, volume=9007199254740993), _CHANGED, "1"),
    _Trial("a lost microsecond", _changed(id=3, traded_at="2026-03-02 09:32:00"), _CHANGED, "3"),
    _Trial("lost leading zeros", _changed(id=3, symbol="7"), _CHANGED, "3"),
    _Trial("a trailing space", _changed(id=4, symbol="DDD "), _CHANGED, "4"),
    _Trial("zero became NULL", _changed(id=3, volume=None), _CHANGED, "3"),
    _Trial("values swapped between rows", _changed(_changed(id=2, volume=17), id=4, volume=250), _CHANGED, "2"),
    _Trial(
        "rows alike once joined with tabs",
        _changed(id=1, symbol="AAA\topening", note="bell"),
        "changed_rows",
        key=(),
    ),
    _Trial("A,A,B,B against A,A,C,C", [_A, _A, _C, _C], "changed_rows", before=[_A, _A, _B, _B], key=()),
]


def canary_trials() -> Iterator[tuple[str, bool]]:
    """Run the self-test. Yields each trial's name, and whether it got the right verdict."""
    with tempfile.TemporaryDirectory(prefix="tieout-") as folder:
        for number, trial in enumerate(_TRIALS):
            before = _write_csv(Path(folder, f"{number}-before"), trial.before)
            after = trial.write(Path(folder, f"{number}-after"), trial.after)
            yield trial.name, _judged_rightly(trial, before, after)


def _judged_rightly(trial: _Trial, before: str, after: str) -> bool:
    """Whether comparing the two sources passes a harmless change, or raises the trial's check for the right key."""
    try:
        result = check_table(before, after, Options(key=trial.key, cols=trial.cols))
    except TieoutError:
        return False
    if trial.raises is None:
        return result.verdict == "pass"
    return any(
        finding.check == trial.raises
        and finding.severity != "info"
        and (trial.names is None or finding.metrics["examples"][0][0] == trial.names)
        for finding in result.findings
    )
