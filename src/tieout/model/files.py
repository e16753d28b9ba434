"""Writing a file so that it is either whole or untouched, and scratch folders that do not outlive their work."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tieout.model.errors import TieoutError

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PARQUET_MARK, PARQUET_SUFFIXES = b"PAR1", (".parquet", ".pq")
_unfinished: set[Path] = set()


class Unwritable(TieoutError):
    def __init__(self, path: Path, reason: OSError | str) -> None:
        said = os.strerror(reason.errno) if isinstance(reason, OSError) and reason.errno else reason
        super().__init__(f"cannot write {path}: {said}")

    def __reduce__(self) -> tuple[type[TieoutError], tuple[str]]:
        return TieoutError, (self.message,)


def expanded(written: str | os.PathLike[str]) -> Path:
    """With ~ as the home folder. Path's own method raises on a name such as ~$a.xlsx."""
    return Path(os.path.expanduser(written))  # noqa: PTH111


def starts_with(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def check_local(path: Path) -> None:
    """As a path, s3://bucket/a.csv would be a file in a new folder called `s3:`."""
    if re.match(r"[A-Za-z][\w+.-]+:/", path.as_posix()):
        raise Unwritable(path, "it is a URL, and tieout writes only local files")


def check_writable(path: Path) -> None:
    """Find out before the work starts."""
    check_local(path)
    try:
        if path.is_dir():
            raise Unwritable(path, "it is a folder")
        if path.is_file() or not path.exists():  # and not a device or pipe
            tempfile.TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())).close()
    except OSError as error:
        raise Unwritable(path, error) from error


def check_spares(path: Path, inputs: Iterable[Path], what: str) -> None:
    """Refuse to write `what` over a file that is needed, under whichever name or link."""
    for needed in inputs:
        if _are_one_file(path, needed):
            raise TieoutError(f"will not write {what} over {path}, which this job needs")


def _are_one_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        return False


def create(path: Path, content: bytes) -> None:
    """A new file. One that exists is left as it is."""
    check_local(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except FileExistsError as error:
        raise TieoutError(f"{error.filename} exists already, and was left as it is") from error
    except OSError as error:
        raise Unwritable(path, error) from error
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except BaseException:
        path.unlink()
        raise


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
