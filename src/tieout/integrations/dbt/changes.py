"""Which models two manifests of one project build differently."""

from collections.abc import Iterator
from typing import Any

from tieout.integrations.dbt import lineage
from tieout.sources.dbt.manifest import Manifest, Node, is_ephemeral, parents

_NO_BEARING_ON_ROWS = {"meta", "tags", "docs", "persist_docs", "grants", "group", "access", "freshness"}


def affected(old: Manifest, new: Manifest) -> set[str]:
    """The nodes that are new or changed, and everything downstream of them."""
    macros = _changed_macros(old, new)
    changed = {
        id
        for id, node in new.nodes.items()
        if id not in old.nodes
        or _definition(node) != _definition(old.nodes[id])
        or macros.intersection(_macros_of(node))
        or _compiles_differently(id, old, new)
        or node.get("checksum", {}).get("name") == "path"  # a seed too large for dbt to hash
    }
    return lineage.with_descendants(changed, new)


def removed(old: Manifest, new: Manifest) -> Iterator[Node]:
    for id, node in old.built.items():
        if not is_ephemeral(node) and (id not in new.built or is_ephemeral(new.built[id])):
            yield node


def _definition(node: Node) -> list[Any]:
    """As it was written, since what it renders to differs from target to target."""
    config = {
        name: value for name, value in node.get("unrendered_config", {}).items() if name not in _NO_BEARING_ON_ROWS
    }
    place = [node.get(name) for name in ("identifier", "unrendered_database", "unrendered_schema")]
    return [node.get("checksum"), config, sorted(parents(node)), place]


def _macros_of(node: Node) -> list[str]:
    return list(node.get("depends_on", {}).get("macros", []))


def _changed_macros(old: Manifest, new: Manifest) -> set[str]:
    changed = {id for id, macro in new.macros.items() if macro["macro_sql"] != old.macros.get(id, {}).get("macro_sql")}
    while callers := {id for id, each in new.macros.items() if changed.intersection(_macros_of(each))} - changed:
        changed |= callers
    return changed


def _compiles_differently(id: str, old: Manifest, new: Manifest) -> bool:
    """This is how a changed var shows. An incremental model compiles in two ways, and tells nothing."""
    before, after = (_compiled(known.nodes[id], known) for known in (old, new))
    return bool(before and after) and before != after and new.nodes[id]["config"]["materialized"] != "incremental"


def _compiled(node: Node, known: Manifest) -> str:
    """The SQL, with each table called by its node."""
    sql = node.get("compiled_code") or ""
    read, waiting = {}, [node]
    while sql and waiting:
        each = waiting.pop()
        read[each["unique_id"]] = each.get("relation_name") or ""
        if each is node or is_ephemeral(each):
            waiting += [known.nodes[id] for id in parents(each) if id in known.nodes and id not in read]
    for id, relation in sorted(read.items(), key=lambda item: -len(item[1])):
        sql = sql.replace(relation, id) if relation else sql
    return sql
