"""A folder of tables, and how it is told from the parts of one Parquet table."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tieout.engine import Engine
from tieout.engine.sql import file_literal
from tieout.sources import registry
from tieout.sources.parquet import listing

# As Spark, DuckDB, Dask, Hive and warehouses name the files of one table, and partitions by value or by date.
_PART = re.compile(r"(?i)(?:part|chunk)[-_.]?[0-9].*|data[-_][0-9][-_0-9]*|.*=.*|[0-9][-_0-9]*|[-_0-9a-f]{16,}")


def entries(folder: Path) -> list[Path]:
    """Names that start with a dot or ~$, and markers such as _SUCCESS, are programs' bookkeeping."""
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith((".", "~$")) and not (entry.name[0] == "_" and _is_marker(entry))
    )


def _is_marker(entry: Path) -> bool:
    return entry.is_file() and not registry.knows_suffix(entry.name)


def stem(entry: Path) -> str:
    return entry.name if entry.is_dir() else re.sub(r"(?i)(?:\.snappy|\.zstd)?\.\w+(?:\.gz|\.zst)?$", "", entry.name)


def has_parts(folder: Path) -> bool:
    """Whether its names show it to be one Parquet table."""
    found = [entry for entry in entries(folder) if _holds_parquet(entry)]
    return bool(found) and all(_PART.fullmatch(stem(entry)) or entry.name[0] == "_" for entry in found)


def are_one_table_each(before: Path, after: Path, engine: Engine, *, keyed: bool) -> bool:
    if has_parts(before) or has_parts(after):
        return True
    listed = [entries(before), entries(after)]
    if not all(found and all(map(_holds_parquet, found)) for found in listed):
        return False
    old, new = ({stem(entry).casefold() for entry in found} for found in listed)
    # Numbered files under the same names may as well be tables, whose rows must not pass for each other's.
    numbered = len({re.sub("[0-9]+", "", name) for name in old | new}) == 1 and (keyed or old != new)
    return not old & new or (numbered and len({_columns(entry, engine) for entry in listed[0][:5]}) == 1)


def members(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[str, Path]]:
    """Each file, and each folder that is one table, by its name below the folder."""
    found = entries(folder)
    stems = Counter(map(stem, found))
    for entry in found:
        name = stem(entry) if stems[stem(entry)] == 1 else entry.name
        if not entry.is_dir() or has_parts(entry):
            yield name, entry
        elif (real := entry.resolve()) not in above:
            yield from ((f"{name}/{inner}", path) for inner, path in members(entry, (*above, real)))


def _holds_parquet(entry: Path) -> bool:
    return any(map(listing.is_parquet, listing.below(entry)))


def _columns(entry: Path, engine: Engine) -> tuple[str, ...]:
    first = next(filter(listing.is_parquet, listing.below(entry)))
    return tuple(name for (name,) in engine.rows(f"select name from parquet_schema({file_literal(first)})")[1:])
