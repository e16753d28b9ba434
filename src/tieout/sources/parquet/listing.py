"""The files of a Parquet data set, and the columns that its folders' names stand for."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from tieout.engine import confinement
from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError
from tieout.model.facts import Note
from tieout.model.files import PARQUET_MARK, PARQUET_SUFFIXES, UNREAD_WORKBOOK_SUFFIXES, starts_with
from tieout.model.wording import counted
from tieout.sources import markers
from tieout.sources.table import Spec


@dataclass(frozen=True)
class Files:
    """The files of a Parquet data set, its partition columns, and notes on what was left out."""

    paths: list[Path]
    partitions: dict[str, list[str | None]]  # a value for each path
    notes: list[Note]


def find(spec: Spec) -> Files:
    """List the Parquet files that a source names by a file, a folder or a pattern. Raises if there is none."""
    path = spec.path
    if path.exists() and not path.is_dir():
        if not is_parquet(path):
            if path.suffix.lower() in UNREAD_WORKBOOK_SUFFIXES:
                raise TieoutError(f"{spec.label} is a kind of workbook that tieout does not read; save it as .xlsx")
            kinds = "csv:PATH, json:PATH, xlsx:PATH, sqlite:PATH:TABLE or duckdb:PATH:TABLE"
            raise TieoutError(f"{spec.label} is not a Parquet file; if it is another kind, say so with {kinds}")
        _refuse_lake_tables([path], spec.label)
        return Files([path], {}, [])
    root, listed = _listed(path, spec)
    _refuse_lake_tables([root, *listed], spec.label)
    marked = {file: marker for file in listed if (marker := _marker_of(file, root))}
    hidden = {file for file in listed if any(map(is_hidden, file.relative_to(root).parts))} - marked.keys()
    data = [file for file in listed if file not in marked and file not in hidden]
    paths = list(filter(is_parquet, data))
    if not paths:
        raise TieoutError(f"there are no Parquet files in {spec.label}")
    notes: list[Note] = [*markers.passed_over(marked.values(), spec.label)]
    if path.is_dir() and "path" in spec.written and len(paths) > 1:
        notes.append(pooled(spec.label, "the folder is compared as one table"))
    left_out = {"not Parquet": set(data) - set(paths), "hidden by a name that starts with _ or .": hidden}
    for why, files in left_out.items():
        if files:
            which = counted(len(files), f"file is {why} and was", f"files are {why} and were")
            skipped = Assumption(subject="files", choice=f"{which} not compared", evidence=why, source=spec.label)
            notes.append(skipped.decisive(f"{spec.label}: {skipped.choice}: {min(files).relative_to(root)}"))
    return Files(paths, _partitions(paths, root), notes)


def pooled(label: str, evidence: str) -> Assumption:
    """The assumption that a folder's files are the parts of one table."""
    choice = "its files are parts of one table, and a row may be in any of them"
    return Assumption(
        subject="files", choice=choice, evidence=evidence, option="a config that lists the files", source=label
    )


def is_hidden(name: str) -> bool:
    """Whether Spark, Hive and Arrow pass over a file or folder of this name when they read a table."""
    return name.startswith(("_", ".")) and "=" not in name


def _marker_of(file: Path, root: Path) -> Path | None:
    """The marker, such as _SUCCESS or .git, that this file is or lies in below `root`. None if there is none."""
    return next(filter(markers.is_marker, (file, *file.parents[: len(file.relative_to(root).parts) - 1])), None)


def _refuse_lake_tables(paths: list[Path], label: str) -> None:
    """Raise if a path lies in a lake table, such as Delta, of which only the log tells the current rows."""
    files = {Path(os.path.normpath(path.absolute())) for path in paths}
    files |= {path.resolve() for path in paths if path.is_symlink()}
    folders = {each for folder in {file.parent for file in files} for each in (folder, folder.resolve())}
    for path in sorted(files | folders | {above for folder in folders for above in folder.parents}):
        if format := markers.table_format(path):
            article = "an" if format[0] in "AEIOU" else "a"
            raise TieoutError(
                f"{label} holds files of {article} {format} table, which include deleted rows; export the table first",
                detail=f"that shows in {path}",
            )


def _listed(path: Path, spec: Spec) -> tuple[Path, list[Path]]:
    """The root folder of a source's folder or glob pattern, and all files in the folder or matched by the pattern."""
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
    """All files at or below a path. Unlike rglob, it follows links, and raises at a folder that it may not read."""
    if not confinement.checked(path).is_dir():
        yield path
    elif (real := path.resolve()) not in above:
        for entry in path.iterdir():
            yield from below(entry, (*above, real))


def is_parquet(path: Path) -> bool:
    """Whether a file is Parquet, by its suffix or by its first bytes."""
    return path.suffix.lower() in PARQUET_SUFFIXES or starts_with(path, PARQUET_MARK)


def _partitions(paths: list[Path], root: Path) -> dict[str, list[str | None]]:
    """For each partition column in folder names such as day=1, its value for each path."""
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
