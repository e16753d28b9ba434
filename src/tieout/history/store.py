"""The history's file: a SQLite database with a row for each table of each run."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tieout.model.errors import TieoutError, check_version
from tieout.model.files import check_local

VERSION = 1
_APPLICATION = 0x54494548  # "TIEH"
_LAYOUT = (
    "create table runs (name text not null, at text not null, verdict text not null, measures text not null)",
    "create index runs_by_name on runs (name, at)",
    f"pragma application_id = {_APPLICATION}",
    f"pragma user_version = {VERSION}",
)


@dataclass(frozen=True)
class Run:
    """The time and the measures of one earlier run of a table."""

    when: datetime
    measures: dict[str, float]


class History:
    """An open history file."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def latest_runs(self, name: str, most: int) -> list[Run]:
        """A table's latest runs that were not blocked, oldest first."""
        latest = "select at, measures from runs where name = ? and verdict <> 'block' order by at desc limit ?"
        rows = self._database.execute(latest, (name, most)).fetchall()
        return [Run(datetime.fromisoformat(at), json.loads(measures)) for at, measures in reversed(rows)]

    def record(self, name: str, verdict: str, run: Run) -> None:
        """Add one table's run to the history."""
        at = run.when.astimezone(UTC).isoformat(timespec="microseconds")
        self._database.execute("insert into runs values (?, ?, ?, ?)", (name, at, verdict, json.dumps(run.measures)))


@contextmanager
def opened(path: Path) -> Iterator[History]:
    """Open a history file for one transaction, and create it if need be.

    Raises for a file of any other kind or of a later version, and leaves it as it is.
    """
    check_local(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        new = not (path.exists() and path.stat().st_size)
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database, database:
            database.execute("begin immediate")
            marks = "select * from pragma_application_id, pragma_user_version"
            application, version = database.execute(marks).fetchone()
            if new and not application:
                for statement in _LAYOUT:
                    database.execute(statement)
            elif application != _APPLICATION:
                raise TieoutError(f"{path} is not a tieout history, and was left as it is")
            check_version(f"the history {path}", version, VERSION)
            yield History(database)
    except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
        raise TieoutError(f"cannot use {path} as a history: {error}") from error


def prepare(path: Path) -> None:
    """Create a history file, or raise if the file cannot be one, before any table is compared."""
    with opened(path):
        pass
