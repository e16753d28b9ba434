"""Report files: each is checked before the work starts, and none replaces what is being compared."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

import click

from tieout.model.errors import TieoutError
from tieout.model.files import Unwritable, check_local, replacing

_MOST_PARTS = 6  # of a label, between colons; a path lies within the first few


def check_writable(paths: Iterable[Path]) -> None:
    seen: set[Path] = set()
    for path in paths:
        check_local(path)
        try:
            if path.is_dir():
                raise Unwritable(path, "it is a folder")
            if path.exists() and not path.is_file():
                continue  # a device or pipe
            target = path.resolve()
            tempfile.TemporaryFile(dir=next(folder for folder in target.parents if folder.exists())).close()
        except OSError as error:
            raise Unwritable(path, error) from error
        if target in seen:
            raise TieoutError(f"{path} is named for two outputs")
        seen.add(target)


def check_spares(paths: Iterable[Path], sources: Iterable[Any], folders: Iterable[Path]) -> None:
    """Refuse a path that one of the sources names. Relative ones may start at any of the folders."""
    if not (existing := [path for path in paths if path.is_file()]):
        return
    named = {_identity(folder / name) for name in _names(sources) for folder in folders}
    for path in existing:
        if _identity(path) in named:
            raise TieoutError(f"will not write a report over {path}, which is being compared")
        # Only Parquet is read from folders and patterns, whose files no label names.
        with suppress(OSError), path.open("rb") as file:
            if file.read(4) == b"PAR1":
                raise TieoutError(f"will not write a report over {path}, which is a Parquet file")


def _names(sources: Iterable[Any]) -> Iterator[str]:
    """Whatever could be a path in a source, such as the middle of sqlite:shop.db:orders."""
    for source in sources:
        if isinstance(source, Mapping):
            yield from _names(source.values())
        elif isinstance(source, str | os.PathLike):
            text = os.path.expandvars(os.fspath(source))
            cuts = [-1, *(colon.start() for colon in re.finditer(":", text))][:_MOST_PARTS]
            for start, end in combinations([*cuts, len(text)], 2):
                yield os.path.expanduser(text[start + 1 : end])  # noqa: PTH111 (Path's raises on an unknown user)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def write(path: Path, report: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(report.encode())


def append(path: Path, report: str) -> None:
    """In place, because the file belongs to whoever collects it. A write that fails is taken back."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        size = path.stat().st_size if path.is_file() else 0
        try:
            with path.open("ab") as file:
                file.write(b"\n" * bool(size) + report.encode())
        except BaseException:
            with suppress(OSError):
                os.truncate(path, size)
            raise
    except OSError as error:
        raise Unwritable(path, error) from error


def show(report: str) -> None:
    """On stdout, in UTF-8 whatever the terminal's encoding. A program may have put a stream of text in its place."""
    click.echo(report.encode() if hasattr(sys.stdout, "buffer") else report, nl=False)
