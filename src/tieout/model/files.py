"""Writing a file so that it is either whole or untouched, and scratch folders that do not outlive their work."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tieout.model.errors import TieoutError

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_unfinished: set[Path] = set()


class Unwritable(TieoutError):
    def __init__(self, path: Path, reason: OSError | str) -> None:
        said = os.strerror(reason.errno) if isinstance(reason, OSError) and reason.errno else reason
        super().__init__(f"cannot write {path}: {said}")

    def __reduce__(self) -> tuple[type[TieoutError], tuple[str]]:
        return TieoutError, (self.message,)


def check_local(path: Path) -> None:
    """As a path, s3://bucket/a.csv would be a file in a new folder called `s3:`."""
    if re.match(r"[A-Za-z][\w+.-]+:/", path.as_posix()):
        raise Unwritable(path, "it is a URL, and tieout writes only local files")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write, and move it to `path` once that succeeded."""
    check_local(path)
    try:
        if path.exists() and not path.is_file():
            if path.is_dir():
                raise Unwritable(path, "it is a folder")
            yield path  # a device or pipe, which cannot be replaced
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with _removed_afterwards(target.with_name(f".{target.name[-50:]}.{os.urandom(4).hex()}.part")) as scratch:
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise Unwritable(path, error) from error


@contextmanager
def scratch_folder(prefix: str = "tieout-", within: Path | None = None) -> Iterator[Path]:
    """A private folder, by default in the temporary one."""
    try:
        made = Path(tempfile.mkdtemp(prefix=prefix, dir=within))
    except OSError as error:
        advice = "name a folder that can be written, and has room, in TMPDIR"
        raise TieoutError(f"cannot make a scratch folder; {advice}", detail=str(error)) from error
    with _removed_afterwards(made):
        yield made


@contextmanager
def _removed_afterwards(path: Path) -> Iterator[Path]:
    _unfinished.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _unfinished.discard(path)


def remove_unfinished() -> None:
    """For a process that is about to end with its work still going on, or its tidying cut short."""
    for path in _unfinished.copy():
        with suppress(OSError):  # under another name, no thread can add to it any more
            _remove(path.rename(f"{path}.gone"))


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
