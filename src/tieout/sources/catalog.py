"""Sources that hold many tables: a database, a workbook or a folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tieout import sources
from tieout.engine import Engine
from tieout.model.options import Spelling
from tieout.sources import folders, registry
from tieout.sources.table import Spec


@dataclass
class Catalog:
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # each in its mapping form
    other_files: dict[str, Path] = field(default_factory=dict)  # of no kind that is read


def is_folder(spec: Spec) -> bool:
    return spec.kind == "parquet" and spec.path.is_dir()


def holds_tables(source: Any, spec: Spec) -> bool:
    """Whether a source names no one table. `parquet:FOLDER` does."""
    if is_folder(spec):
        return "path" in sources.mapping_form(source)
    named = any(spec.settings.get(setting) for setting in ("table", "query", "sheet"))
    return not named and hasattr(registry.kind(spec.kind), "list_tables")


def read(source: Any, spec: Spec, engine: Engine) -> Catalog:
    settings = sources.mapping_form(source)
    with sources.reading(spec, engine):
        return _of_folder(settings, spec, engine) if is_folder(spec) else Catalog(_listed(settings, spec, engine))


def _listed(settings: Mapping[str, Any], spec: Spec, engine: Engine) -> dict[str, dict[str, Any]]:
    kind: Any = registry.kind(spec.kind)
    part = "sheet" if "sheet" in kind.SETTINGS else "table"
    return {name: {**settings, part: name} for name in kind.list_tables(spec, engine)}


def _of_folder(settings: Mapping[str, Any], folder: Spec, engine: Engine) -> Catalog:
    found = Catalog()
    for name, path in folders.members(folder.path):
        within = path.relative_to(folder.path)
        own = {**settings, "path": str(Path(folder.target) / within)}
        if path.is_dir():
            found.tables[name] = {"parquet": own.pop("path"), **own}
        elif not registry.knows_suffix(path.name):
            found.other_files[within.as_posix()] = path
        elif not holds_tables(own, spec := sources.parse(own, Spelling(), folder.base_dir)):
            found.tables[name] = own
        else:
            inner = read(own, spec, engine).tables
            alone = spec.kind == "xlsx" and len(inner) == 1
            found.tables |= {name if alone else f"{name}:{part}": source for part, source in inner.items()}
    return found
