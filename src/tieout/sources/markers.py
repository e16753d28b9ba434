"""Files that programs leave in a folder for their own use: markers, which hold no rows, and the logs of lake tables."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from tieout.model.assumptions import Assumption
from tieout.model.wording import abridged

_MARKER_FILE = re.compile(
    r"""
    _SUCCESS | _metadata | _common_metadata | _(started|committed)_(vacuum)?\d+  # Hadoop, Spark, Dask, Databricks
    | \..+\.crc | .*_\$folder\$
    | \.DS_Store | \._.+ | Thumbs\.db | desktop\.ini  # file managers
    | ~\$.+ | \.~lock\..+\#  # the locks of Excel and LibreOffice
    | \.git(keep|ignore|attributes) | \.keep
    """,
    re.VERBOSE,
)
_MARKER_FOLDERS = {".git", ".hg", ".svn", ".ipynb_checkpoints", "__MACOSX", "__pycache__"}
# For each table format: a folder in the table's root, and the name of a file that it holds.
_LOGS = {
    "Delta": ("_delta_log", None),
    "Hudi": (".hoodie", None),
    "Iceberg": ("metadata", re.compile(r"(v?\d|[0-9a-f]{8}-).*\.metadata\.json(\.gz)?|snap-\d+.*\.avro")),
    "Paimon": ("snapshot", re.compile(r"snapshot-\d+")),
}
# Formats whose log is in a database show only in the names of their folders or files.
_NAMES = {
    "Hive ACID": re.compile(r"base_\d{7}(_v\d+)?|(delete_)?delta_\d{7}_\d{7}(_v?\d+)*"),
    "DuckLake": re.compile(r"ducklake-[-0-9a-f]{36}.*\.parquet"),
}


def is_marker(path: Path) -> bool:
    """Whether a file or folder is known to hold no data. Any other must be compared, or be reported as unread."""
    if path.name in _MARKER_FOLDERS:
        return True
    return bool(_MARKER_FILE.fullmatch(path.name)) and not path.is_dir() and not _removes_present_files(path)


def _removes_present_files(marker: Path) -> bool:
    """Whether a marker is a Databricks commit that removes files from the table which are still in the folder."""
    if not marker.name.startswith("_committed_"):
        return False
    try:
        return any((marker.parent / name).exists() for name in json.loads(marker.read_bytes())["removed"])
    except (ValueError, KeyError, TypeError):
        return False


def passed_over(markers: Iterable[Path], label: str) -> list[Assumption]:
    """A list of the one assumption that these marker files, such as _SUCCESS, hold no data. Empty if there are none."""
    if not (names := sorted({".*.crc" if marker.suffix == ".crc" else marker.name for marker in markers})):
        return []
    choice = f"passed over: {abridged(names)}"
    return [Assumption(subject="files", choice=choice, evidence="known markers, which hold no rows", source=label)]


def table_format(path: Path) -> str | None:
    """The format of the lake table, such as "Iceberg", that this folder is the root of or this name shows.

    Else None.
    """
    for format, name in _NAMES.items():
        if name.fullmatch(path.name):
            return format
    if path.is_dir():
        for format, (folder, file) in _LOGS.items():
            log = path / folder
            if log.is_dir() and (file is None or any(file.fullmatch(each.name) for each in log.glob("*"))):
                return format
    return None
