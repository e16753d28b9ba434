"""Where a source's file, folder or pattern is. Code outside `sources` and `databases` reaches it only through this.

Only local paths exist so far. An object store would be a subclass of `Location`, which `locate` gives for its URLs.
"""

import filecmp
import os
from pathlib import Path
from typing import BinaryIO

from tieout.engine import confinement
from tieout.model.files import expanded


class Location:
    """A file, a folder or a glob pattern on this machine. It need not exist."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    @property
    def name(self) -> str:
        """The last part of the path, such as "orders.csv"."""
        return self._path.name

    @property
    def local_path(self) -> Path | None:
        """The path on this machine, where an output could overwrite it. None for a location that is elsewhere."""
        return self._path

    def local_copy(self) -> Path:
        """A local path with its content, for a library that reads only files. A local file is its own copy."""
        return self._path

    def open(self) -> BinaryIO:
        return self._path.open("rb")

    def child(self, name: str | os.PathLike[str]) -> "Location":
        """The location at this relative path within this folder."""
        return Location(self._path / name)

    def exists(self) -> bool:
        return self._path.exists()

    def is_folder(self) -> bool:
        return self._path.is_dir()

    def is_pipe(self) -> bool:
        """Whether this is a pipe, which can be read only once."""
        return self._path.is_fifo()

    def size(self) -> int | None:
        """A file's size in bytes. None for anything else: a folder, a pattern, a pipe, or what does not exist."""
        return self._path.stat().st_size if self._path.is_file() else None

    def version(self) -> str | None:
        """A text that changes whenever the content does. None if it does not exist, or is empty.

        A copy can keep a file's size and time of writing, so the inode and the time of change count too.
        """
        if not (self._path.exists() and (status := self._path.stat()).st_size):
            return None
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def is_same(self, other: "Location") -> bool:
        """Whether two locations lead to the same file or folder, once links and relative paths are resolved."""
        return other.local_path is not None and os.path.realpath(self._path) == os.path.realpath(other.local_path)

    def has_same_bytes(self, other: "Location") -> bool:
        """Whether two files are equal, byte for byte."""
        return filecmp.cmp(self.local_copy(), other.local_copy(), shallow=False)


def locate(written: str, base_dir: Path | None) -> Location:
    """The location that a user's path names. A relative one starts at `base_dir`, and ~ is the home folder.

    Raises TieoutError if a server has confined this process to folders that do not hold it.
    """
    return Location(confinement.checked((base_dir or Path()) / expanded(written)))
