"""Report files: each is checked before the work starts, and none replaces what is being compared."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

import click

from tieout.model import files
from tieout.model.errors import TieoutError

_MOST_PARTS = 6  # of a label, between colons; a path lies within the first few


def check_writable(paths: Iterable[Path]) -> None:
    seen: set[Path] = set()
    for path in paths:
        files.check_writable(path)
        if path.is_file() or not path.exists():  # a device or pipe may be named twice
            if path.resolve() in seen:
                raise TieoutError(f"{path} is named for two outputs")
            seen.add(path.resolve())


def check_spares(paths: Iterable[Path], sources: Iterable[Any], folders: Iterable[Path]) -> None:
    """Refuse a path that one of the sources names. Relative ones may start at any of the folders."""
    if not (existing := [path for path in paths if path.is_file()]):
        return
    named = {folder / files.expanded(name) for name in _names(sources) for folder in folders}
    # A piece such as a table's name may be some folder's by chance. The sources note their own folders and patterns.
    named = set(filter(os.path.isfile, named))
    for path in existing:
        files.check_spares(path, named, "a report")
        with suppress(OSError):
            if files.starts_with(path, files.PARQUET_MARK):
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
                yield text[start + 1 : end]


def write(path: Path, report: str) -> None:
    with files.replacing(path) as scratch:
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
        raise files.Unwritable(path, error) from error


def show(report: str) -> None:
    """On stdout, in UTF-8 whatever the terminal's encoding. A program may have put a stream of text in its place."""
    click.echo(report.encode() if hasattr(sys.stdout, "buffer") else report, nl=False)
