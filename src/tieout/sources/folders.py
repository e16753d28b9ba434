"""Telling a folder of several tables from a folder that holds the parts of one Parquet table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from tieout.engine import Engine
from tieout.engine.sql import file_literal
from tieout.sources import markers
from tieout.sources.parquet import listing

# What makes a part's name unique: a UUID, a long hexadecimal id, or the query id of Trino or Athena.
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d{8}_\d{6}_\d{5}_[0-9a-z]{5}")
# The only words in the names that Spark, Hive, DuckDB, Dask and warehouses give to parts.
_PART_WORDS = {"part", "chunk", "data", "bucket", "copy", "tid", "c", "m", "r", "gz", "gzip", "lz", "brotli", "snappy"}
_SHARD_NUMBER = re.compile(r"(?<!\d)0{4}|part[-_.]?0")  # as in orders-000000000001, which no person would write


def entries(folder: Path) -> list[Path]:
    """A folder's files and subfolders in order, without markers such as _SUCCESS."""
    return sorted(entry for entry in folder.iterdir() if not markers.is_marker(entry))


def stem(entry: Path) -> str:
    """The table name of a file or folder: orders.csv.gz and orders.snappy.parquet both give `orders`."""
    if entry.is_dir():
        return entry.name
    return re.sub(r"(?i)(?:\.snappy|\.zstd)?\.\w+(?:\.gz|\.zst)?$", "", entry.name) or entry.name


def has_parts(folder: Path) -> bool:
    """Whether a folder's names show it to be one Parquet table: only numbers, ids or partitions tell its files apart.

    A lake table, such as Delta, counts as one too.
    """
    if markers.table_format(folder):  # one table, which the reader refuses
        return True
    found = [entry for entry in entries(folder) if not listing.is_hidden(entry.name) and _holds_parquet(entry)]
    others = [entry for entry in found if not (entry.is_dir() and "=" in entry.name)]  # than partition folders
    if not others:
        return bool(found) and not any(_holds_named_files(partition, folder) for partition in found)
    files = [file for entry in others for file in listing.below(entry) if _is_part_candidate(file, folder)]
    paths = [_without_ids(file.parent.relative_to(folder) / stem(file)) for file in files]
    if all(_words(path) <= _PART_WORDS and re.search(r"\d", path) for path in paths):
        return bool(paths)
    # Other words are a prefix, if all files have the same and a writer has numbered them: orders-00001, or 2026/orders.
    numbered = all(_SHARD_NUMBER.search(path) for path in paths) or not any(_words(entry.name) for entry in others)
    return numbered and len({re.sub(r"\d+", "", path) for path in paths}) == 1


def _holds_named_files(partition: Path, folder: Path) -> bool:
    """Whether the Parquet files in a partition have different words in their names: day=1/active and day=1/closed.

    Ids and words such as "part" do not count, nor do files that are hidden below `folder`.
    """
    names = defaultdict(set)
    for file in listing.below(partition):
        if _is_part_candidate(file, folder):
            pieces = re.split(r"[\W_]+", _without_ids(file.relative_to(partition).with_name(stem(file))))
            partitions = tuple(name for name in file.parent.parts if "=" in name)
            names[partitions].add(frozenset(filter(str.isalpha, pieces)) - _PART_WORDS)
    return any(len(each) > 1 for each in names.values())


def _is_part_candidate(file: Path, folder: Path) -> bool:
    """Whether a file below this folder is Parquet, and is not hidden by its own name or a folder's."""
    return not any(map(listing.is_hidden, file.relative_to(folder).parts)) and listing.is_parquet(file)


def _without_ids(path: Path) -> str:
    """A path in lower case, with zeros for its ids, and without its partition folders, whose values become columns."""
    folders = [name for name in path.parent.parts if "=" not in name]
    return _ID.sub("00000", "/".join([*folders, path.name]).casefold())


def _words(name: str) -> set[str]:
    """The runs of letters in a name."""
    return set(re.findall(r"[^\W\d_]+", name))


def holds_only_parquet(folder: Path) -> bool:
    """Whether a folder has entries, and each is a Parquet file or a folder with one in it."""
    found = entries(folder)
    return bool(found) and all(map(_holds_parquet, found))


def are_one_table_each(before: Path, after: Path, engine: Engine, *, keyed: bool) -> bool:
    """Whether two folders are each one table, between whose files rows may move.

    Otherwise each file is a table of its own. `keyed` says that the user gave a key.
    """
    if has_parts(before) or has_parts(after):
        return True
    if not (holds_only_parquet(before) and holds_only_parquet(after)):
        return False
    old, new = entries(before), entries(after)
    if any(entry.is_dir() and not has_parts(entry) for entry in (*old, *new)):
        return False
    old_names, new_names = ({stem(entry).casefold() for entry in side} for side in (old, new))
    if len(old) == len(new) == 1:
        return keyed or old_names != new_names
    if old_names == new_names:
        return False
    # One name with other numbers, as in sales_1 and sales_2 against sales_1 to sales_3: the rows were split anew.
    around_number = {tuple(re.split(r"\d+", name)) for name in old_names | new_names}
    renumbered = len(around_number) == 1 and len(around_number.pop()) == 2
    return renumbered and len({_column_names(entry, engine) for entry in old[:5]}) == 1


def members(folder: Path, above: tuple[Path, ...] = (), passed: list[Path] | None = None) -> Iterator[tuple[str, Path]]:
    """The name and path of each file below a folder, and of each subfolder that is one table.

    The markers that are passed over are added to `passed`. `above` holds the parent folders, to stop at looping links.
    """
    found = entries(folder)
    if passed is not None:
        passed += set(folder.iterdir()) - set(found)
    uses = Counter(name for entry in found for name in {stem(entry), entry.name})
    for entry in found:
        name = stem(entry) if uses[stem(entry)] == 1 else entry.name
        if not entry.is_dir() or has_parts(entry):
            yield name, entry
        elif (real := entry.resolve()) not in above:
            yield from ((f"{name}/{inner}", path) for inner, path in members(entry, (*above, real), passed))


def _holds_parquet(entry: Path) -> bool:
    """Whether a path is a Parquet file, or a folder with one at any depth."""
    return any(map(listing.is_parquet, listing.below(entry)))


def _column_names(entry: Path, engine: Engine) -> tuple[str, ...]:
    """The field names in the schema of the first Parquet file at or below a path."""
    first = next(filter(listing.is_parquet, listing.below(entry)))
    return tuple(name for (name,) in engine.rows(f"select name from parquet_schema({file_literal(first)})")[1:])
