"""Which module reads which kind of source."""

from functools import cache
from importlib import import_module
from pathlib import PurePath
from typing import Any, Protocol, cast

from tieout.engine import Engine
from tieout.sources.table import Spec, Table

_MODULES = {
    "csv": "delimited",
    "parquet": "parquet",
    "json": "json_records",
    "xlsx": "workbook",
    "sqlite": "sqlite",
    "duckdb": "duckdb_file",
    "snapshot": "snapshot",
    "url": "databases",
    "snowflake": "databases.snowflake",
    "spark": "databases.spark",
    "api": "rest",
    "dbt": "dbt",
    "frame": "frames",
}
_ALIASES = {"tsv": "csv", "jsonl": "json", "ndjson": "json"}
_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite"),
    ".duckdb": "duckdb",
    ".tieout": "snapshot",
}


class Kind(Protocol):
    SETTINGS: tuple[str, ...]  # what its mapping form may hold, besides what every source's may

    def parse(self, scheme: str, rest: str) -> dict[str, Any]:
        """The mapping form of `scheme:rest`."""

    def open_table(self, spec: Spec, engine: Engine) -> Table: ...


def kind(name: str) -> Kind:
    return cast(Kind, import_module(f"tieout.sources.{_MODULES[name]}" if name in _MODULES else _plugins()[name]))


def schemes() -> list[str]:
    return [name for name in (*_MODULES, *_plugins()) if name != "frame"]


def reads_files(name: str) -> bool:
    return name in _SUFFIXES.values()


def by_scheme(scheme: str) -> str | None:
    name = _ALIASES.get(scheme.lower(), scheme.lower())
    could_be_one = len(name) > 1 and name.isidentifier()  # not a drive letter, nor part of a path
    return name if name in _MODULES or (could_be_one and name in _plugins()) else None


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
def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.module for point in entry_points(group="tieout.sources")}
