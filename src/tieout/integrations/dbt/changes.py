"""Finding the models that two manifests of one dbt project build differently.

Between them, `affected` and `moved_with_target` hold all that dbt's `state:modified+` selects. `possibly_changed` holds
what dbt does not select, although it may have changed.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

from tieout.integrations.dbt import lineage
from tieout.sources.dbt.manifest import Manifest, Node, is_ephemeral, parents

_NOT_MODIFYING = {"tags", "group"}  # dbt does not compare these configs either
_NO_BEARING_ON_ROWS = _NOT_MODIFYING | {"meta", "docs", "persist_docs", "grants", "access", "freshness"}
# What state:modified compares besides a node's code and config: of a model, of a source, and of a function.
_PROPERTIES = (
    *("fqn", "latest_version", "access", "deprecation_date"),
    *("identifier", "quoting", "freshness", "loaded_at_field", "external"),
    *("arguments", "returns"),
)
# What a template can read that no manifest holds: a variable, or a macro whose name is computed.
_READS_UNRECORDED = re.compile(r"\b(?:env_|has_)?var\s*\(|\bcontext\s*(?:\[|\.get\b)")


def affected(old: Manifest, new: Manifest) -> set[str]:
    """The ids of the nodes that are new or changed, and of everything downstream of them."""
    macros, earlier = _changed_macros(old, new), old.nodes | old.functions
    changed = {
        id
        for id, node in (new.nodes | new.functions).items()
        if id not in earlier
        or _definition(node) != _definition(earlier[id])
        or _why_source_moved(id, old, new) == "project"
        or macros.intersection(_macros_of(node) + _macros_of(earlier[id]))
        or (
            _compiled_sql_shows_changes(id, old, new)
            and _comparable_sql(earlier[id], old) != _comparable_sql(node, new)
        )
        or node.get("checksum", {}).get("name") == "path"  # a seed too large for dbt to hash
    }
    return lineage.with_descendants(changed, new)


def moved_with_target(old: Manifest, new: Manifest) -> set[str]:
    """The ids of each source whose database or schema depends on the dbt target, and of all downstream of it.

    dbt may or may not build those models.
    """
    return lineage.with_descendants({id for id in new.nodes if _why_source_moved(id, old, new) == "target"}, new)


def possibly_changed(old: Manifest, new: Manifest) -> set[str]:
    """The ids of the nodes that the manifests cannot show to be unchanged, and of everything downstream.

    A model that reads a var is one, unless its compiled SQL is in both manifests.
    """
    macros = _changed_macros(old, new)
    readers = _with_callers({id for id, each in new.macros.items() if _READS_UNRECORDED.search(each["macro_sql"])}, new)
    before, after = ([hook.get("raw_code") for hook in manifest.hooks] for manifest in (old, new))
    if before != after or any(macros.intersection(_macros_of(hook)) for hook in new.hooks):
        return set(new.built)
    changed_names, reader_names = ({id.rpartition(".")[2] for id in ids} for ids in (macros, readers))

    def may_have_changed(id: str, node: Node) -> bool:
        """Whether a node's rows may depend on a var, config, meta or macro that changed or that no manifest records."""
        if node.get("deferred"):  # before dbt 1.8, --defer put the earlier build's node in its place
            return True
        if id in old.nodes and _config_differs(id, old, new):
            return True
        if node.get("resource_type") == "source":  # an adapter may read its place from there, as DuckDB's does
            return any(node.get(name) != old.nodes.get(id, node).get(name) for name in ("meta", "source_meta"))
        config = str([node.get("unrendered_config"), *(node["config"].get(f"{at}-hook") for at in ("pre", "post"))])
        if _READS_UNRECORDED.search(config) or reader_names.intersection(re.findall(r"(\w+)\s*\(", config)):
            return True
        if any(map(_implicit_macros(node).fullmatch, changed_names | reader_names)):
            return True
        reads = _READS_UNRECORDED.search(node.get("raw_code") or "") or readers.intersection(_macros_of(node))
        return bool(
            reads or _meta_for_templates(node) != _meta_for_templates(old.nodes.get(id, node))
        ) and not _compiled_sql_shows_changes(id, old, new)

    return lineage.with_descendants(
        {id for id, node in (new.nodes | new.functions).items() if may_have_changed(id, node)}, new
    )


def removed(old: Manifest, new: Manifest) -> Iterator[str]:
    """The ids of the nodes that had a table in the old build and have none in the new one."""
    for id, node in old.built.items():
        if not is_ephemeral(node) and (id not in new.built or is_ephemeral(new.built[id])):
            yield id


def _definition(node: Node) -> list[Any]:
    """What defines a node, for comparing it between manifests: its code, config, parents, contract and properties.

    Configs count as they were written, since what they render to differs from target to target.
    """
    config = {name: value for name, value in _unrendered(node).items() if name not in _NOT_MODIFYING}
    contract = (node.get("contract") or {}).get("checksum")  # of the types that it gives the columns
    properties = [_without_blanks(node.get(name)) for name in _PROPERTIES]
    code = node.get("checksum") or node.get("raw_code")
    return [code, config, sorted(parents(node)), contract, properties, _persisted_descriptions(node)]


def _without_blanks(value: Any) -> Any:
    """A setting without its empty parts, or None if it is all empty. Versions of dbt differ in writing those."""
    if isinstance(value, dict):
        return {name: kept for name, each in value.items() if (kept := _without_blanks(each)) is not None} or None
    return None if value in ([], "") else value


def _unrendered(node: Node) -> dict[str, Any]:
    """A node's configs as they were written, with their Jinja."""
    return node.get("unrendered_config") or {}


def _persisted_descriptions(node: Node) -> list[Any]:
    """The descriptions of a node and its columns, as far as `persist_docs` writes them to the database."""
    persisted = node.get("config", {}).get("persist_docs") or {}
    columns = {name: column.get("description") for name, column in node.get("columns", {}).items()}
    return [
        node.get("description") if persisted.get("relation") else None,
        columns if persisted.get("columns") else None,
    ]


def _why_source_moved(id: str, old: Manifest, new: Manifest) -> Literal["project", "target"] | None:
    """Why a source is in another database or schema than before: the project was edited, or the target differs.

    None if the node has not moved, or is no source. Before 1.9, and in Fusion, dbt keeps no templates to tell by.
    """
    before, after = old.nodes.get(id), new.nodes.get(id)
    if not (before and after and after["resource_type"] == "source"):
        return None
    moved = False
    for part in ("database", "schema"):
        template, earlier_template = (node.get(f"unrendered_{part}") for node in (after, before))
        if template and earlier_template and template != earlier_template:
            return "project"
        if before[part] == after[part]:
            continue
        moved = True
        if template and earlier_template:
            by_target = bool(re.search(r"\btarget\b", template)) and not _READS_UNRECORDED.search(template)
        else:
            by_target = part == "database" and _is_in_own_database(before, old) and _is_in_own_database(after, new)
        if not by_target:
            return "project"
    return "target" if moved else None


def _is_in_own_database(source: Node, manifest: Manifest) -> bool:
    """Whether a source lies in a database in which the project builds its models by default."""
    return any(database == (source["database"] or "").casefold() for database, _ in manifest.default_places)


def _config_differs(id: str, old: Manifest, new: Manifest) -> bool:
    """Whether a node has a config that bears on its rows and has another value in the new manifest.

    One that is known to be a template which only reads the dbt target does not count. Values are compared as rendered,
    since Fusion's `unrendered_config` lacks some configs, such as `materialized` and `unique_key`.
    """
    nodes = old.nodes[id], new.nodes[id]
    before, after = (node["config"] for node in nodes)
    # Another version of dbt has other configs, with their defaults.
    names = (
        before.keys() | after.keys() if old.dbt_version == new.dbt_version else {*before.keys() & after, "unique_key"}
    )
    for name in names - _NO_BEARING_ON_ROWS:
        if _without_blanks(before.get(name)) != _without_blanks(after.get(name)):
            templates = [
                str(_unrendered(node).get(name) or _unrendered(node).get(name.replace("-", "_"))) for node in nodes
            ]
            if not all("target" in template and "var" not in template for template in templates):
                return True
    return False


def _meta_for_templates(node: Node) -> dict[str, Any]:
    """A node's meta without tieout's own part. A template can read it, so a change may alter the rows."""
    return {name: value for name, value in (node.get("config", {}).get("meta") or {}).items() if name != "tieout"}


def _macros_of(node: Node) -> list[str]:
    """The ids of the macros that a node or a macro calls directly."""
    return list(node.get("depends_on", {}).get("macros", []))


def _implicit_macros(node: Node) -> re.Pattern[str]:
    """A pattern for the names of the macros that dbt itself calls to build a node, such as its materialization.

    A manifest does not list those among the macros that the node depends on.
    """
    config = {name: re.escape(str(value)) for name, value in node["config"].items() if isinstance(value, str)}
    names = ["ref", "source", rf"materialization_{config.get('materialized')}_\w+"]
    if config.get("materialized") == "incremental":
        strategy = (node["config"].get("incremental_strategy") or "").replace("+", "_")
        names.append(f"get_incremental_{re.escape(strategy) or '.+'}_sql")
    return re.compile("|".join([*names, f"snapshot_{config.get('strategy')}_strategy"]))


def _changed_macros(old: Manifest, new: Manifest) -> set[str]:
    """The ids of the macros that were added, removed or edited, and of all macros that call them."""
    before, after = ({id: macro["macro_sql"] for id, macro in manifest.macros.items()} for manifest in (old, new))
    changed = {id for id in before | after if before.get(id) != after.get(id)}
    return _with_callers(_with_callers(changed, old), new)


def _with_callers(macros: set[str], manifest: Manifest) -> set[str]:
    """These macros' ids, and those of the macros that call them, directly or not."""
    found = set(macros)
    while callers := {id for id, each in manifest.macros.items() if found.intersection(_macros_of(each))} - found:
        found |= callers
    return found


def _compiled_sql_shows_changes(id: str, old: Manifest, new: Manifest) -> bool:
    """Whether both manifests have a node's compiled SQL, so that a changed var would show in it.

    An incremental model compiles in two ways, so its SQL shows nothing.
    """
    nodes = [manifest.nodes.get(id, {}) for manifest in (old, new)]
    return all(node.get("compiled_code") and node["config"]["materialized"] != "incremental" for node in nodes)


def _comparable_sql(node: Node, manifest: Manifest) -> str:
    """A node's compiled SQL with each table's name replaced by its node's id, which is the same for all targets."""
    sql = node.get("compiled_code") or ""
    read, to_visit = {}, [node]
    while sql and to_visit:
        each = to_visit.pop()
        read[each["unique_id"]] = each.get("relation_name") or ""
        if each is node or is_ephemeral(each):
            to_visit += [manifest.nodes[id] for id in parents(each) if id in manifest.nodes and id not in read]
    for id, relation in sorted(read.items(), key=lambda item: -len(item[1])):
        sql = sql.replace(relation, id) if relation else sql
    return sql
