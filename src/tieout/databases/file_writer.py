"""What the databases that are a file have in common."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tieout.databases.writer import PAUSE_SECONDS
from tieout.model.errors import TieoutError
from tieout.model.files import expanded
from tieout.sources.table import table_or_query

PATIENCE_SECONDS = 60  # with another program that has the file; another load is waited for without end


def path_and_table(text: str) -> tuple[Path, str]:
    scheme, _, rest = text.partition(":")
    settings = table_or_query(scheme, rest)
    if "query" in settings or rest.startswith("//") or settings[scheme] in ("", ":memory:"):
        raise TieoutError(f"a target is a table in a file, as in {scheme}:shop.db:payments")
    return expanded(settings[scheme]), settings.get("table", "")


@contextmanager
def turn(path: Path) -> Iterator[None]:
    """One load at a time in a file. SQLite's lock on an empty file works on every system, and dies with its holder."""
    lock = f"{path.resolve()}-tieout-lock"
    try:
        with closing(sqlite3.connect(lock, timeout=0, isolation_level=None)) as holder:
            while not _taken(holder):
                time.sleep(PAUSE_SECONDS)
            yield
    except sqlite3.Error as error:
        if Path(lock).exists():
            raise
        raise TieoutError(f"cannot write in the folder of {path}") from error


def _taken(holder: sqlite3.Connection) -> bool:
    try:
        holder.executescript("pragma journal_mode = off; begin exclusive")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
