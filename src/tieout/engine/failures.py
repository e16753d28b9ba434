"""Turning the errors of DuckDB and other libraries into a TieoutError."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

import duckdb

from tieout.model.errors import TieoutError
from tieout.model.files import FULL, Unwritable

_ELSEWHERE = "free some there, or name another folder in TMPDIR"


def failure(what: str, error: BaseException) -> TieoutError:
    """A TieoutError with the message `what`. The library's own text may quote data, so it goes into the detail."""
    return TieoutError(what, detail=" ".join(str(error).partition("\n\nLINE")[0].split())[:500])


def shortage(error: BaseException, scratch: Path, memory: str | None) -> TieoutError | None:
    """The error for a lack of disk space or memory, if that is what lies behind this error; else None."""
    for cause in _causes(error):
        if reason := _no_room(cause, scratch):
            return TieoutError(f"there is no room for scratch files in {scratch.parent} ({reason}); {_ELSEWHERE}")
        if isinstance(cause, duckdb.OutOfMemoryException) and memory:
            return TieoutError(f"out of memory: a step that cannot spill to disk needs more than --memory {memory}")
        if isinstance(cause, duckdb.OutOfMemoryException | MemoryError) or _is_refused_memory(cause):
            return TieoutError("out of memory: this job needs more than the machine, or a limit on it, allows")
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and the chain of errors that caused it, up to any output file that could not be written."""
    while error and not isinstance(error, Unwritable):
        yield error
        error = error.__cause__ or error.__context__


def _no_room(error: BaseException, scratch: Path) -> str | None:
    """The system's words for a full disk, if this error says that the scratch folder is full; else None."""
    if isinstance(error, OSError) and error.errno in FULL:
        return os.strerror(error.errno or 0)
    if isinstance(error, duckdb.OutOfMemoryException) and "max_temp_directory_size" in str(error):
        return os.strerror(errno.ENOSPC)  # it stops short of filling the disk
    if isinstance(error, duckdb.Error) and scratch.name in str(error):
        return next((reason for reason in map(os.strerror, FULL) if reason in str(error)), None)
    return None


def _is_refused_memory(error: BaseException) -> bool:
    """Whether an allocation, a thread or a library failed for lack of memory, as under `ulimit`."""
    signs = ("bad_alloc", "can't start new thread", "failed to map segment", os.strerror(errno.ENOMEM))
    return isinstance(error, duckdb.Error | RuntimeError | ImportError | OSError) and any(
        sign in str(error) for sign in signs
    )
