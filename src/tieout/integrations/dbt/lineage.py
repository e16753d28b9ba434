"""The order of a project's models, and where in it a difference first appears."""

from graphlib import TopologicalSorter

from tieout.jobs.results import TableResult
from tieout.model.results import Finding
from tieout.model.wording import abridged
from tieout.sources.dbt.manifest import Manifest, parents

_MOST_NAMED = 5


def in_order(known: Manifest) -> list[str]:
    """What is built, parents first."""
    return [id for id in TopologicalSorter(_graph(known)).static_order() if id in known.built]


def with_descendants(ids: set[str], known: Manifest) -> set[str]:
    found, graph = set(ids), _graph(known)
    for id in TopologicalSorter(graph).static_order():
        if found.intersection(graph.get(id, ())):
            found.add(id)
    return found


def _graph(known: Manifest) -> dict[str, list[str]]:
    return {id: parents(node) for id, node in sorted((known.built | known.functions).items())}


def mark_origins(results: dict[str, TableResult], known: Manifest) -> None:
    """Tell each model that differs whether it is the first on its path, or which ones upstream are."""
    origins: dict[str, set[str]] = {}
    for id in in_order(known):
        origins[id] = upstream = {name for parent in parents(known.built[id]) for name in origins.get(parent, ())}
        if (result := results.get(id)) is None or not _differs(result):
            continue
        if upstream:
            message = f"Downstream of {abridged(sorted(upstream), _MOST_NAMED)}, which differed first"
        else:
            origins[id] = {result.name}
            message = "The difference first appears here: no model upstream was found to differ"
        result.findings.append(Finding("lineage", "info", message, metrics={"first": sorted(origins[id])}))


def _differs(result: TableResult) -> bool:
    """Also by a change that was expected, which the models downstream inherit."""
    facts = result.facts
    return bool(facts and (facts.differing_rows or result.verdict != "pass"))
