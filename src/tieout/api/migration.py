"""Comparing every table of one database, workbook or folder with its namesake in another."""

import filecmp
from collections import Counter
from dataclasses import dataclass, replace

from tieout.api.job import Job
from tieout.api.workers import check_all
from tieout.engine import Engine, Progress
from tieout.equality import names
from tieout.model.errors import TieoutError
from tieout.model.options import Batch, Options
from tieout.model.results import Finding, Severity, TableResult
from tieout.sources import catalog, folders, registry
from tieout.sources.catalog import Catalog
from tieout.sources.table import Spec

_OF_ONE_TABLE = ("name", "cols", "expect_change", "tolerances", "source", "rows_out")
_OF_SOME_TABLES = ("key", "ignore", "map", "types")
PARTLY_LISTED = "It may have tables that this user is not shown; let it see them all, or list them in a config"


@dataclass(frozen=True)
class Migration:
    specs: tuple[Spec, Spec]
    before: Catalog
    after: Catalog
    partners: dict[str, str]
    partly_listed: list[str]  # the sources that may have tables which their user is not shown

    @property
    def missing(self) -> list[str]:
        return [name for name in self.before.tables if name not in self.partners]

    @property
    def new(self) -> list[str]:
        taken = set(self.partners.values())
        return [name for name in self.after.tables if name not in taken]

    @property
    def unread(self) -> list[str]:
        """Files of no known kind, unless both sides have them byte for byte."""
        old, new = self.before.other_files, self.after.other_files
        same = {name for name in old.keys() & new.keys() if filecmp.cmp(old[name], new[name], shallow=False)}
        return sorted((old.keys() | new.keys()) - same)


def plan(old: Spec, new: Spec, options: Options) -> Migration | None:
    """The tables of two sources, paired. None where the sources are one table each."""
    if not (catalog.holds_tables(old) and catalog.holds_tables(new)):
        return None
    with Engine() as engine:
        engine.show_sql = options.show_sql
        if _are_parquet_tables(old, new, engine, keyed=bool(options.key)):
            return None
        first, second = catalog.read(old, engine), catalog.read(new, engine)
        partly_listed = [spec.label for spec in (old, new) if registry.kind(spec.kind).may_hide_tables(spec, engine)]
    partners = _partners(list(first.tables), list(second.tables))
    if any(workbooks := [catalog.is_workbook(spec) for spec in (old, new)]):
        lone_sheets = all(workbooks) and len(first.tables) == len(second.tables) == 1
        if lone_sheets or not partners:
            return None
    if not (first.tables or second.tables):
        raise TieoutError(f"there is no table in {old.label}, nor in {new.label}")
    return Migration((old, new), first, second, partners, partly_listed)


def _are_parquet_tables(old: Spec, new: Spec, engine: Engine, *, keyed: bool) -> bool:
    paths = [spec.path for spec in (old, new) if catalog.is_folder(spec)]
    if len(paths) == 2:
        return folders.are_one_table_each(paths[0], paths[1], engine, keyed=keyed)
    return any(map(folders.has_parts, paths))


def _partners(before: list[str], after: list[str]) -> dict[str, str]:
    """As columns are paired. If one side has no schemas, then also by the name without its schema."""
    partners = names.pair(before, after)
    if all(any("." in name for name in side) for side in (before, after)):
        return partners
    old, new = (
        _unqualified([name for name in side if name not in taken])
        for side, taken in ((before, set(partners)), (after, set(partners.values())))
    )
    return partners | {old[left]: new[right] for left, right in names.pair(old, new).items()}


def _unqualified(qualified: list[str]) -> dict[str, str]:
    bare = [name.rpartition(".")[2].strip('"`') for name in qualified]
    counts = Counter(bare)
    return {short: name for short, name in zip(bare, qualified, strict=True) if counts[short] == 1}


def check(migration: Migration, options: Options, batch: Batch, progress: Progress | None) -> list[TableResult]:
    return [*_compared(migration, options, batch, progress), *_uncompared(migration)]


def _compared(migration: Migration, options: Options, batch: Batch, progress: Progress | None) -> list[TableResult]:
    for option in _OF_ONE_TABLE:
        if getattr(options, option):
            advice = "name a table, or write a config with `tieout init BEFORE AFTER`"
            raise TieoutError(f"'{option}' is for one table, and these sources hold several; {advice}")
    jobs = [
        Job.of(source, migration.after.tables[partner], replace(options, name=name, optional=_OF_SOME_TABLES))
        for name, source in migration.before.tables.items()
        if (partner := migration.partners.get(name))
    ]
    return [
        outcome if isinstance(outcome, TableResult) else _failed(job, outcome)
        for job, outcome in zip(jobs, check_all(jobs, progress, batch), strict=True)
    ]


def _failed(job: Job, error: TieoutError) -> TableResult:
    before, after = (spec.label for spec in job.specs)
    return TableResult.failed(job.options.name or after, before, after, error)


def _uncompared(migration: Migration) -> list[TableResult]:
    before, after = (spec.label for spec in migration.specs)
    kinds: list[tuple[list[str], str, Severity, str]] = [
        (migration.missing, "schema", "block", f"The table is missing: it is only in {before}"),
        (migration.new, "coverage", "review", f"The table was not compared: it is only in {after}"),
        (migration.unread, "coverage", "review", "The file is of no kind that is read, and has no identical copy"),
        (migration.partly_listed, "coverage", "review", PARTLY_LISTED),
    ]
    return [
        TableResult(name=name, before=before, after=after, findings=[Finding(check, severity, message)])
        for found, check, severity, message in kinds
        for name in found
    ]
