"""Which tables go into each file of totals."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tieout.jobs.job import spec_of
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Options
from tieout.model.totals import Request
from tieout.sources import catalog, folders, registry
from tieout.sources.kind import part_setting
from tieout.sources.table import Spec


@dataclass(frozen=True)
class Task:
    """One output."""

    name: str
    specs: list[Spec]
    tables: list[str]  # their names in the other system
    request: Request
    place: str = ""

    @classmethod
    def of(cls, source: Any, request: Request, options: Options, table: str | None = None) -> "Task":
        spec = spec_of(source, options.read_options[0], options)
        own = spec.settings.get("table") or spec.settings.get("sheet")
        if not own and registry.reads_files(spec.kind) and not spec.settings.get("query"):
            own = re.sub(r"\..*", "", spec.path.name)
        return cls(spec.label, [spec], list(filter(None, [table or own])), request)


@contextmanager
def placed(task: Task) -> Iterator[None]:
    try:
        yield
    except TieoutError as error:
        raise TieoutError(task.place + error.message, detail=error.detail) from error.__cause__


def configured(
    config: Path, source: Any, options: Options, *, parameters: Path | None = None, only: Sequence[str] = ()
) -> tuple[list[Task], Path]:
    """The entries of a dbSum.yaml, and the folder for their files."""
    from tieout.compat import dbsum
    from tieout.config.variables import Variables

    read = dbsum.load(config, parameters)
    if source is None:
        source = Variables().expand(read.source) if read.source else "."
        options = replace(options, base_dir=config.parent)
    for name in only:
        if name not in (known := [entry.name for entry in read.entries]):
            raise unknown("output", name, known, place=str(config))
    tasks = [Task(e.name, [], list(e.tables), e.request, e.place) for e in read.entries if not only or e.name in only]
    for task in tasks:
        with placed(task):
            task.specs.extend(_table_in(source, table, options) for table in task.tables)
    tables = {table.casefold() for task in tasks for table in task.tables}
    if len(tables) > 1 == len(labels := {spec.label for task in tasks for spec in task.specs}):
        raise TieoutError(f"{labels.pop()} is one table, and {config} names several; give a database or folder, or -t")
    return tasks, read.folder


def _table_in(source: Any, table: str, options: Options) -> Spec:
    """A table of a database or a workbook, or a file or folder within a folder."""
    spec = spec_of(source, options.read_options[0], options)
    if catalog.is_folder(spec) and catalog.holds_tables(spec):
        if (spec.path / table).exists():
            return spec_of({"path": str(spec.path / table), "where": spec.where}, spec.read_options, Options())
        members = [
            each for each in folders.members(spec.path) if each[1].is_dir() or registry.knows_suffix(each[1].name)
        ]
        found = [path for name, path in members if table.casefold() in (name.casefold(), path.name.casefold())]
        if found[1:]:
            raise TieoutError(f"the table '{table}' could be {' or '.join(map(str, found))}; name one with tableName")
        if not found:
            raise unknown("table", table, [name for name, _ in members], place=f"the folder {spec.path}")
        return spec_of({"path": str(found[0]), "where": spec.where}, spec.read_options, Options())
    kind = registry.kind(spec.kind)
    part = part_setting(kind)
    if part is None or spec.settings.get(part) or spec.settings.get("query"):
        return spec  # one table, which stands for whichever the entry names
    settings = {**spec.settings, part: table}
    return replace(spec, settings=settings, label=kind.label(spec.target, settings) or f"{spec.label}:{table}")
