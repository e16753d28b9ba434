"""The files of a Parquet data set, and the columns that its folders' names stand for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from tieout.engine import confinement
from tieout.model.errors import TieoutError
from tieout.model.facts import Note
from tieout.model.files import PARQUET_MARK, PARQUET_SUFFIXES, starts_with
from tieout.model.wording import counted
from tieout.sources.table import Spec

_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class Files:
    paths: list[Path]
    partitions: dict[str, list[str | None]]  # a value for each path
    notes: list[Note]


def find(spec: Spec) -> Files:
    path = spec.path
    if path.exists() and not path.is_dir():
        if not is_parquet(path):
            kinds = "csv:PATH, json:PATH, xlsx:PATH, sqlite:PATH:TABLE or duckdb:PATH:TABLE"
            raise TieoutError(f"{spec.label} is not a Parquet file; if it is another kind, say so with {kinds}")
        return Files([path], {}, [])
    root, listed = _listed(path, spec)
    for marker, name in _TABLE_FORMATS.items():
        if any(root.glob(marker)):
            raise TieoutError(f"{spec.label} is a {name} table, whose files include deleted rows; export it first")
    # Names that start with _ or . are the writers' bookkeeping, such as _SUCCESS and _temporary.
    data = [p for p in listed if not any(re.match(r"[_.][^=]*$", part) for part in p.relative_to(root).parts)]
    paths = [p for p in data if is_parquet(p)]
    if not paths:
        raise TieoutError(f"there are no Parquet files in {spec.label}")
    hidden = [
        p for p in set(listed) - set(data) if p.suffix.lower() in PARQUET_SUFFIXES and starts_with(p, PARQUET_MARK)
    ]
    left_out = {"not Parquet": set(data) - set(paths), "hidden by a name that starts with _ or .": hidden}
    notes = []
    for why, files in left_out.items():
        if files:
            which = counted(len(files), f"file is {why} and was", f"files are {why} and were")
            notes.append(Note(f"{spec.label}: {which} not compared: {min(files).relative_to(root)}", unchecked=True))
    return Files(paths, _partitions(paths, root), notes)


def _listed(path: Path, spec: Spec) -> tuple[Path, list[Path]]:
    """The folder that the user named, and the files below it that they meant."""
    if path.is_dir():
        return path, sorted(below(path))
    root = Path(*takewhile(lambda part: not re.search(r"[*?\[]", part), path.parts))
    while root != path and (root / path.relative_to(root).parts[0]).is_dir():  # a folder with [ in its name
        root /= path.relative_to(root).parts[0]
    if root == path:
        raise TieoutError(f"cannot read {spec.label}: there is no file {path}")
    found = root.glob(re.sub(r"\*\*(?=[^/\\])", "**/*", str(path.relative_to(root))))
    return root, sorted({file for match in found for file in below(match)})


def below(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Unlike rglob, this follows links, and does not pass over a folder that it may not read."""
    if not confinement.checked(path).is_dir():
        yield path
    elif (real := path.resolve()) not in above:
        for entry in path.iterdir():
            yield from below(entry, (*above, real))


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES or starts_with(path, PARQUET_MARK)


def _partitions(paths: list[Path], root: Path) -> dict[str, list[str | None]]:
    named = [
        {
            unquote(key): unquote(value)
            for key, sign, value in (p.partition("=") for p in path.relative_to(root).parts[:-1])
            if sign
        }
        for path in paths
    ]
    absent = ("", None, "__HIVE_DEFAULT_PARTITION__")
    keys = dict.fromkeys(key for values in named for key in values)
    return {key: [None if values.get(key) in absent else values[key] for values in named] for key in keys}
