"""Which module reads which kind of source."""

from functools import cache
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, Protocol, cast

from tieout.model.files import PARQUET_SUFFIXES
from tieout.sources.kind import Kind

if TYPE_CHECKING:
    from tieout.databases.connection import Database
    from tieout.databases.urls import Url

_SOURCES, _DATABASES = "tieout.sources", "tieout.databases"  # entry-point groups
_MODULES = {
    "csv": "sources.delimited",
    "parquet": "sources.parquet",
    "json": "sources.json_records",
    "xlsx": "sources.workbook",
    "sqlite": "databases.sqlite",
    "duckdb": "databases.duckdb",
    "snapshot": "snapshots.file",
    "url": "databases",
    "api": "rest",
    "dbt": "sources.dbt",
    "frame": "sources.frames",
}
_ALIASES = {"tsv": "csv", "jsonl": "json", "ndjson": "json"}
_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "csv"),
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite"),
    ".duckdb": "duckdb",
    ".tieout": "snapshot",
}


class Backend(Protocol):
    """A database's module, in databases/backends or in the entry-point group `tieout.databases`.

    Its name is its URL's scheme, its dialect for totals and its type in dbt. It may also have:
    ALIASES, further such names; SUMS, a subclass of `Sums`; and from_dbt(target, table), which gives a source.
    A database without URLs is a `Kind` instead, as in snowflake:DB.SCHEMA.TABLE.
    """

    def connect(self, url: "Url") -> "Database": ...


def kind(name: str) -> Kind:
    if name in _MODULES:
        return Kind(import_module(f"tieout.{_MODULES[name]}"))
    return Kind(_backend_kind(name) or import_module(_plugins(_SOURCES)[name]))


def schemes() -> list[str]:
    named = (*_MODULES, *filter(_backend_kind, backend_names()), *_plugins(_SOURCES))
    return [name for name in named if name != "frame"]


def backend(name: str) -> Backend | None:
    """The one of that name or alias. Loading is slow, so the likeliest is tried first, and plug-ins last."""
    return _among(_own_backends(), name) or _among(_plugins(_DATABASES), name)


def _among(modules: dict[str, str], name: str) -> Backend | None:
    for own in sorted(modules, key=lambda own: not name.startswith(own)):
        module = import_module(modules[own])
        if name in (own, *getattr(module, "ALIASES", ())):
            return cast(Backend, module)
    return None


def backend_names() -> list[str]:
    return [*_own_backends(), *_plugins(_DATABASES)]


def has_no_urls(name: str) -> bool:
    """Whether it is a database that is named without them, so that a URL of that scheme is SQLAlchemy's."""
    return _backend_kind(name) is not None


def _backend_kind(name: str) -> Backend | None:
    found = backend(name) if name in _own_backends() or name in _plugins(_DATABASES) else None
    return found if hasattr(found, "open_table") else None


def reads_files(name: str) -> bool:
    return name in _SUFFIXES.values()


def by_scheme(scheme: str) -> str | None:
    name = _ALIASES.get(scheme.lower(), scheme.lower())
    could_be_one = len(name) > 1 and name.isidentifier()  # not a drive letter, nor part of a path
    return name if name in _MODULES or (could_be_one and (has_no_urls(name) or name in _plugins(_SOURCES))) else None


def by_suffix(path: str) -> str:
    """A name that says nothing is left to the Parquet reader, which takes folders and names other files' kinds."""
    if path.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/")):
        return "csv"
    return _SUFFIXES.get(_suffix(path), "parquet")


def knows_suffix(path: str) -> bool:
    return _suffix(path) in _SUFFIXES


def _suffix(path: str) -> str:
    name = PurePath(path.lower())
    return (name.with_suffix("") if name.suffix in (".gz", ".zst") else name).suffix


@cache
def _own_backends() -> dict[str, str]:
    return {name: f"tieout.databases.{name}" for name in ("mysql", "postgres", "snowflake", "spark")}


@cache
def _plugins(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.module for point in entry_points(group=group)}
