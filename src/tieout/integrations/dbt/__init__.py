"""Comparing the models that a change to a dbt project can have touched."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tieout import sources
from tieout.api.run import run_entries
from tieout.config.file import Entry, entry_of
from tieout.engine import Progress
from tieout.integrations.dbt import changes, lineage, snapshots
from tieout.integrations.dbt.keys import Keys
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Batch, Options, Spelling
from tieout.model.results import Finding, RunResult, Severity, TableResult
from tieout.model.wording import abridged
from tieout.sources.dbt import manifest
from tieout.sources.dbt.manifest import Manifest, Node
from tieout.sources.dbt.profiles import Profile, Target

_MOST_NAMED = 20
_UNBUILT = "Not built, so not compared, though a var or macro may differ; build or --exclude them"
# As tieout, Snowflake and Spark say it.
_NO_TABLE = re.compile("unknown table|does not exist or not authorized|TABLE_OR_VIEW_NOT_FOUND")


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
    targets = profile.target(builds.against or builds.target), profile.target(builds.target)
    old, new = manifest.read(builds.state), manifest.read(builds.manifest or profile.output)
    if old.path.samefile(new.path):
        raise TieoutError(f"--state names this build's own manifest, {new.path}; it needs that of the build before")
    wanted = _named(select, new) if select else changes.affected(old, new)
    doubtful = set() if select else changes.in_doubt(old, new) - wanted
    ids = [id for id in lineage.in_order(new) if id in wanted or id in doubtful]
    ids = [id for id in ids if not manifest.is_ephemeral(new.built[id])]
    removed = [] if select else list(changes.removed(old, new))
    excluded, keys = _named(exclude, new, old), Keys(new)
    failed, chosen = new.failed(), [id for id in ids if id not in excluded]
    deferred = {id for id in chosen if new.built[id].get("deferred")}
    planned = {id: _planned(id, builds, targets, old, new, keys, failed) for id in chosen if id not in deferred}
    entries = {id: each for id, each in planned.items() if isinstance(each, Entry)}
    compared = dict(zip(entries, run_entries(list(entries.values()), (), adapt, progress, batch).tables, strict=True))
    results = {id: each if isinstance(each, TableResult) else compared[id] for id, each in planned.items()}
    unbuilt = [id for id, each in results.items() if id in doubtful and _not_built(new.built[id], each)]
    unbuilt += sorted(deferred)
    lineage.mark_origins(results, new)
    tables = [each for id, each in results.items() if id not in unbuilt]
    tables += [_uncompared(old.built[id], "The model was removed") for id in removed if id not in excluded]
    nodes = old.built | new.built
    notes = [
        *_left_out("info", "Not compared, as asked", [nodes[id] for id in (*ids, *removed) if id in excluded]),
        *_left_out("review", _UNBUILT, [nodes[id] for id in unbuilt]),
    ]
    if notes or not tables:
        notes = notes or [Finding("coverage", "info", "No model has changed, so no table was compared")]
        tables.append(TableResult(name=new.project, before=str(old.path), after=str(new.path), findings=notes))
    return RunResult(tables, time.perf_counter() - started)


def _not_built(node: Node, result: TableResult) -> bool:
    """A build of only the changed models has no table for the others."""
    return not node.get("build_path") and bool(_NO_TABLE.search(result.error or ""))


def _left_out(severity: Severity, why: str, nodes: list[Node]) -> list[Finding]:
    """A note on the project, since a model that was not compared has not passed."""
    names = list(map(manifest.name, nodes))
    message = f"{why}: {abridged(names, _MOST_NAMED)}" if names else ""
    return [Finding("coverage", severity, message, metrics={"models": names})] if names else []


def _named(patterns: Sequence[str], known: Manifest, earlier: Manifest | None = None) -> set[str]:
    nodes = (earlier.built if earlier else {}) | known.built
    found: set[str] = set()
    for pattern in patterns:
        name, downstream = pattern.removesuffix("+"), pattern.endswith("+")
        ids = {id for id, node in nodes.items() if fnmatchcase(manifest.name(node), name) or node["name"] == name}
        if not ids:
            raise unknown("dbt model", pattern, map(manifest.name, nodes.values()), place=str(known.path))
        ids = lineage.with_descendants(ids, known) if downstream else ids
        if not earlier and all(manifest.is_ephemeral(nodes[id]) for id in ids):
            raise TieoutError(f"the dbt model '{name}' is ephemeral, so it has no table")
        found |= ids
    return found


def _planned(
    id: str, builds: Builds, targets: Sequence[Target], old: Manifest, new: Manifest, keys: Keys, failed: set[str]
) -> Entry | TableResult:
    node = new.built[id]
    if id not in old.built or manifest.is_ephemeral(old.built[id]):
        return _uncompared(node, "The model is new, so there is no table to compare it with")
    before, after = builds.source(id, old, builds.against or builds.target), builds.source(id, new, builds.target)
    name, place = manifest.name(node), f"meta.tieout of {manifest.name(node)}: "
    try:
        if id in failed:
            raise TieoutError("dbt failed to build it, or skipped it, so any table of its name is an older one")
        declared = (node["config"].get("meta") or node.get("meta") or {}).get("tieout") or {}
        if not isinstance(declared, dict) or {"name", "before", "after"} & set(declared):
            raise TieoutError(f"{place}should be a mapping of a table's options, without name, before and after")
        options = snapshots.options(node, keys.of(node), declared)
        entry = entry_of({**options, "name": name, "before": before, "after": after}, place)
        first, second = (sources.parse(side, Spelling()) for side in (before, after))
        one_server = targets[0].server == targets[1].server and targets[0].server[1]
        one_name = manifest.relation(old.built[id]) == manifest.relation(node)
        if (first.target, first.settings) == (second.target, second.settings) or (one_server and one_name):
            raise TieoutError("both builds name the same table; were they built for different targets?")
    except TieoutError as error:
        return TableResult.failed(name, f"dbt:{name}", f"dbt:{name}", error)
    folder, optional = builds.project_dir.absolute(), () if "key" in declared else ("key",)
    return replace(entry, options=replace(entry.options, base_dir=folder, optional=optional))


def _uncompared(node: Node, why: str) -> TableResult:
    name = manifest.name(node)
    return TableResult(name=name, before=None, after=f"dbt:{name}", findings=[Finding("coverage", "review", why)])
