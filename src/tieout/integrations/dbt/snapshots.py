"""What two builds of a snapshot have in common: its current rows, without the columns that say when dbt ran."""

from typing import Any

from tieout.model import arguments
from tieout.model.assumptions import Assumption
from tieout.sources.dbt.manifest import Node

_STAMPS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


def options(node: Node, key: list[str], declared: dict[str, Any]) -> dict[str, Any]:
    """With those of its meta, where a key or a filter takes the choice over."""
    config = node["config"]
    if not _by_current_rows(node, declared):
        return {"key": key, **declared}
    renamed = config.get("snapshot_meta_column_names") or {}
    name = {column: renamed.get(column) or column for column in (*_STAMPS, "dbt_is_deleted")}
    where = f"{name['dbt_valid_to']} is null"
    if current := config.get("dbt_valid_to_current"):
        where = f"({where} or {name['dbt_valid_to']} = {current})"
    if config.get("hard_deletes") == "new_record":
        where += f" and coalesce({name['dbt_is_deleted']}, 'False') <> 'True'"
    stamps = [name[column] for column in _STAMPS]
    key = [] if {column.lower() for column in key} & {stamp.lower() for stamp in stamps} else key
    return {**declared, "key": key, "where": where, "ignore": [*arguments.names(declared.get("ignore")), *stamps]}


def assumptions(node: Node, declared: dict[str, Any]) -> list[Assumption]:
    current_rows = Assumption(
        subject="objects",
        choice="only the current rows, without the columns that say when dbt ran",
        evidence="it is a dbt snapshot",
        option="meta.tieout.key or meta.tieout.where",
    )
    return [current_rows] if _by_current_rows(node, declared) else []


def _by_current_rows(node: Node, declared: dict[str, Any]) -> bool:
    return node["resource_type"] == "snapshot" and not {"key", "where"} & set(declared)
