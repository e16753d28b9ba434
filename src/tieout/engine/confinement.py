"""Holding a whole process to some folders and kinds of source, for a server whose callers are not trusted."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from tieout.engine.sql import commas, literal
from tieout.model.errors import TieoutError

_TUNABLE = ("memory_limit", "threads", "preserve_insertion_order", "max_expression_depth")


@dataclass(frozen=True)
class _Bounds:
    folders: tuple[Path, ...]
    kinds: frozenset[str]


_bounds: _Bounds | None = None


def confine(folders: Iterable[Path], kinds: Collection[str]) -> None:
    """Allow only these folders and kinds of source, in every engine and thread, until the process ends."""
    global _bounds
    _bounds = _Bounds(tuple(folder.resolve() for folder in folders), frozenset(kinds))


def is_active() -> bool:
    """Whether this process has been confined."""
    return _bounds is not None


def checked(path: Path) -> Path:
    """Return the path, or raise if the process is confined and the path or a link on it leads outside."""
    if _bounds and not any(map(Path(os.path.realpath(path)).is_relative_to, _bounds.folders)):
        raise TieoutError(f"{path} is outside the served folder")
    return path


def check_kind(kind: str) -> None:
    """Raise if the process is confined, and this kind of source is not allowed."""
    if _bounds and kind not in _bounds.kinds:
        raise TieoutError(f"'{kind}' sources are not served; use the command line")


def duckdb_settings(scratch: Path) -> str:
    """SQL that locks a DuckDB connection to the allowed folders. Empty if the process is not confined."""
    if not _bounds:
        return ""
    return (
        f"set allowed_directories = [{commas(literal(str(each)) for each in (*_bounds.folders, scratch))}];"
        " set enable_external_access = false; set allow_persistent_secrets = false;"
        f" set allowed_configs = [{commas(map(literal, _TUNABLE))}]; set lock_configuration = true"
    )
