"""Taking a snapshot, and comparing with one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tieout.diff.single_table import opened
from tieout.engine import Engine, Progress
from tieout.jobs.job import spec_of
from tieout.model import arguments, assumptions
from tieout.model.arguments import Names
from tieout.model.errors import TieoutError
from tieout.model.options import Escapes, Options
from tieout.snapshots.take import take
from tieout.sources import registry


@dataclass(frozen=True)
class Snapshot:
    """A snapshot that was written. It can be given wherever a table's path can."""

    path: Path
    rows: int
    key: tuple[str, ...]
    columns: tuple[str, ...]
    notes: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)


def snapshot(
    source: Any,
    output: str | PathLike[str],
    *,
    key: Names = None,
    cols: Names = None,
    ignore: Names = None,
    where: str | None = None,
    types: Mapping[str, str] | None = None,
    null: str | Iterable[str] = (),
    timezone: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    names: Names = None,
    escapes: Escapes | None = None,
    decimal_mark: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    first_year: int | None = None,
    memory: str | None = None,
) -> Snapshot:
    """Store a table's keys, row hashes and totals in `output`, a .tieout file that `verify` takes as a table."""
    given = dict(locals())
    del given["source"], given["output"]
    return write_snapshot(source, Path(output), arguments.options(**given))


def write_snapshot(source: Any, path: Path, options: Options, progress: Progress | None = None) -> Snapshot:
    if registry.by_suffix(str(path)) != "snapshot":
        raise TieoutError(f"a snapshot's name ends in .tieout, by which it is known later; {path} does not")
    spec = spec_of(source, options.read_options[0], options)
    with Engine(options.memory, progress) as engine:
        header = take(opened(spec, options, engine), path, options, engine)
    columns = tuple(each.column.name for each in header.columns)
    return Snapshot(path, header.rows, tuple(header.key), columns, tuple(assumptions.messages(header.notes)))
