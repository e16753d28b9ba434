"""Listing the tables of a source that holds many: a database, a workbook or a folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tieout import sources
from tieout.engine import Engine
from tieout.model.options import ReadOptions
from tieout.sources import folders, registry
from tieout.sources.kind import part_setting
from tieout.sources.location import Location
from tieout.sources.parquet import listing
from tieout.sources.table import Spec


@dataclass
class Catalog:
    """The tables of a database, a workbook or a folder, and whatever else it holds that is not compared."""

    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # each in its mapping form
    other_files: dict[str, Location] = field(default_factory=dict)  # of no kind that is read
    markers: list[Path] = field(default_factory=list)  # files that are known to hold no rows
    # What each object is that is no plain table, such as "view". Those that hold rows are among the tables too.
    other_objects: dict[str, str] = field(default_factory=dict)


def is_folder(spec: Spec) -> bool:
    """Whether a source is a folder. The registry gives a path without a known suffix the kind `parquet`."""
    return spec.kind == "parquet" and spec.location.is_folder()


def holds_tables(spec: Spec) -> bool:
    """Whether a source stands for many tables: a folder, or a database or workbook of which no part is named.

    A folder that is written as `parquet:FOLDER` is a single table.
    """
    if is_folder(spec):
        return "path" in spec.written
    named = any(spec.settings.get(setting) for setting in ("table", "query", "sheet"))
    return not named and registry.kind(spec.kind).list_tables is not None


def is_workbook(spec: Spec) -> bool:
    """Whether a source's tables are sheets. A workbook of one sheet stands for that sheet, whatever its name."""
    return part_setting(registry.kind(spec.kind)) == "sheet"


def are_parquet_tables(old: Spec, new: Spec, engine: Engine, *, keyed: bool) -> bool:
    """Whether the folders among two sources each hold the parts of one Parquet table, and not a table in each file.

    False if neither is a folder. `keyed` says that the user gave a key.
    """
    paths = [spec.path for spec in (old, new) if is_folder(spec)]
    if len(paths) == 2:
        return folders.are_one_table_each(paths[0], paths[1], engine, keyed=keyed)
    return any(map(folders.has_parts, paths))


def holds_only_parquet(spec: Spec) -> bool:
    """Whether a source is a folder with nothing but Parquet data in it."""
    return is_folder(spec) and folders.holds_only_parquet(spec.path)


def parquet_files(folder: Spec) -> set[Path]:
    """The Parquet files that are read when a folder is taken for one table, by their paths within it."""
    return {path.relative_to(folder.path) for path in listing.find(folder).paths}


def members(folder: Spec) -> list[tuple[str, Location]]:
    """What could be a table in a folder, by name: each file of a known kind, and each folder that is one table."""
    found = folders.members(folder.path)
    return [(name, Location(path)) for name, path in found if path.is_dir() or registry.knows_suffix(path.name)]


def table_names(spec: Spec, engine: Engine) -> list[str]:
    """The names of a source's tables or sheets. It is empty for a kind that cannot list any."""
    list_tables = registry.kind(spec.kind).list_tables
    return list_tables(spec, engine) if list_tables else []


def read(spec: Spec, engine: Engine) -> Catalog:
    """List the tables of a database, a workbook or a folder."""
    with sources.reading(spec, engine):
        if is_folder(spec):
            return _read_folder(spec, engine)
        return Catalog(
            _table_sources(spec, engine), other_objects=dict(registry.kind(spec.kind).other_objects(spec, engine))
        )


def _table_sources(spec: Spec, engine: Engine) -> dict[str, dict[str, Any]]:
    """For each table or sheet of a source, by name, the mapping form of a source for just that one."""
    part = part_setting(registry.kind(spec.kind)) or "table"
    return {name: {**spec.written, part: name} for name in table_names(spec, engine)}


def _read_folder(folder: Spec, engine: Engine) -> Catalog:
    """The catalog of a folder, including the tables of the databases and workbooks that lie in it."""
    found = Catalog()
    for name, path in folders.members(folder.path, passed=found.markers):
        within = path.relative_to(folder.path)
        own = {**folder.written, "path": str(Path(folder.target) / within)}
        if path.is_dir():
            found.tables[name] = {"parquet": own.pop("path"), **own}
        elif not registry.knows_suffix(path.name):
            found.other_files[within.as_posix()] = folder.location.child(within)
        elif not holds_tables(spec := sources.parse(own, ReadOptions(), folder.base_dir)):
            found.tables[name] = own
        else:
            inner = read(spec, engine)
            alone = is_workbook(spec) and len(inner.tables) == 1
            found.tables |= {name if alone else f"{name}:{part}": source for part, source in inner.tables.items()}
            found.other_objects |= {f"{name}:{part}": kind for part, kind in inner.other_objects.items()}
    return found
