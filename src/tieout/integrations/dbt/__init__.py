"""Comparing the models that a change to a dbt project can have touched."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tieout import sources
from tieout.api.run import run_entries
from tieout.api.workers import Batch
from tieout.config.file import Entry, entry_of
from tieout.engine import Progress
from tieout.integrations.dbt import changes, lineage
from tieout.integrations.dbt.keys import Keys
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Options, Spelling
from tieout.model.results import Finding, RunResult, Severity, TableResult
from tieout.sources.dbt import manifest
from tieout.sources.dbt.manifest import Manifest, Node
from tieout.sources.dbt.profiles import Profile


@dataclass(frozen=True, kw_only=True)
class Builds:
    """Two builds of one project: `state` and `against` are before, `manifest` and `target` after."""

    state: Path
    against: str | None = None
    manifest: Path | None = None
    target: str | None = None
    project_dir: Path = Path()
    profiles_dir: Path | None = None

    def source(self, id: str, known: Manifest, target: str | None) -> dict[str, Any]:
        paths = {"manifest": known.path, "project_dir": self.project_dir, "profiles_dir": self.profiles_dir}
        return {"dbt": id, "target": target, **{name: path.absolute() for name, path in paths.items() if path}}


def compare(
    builds: Builds,
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
    adapt: Callable[[Options], Options] = lambda options: options,
    progress: Progress | None = None,
    batch: Batch | None = None,
) -> RunResult:
    """Compare the models that changed and those downstream, or else those that `select` names."""
    started = time.perf_counter()
    profile = Profile(builds.project_dir, builds.profiles_dir)
    for target in (builds.against, builds.target):
        profile.target(target)
    old, new = manifest.read(builds.state), manifest.read(builds.manifest or builds.project_dir / "target")
    if old.path.samefile(new.path):
        raise TieoutError(f"--state names this build's own manifest, {new.path}; it needs that of the build before")
    wanted = _named(select, new) if select else changes.affected(old, new)
    ids = [id for id in lineage.in_order(new) if id in wanted and not manifest.is_ephemeral(new.built[id])]
    excluded, keys = _named(exclude, new), Keys(new)
    planned = {
        id: _uncompared(new.built[id], "info", "Not compared, as asked")
        if id in excluded
        else _planned(id, builds, old, new, keys)
        for id in ids
    }
    entries = {id: each for id, each in planned.items() if isinstance(each, Entry)}
    compared = dict(zip(entries, run_entries(list(entries.values()), (), adapt, progress, batch).tables, strict=True))
    results = {id: each if isinstance(each, TableResult) else compared[id] for id, each in planned.items()}
    lineage.mark_origins(results, new)
    tables = list(results.values())
    if not select:
        tables += [_uncompared(node, "review", "The model was removed") for node in changes.removed(old, new)]
    if not tables:
        nothing = Finding("coverage", "info", "No model has changed, so no table was compared")
        tables = [TableResult(name=new.project, before=str(old.path), after=str(new.path), findings=[nothing])]
    return RunResult(tables, time.perf_counter() - started)


def _named(patterns: Sequence[str], known: Manifest) -> set[str]:
    names = {id: manifest.name(node) for id, node in known.built.items() if not manifest.is_ephemeral(node)}
    found: set[str] = set()
    for pattern in patterns:
        if not (ids := {id for id, name in names.items() if fnmatchcase(name, pattern.removesuffix("+"))}):
            raise unknown("dbt model", pattern, names.values(), place=str(known.path))
        found |= lineage.with_descendants(ids, known) if pattern.endswith("+") else ids
    return found


def _planned(id: str, builds: Builds, old: Manifest, new: Manifest, keys: Keys) -> Entry | TableResult:
    node = new.built[id]
    if id not in old.built or manifest.is_ephemeral(old.built[id]):
        return _uncompared(node, "review", "The model is new, so there is no table to compare it with")
    before, after = builds.source(id, old, builds.against or builds.target), builds.source(id, new, builds.target)
    name, place = manifest.name(node), f"meta.tieout of {manifest.name(node)}: "
    try:
        declared = (node["config"].get("meta") or node.get("meta") or {}).get("tieout") or {}
        if not isinstance(declared, dict) or {"name", "before", "after"} & set(declared):
            raise TieoutError(f"{place}should be a mapping of a table's options, without name, before and after")
        entry = entry_of({"key": keys.of(node), **declared, "name": name, "before": before, "after": after}, place)
        first, second = (sources.parse(side, Spelling()) for side in (before, after))
        if (first.target, first.settings) == (second.target, second.settings):
            raise TieoutError("both builds name the same table; were they built for different targets?")
    except TieoutError as error:
        return TableResult.failed(name, f"dbt:{name}", f"dbt:{name}", error)
    return replace(entry, options=replace(entry.options, base_dir=builds.project_dir.absolute()))


def _uncompared(node: Node, severity: Severity, why: str) -> TableResult:
    name = manifest.name(node)
    return TableResult(name=name, before=None, after=f"dbt:{name}", findings=[Finding("coverage", severity, why)])
