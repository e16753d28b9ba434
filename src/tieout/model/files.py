"""Writing a file so that it is either whole or untouched."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tieout.model.errors import TieoutError


def check_local(path: Path) -> None:
    """As a path, s3://bucket/a.csv would be a file in a new folder called `s3:`."""
    if re.match(r"[A-Za-z][\w+.-]+:/", path.as_posix()):
        raise TieoutError(f"cannot write {path}: it is a URL, and tieout writes only local files")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write, and move it to `path` once that succeeded."""
    check_local(path)
    if path.exists() and not path.is_file():
        if path.is_dir():
            raise TieoutError(f"cannot write {path}: it is a folder")
        yield path  # a device or pipe, which cannot be replaced
        return
    target = path.resolve()
    scratch = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise TieoutError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if scratch.exists():
            scratch.unlink()
