"""The options that a dbt project implies for a model: its key and, for a snapshot, which rows and columns count."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tieout.model import arguments
from tieout.model.assumptions import Assumption
from tieout.sources.dbt.manifest import Manifest, Node

_COLUMN = re.compile(r'\w+|"[^"]+"|`[^`]+`')  # and not an expression
_RUN_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


class Key(NamedTuple):
    """The columns that identify a model's rows. It has none if the project declares no key."""

    columns: list[str]
    evidence: str  # where the project declares it


class KeyFinder:
    """Finds a model's key in the project's configs, constraints and tests. A test with a `where` does not count."""

    def __init__(self, manifest: Manifest) -> None:
        self._tests: dict[str, list[Node]] = {}
        for test in sorted(manifest.tests, key=lambda test: test["unique_id"]):
            if test.get("attached_node") and test.get("test_metadata") and not test["config"].get("where"):
                self._tests.setdefault(test["attached_node"], []).append(test)

    def find(self, node: Node) -> Key:
        """The model's first declared key that is made of plain columns. With none, whole rows are compared."""
        for evidence, candidates in self._candidates(node).items():
            for columns in map(arguments.names, candidates):
                if columns and all(map(_COLUMN.fullmatch, columns)):
                    return Key([column.strip('"`') for column in columns], evidence)
        return Key([], "the model declares none")

    def _candidates(self, node: Node) -> dict[str, Iterable[Any]]:
        """The keys that the project declares for a model, best first, under a description of where each is declared."""
        required, unique = (self._test_arguments(node, test, "column_name") for test in ("not_null", "unique"))
        combinations = self._test_arguments(node, "unique_combination_of_columns", "combination_of_columns")
        return {
            "the model's unique_key": [node["config"].get("unique_key")],
            "the model's primary key constraint": _constraint_columns(node, "primary_key"),
            "a unique test of the model": sorted(unique, key=lambda column: column not in required),
            "a unique_combination_of_columns test of the model": combinations,
            "a unique constraint of the model": _constraint_columns(node, "unique"),
        }

    def _test_arguments(self, node: Node, test: str, argument: str) -> list[Any]:
        """One argument of each of a model's tests of this name, such as the `column_name` of its `unique` tests."""
        declared = [each["test_metadata"] for each in self._tests.get(node["unique_id"], [])]
        return [each["kwargs"].get(argument) for each in declared if each["name"] == test]


def _constraint_columns(node: Node, type: str) -> Iterator[Any]:
    """The columns of each constraint of this type, whether it is declared on the model or on a column."""
    yield from (each.get("columns") for each in node.get("constraints", []) if each["type"] == type)
    for name, column in node.get("columns", {}).items():
        yield from ([name] for each in column.get("constraints", []) if each["type"] == type)


def snapshot_options(node: Node, key: list[str], declared: dict[str, Any]) -> dict[str, Any]:
    """A model's options as tieout.yml would have them: its `key`, and what its meta has `declared`.

    Two builds of a dbt snapshot share only their current rows, without the columns that say when dbt ran. So a snapshot
    also gets a filter and ignored columns, unless its meta gives a key or a filter.
    """
    config = node["config"]
    if not _compares_current_rows(node, declared):
        return {"key": key, **declared}
    renamed = config.get("snapshot_meta_column_names") or {}
    name = {column: renamed.get(column) or column for column in (*_RUN_COLUMNS, "dbt_is_deleted")}
    where = f"{name['dbt_valid_to']} is null"
    if current := config.get("dbt_valid_to_current"):
        where = f"({where} or {name['dbt_valid_to']} = {current})"
    if config.get("hard_deletes") == "new_record":
        where += f" and coalesce({name['dbt_is_deleted']}, 'False') <> 'True'"
    run_columns = [name[column] for column in _RUN_COLUMNS]
    key = [] if {column.lower() for column in key} & {each.lower() for each in run_columns} else key
    return {**declared, "key": key, "where": where, "ignore": [*arguments.names(declared.get("ignore")), *run_columns]}


def snapshot_assumptions(node: Node, declared: dict[str, Any]) -> list[Assumption]:
    """The assumption that only a dbt snapshot's current rows are compared, if that is so for this node."""
    current_rows = Assumption(
        subject="objects",
        choice="only the current rows, without the columns that say when dbt ran",
        evidence="it is a dbt snapshot",
        option="meta.tieout.key or meta.tieout.where",
    )
    return [current_rows] if _compares_current_rows(node, declared) else []


def _compares_current_rows(node: Node, declared: dict[str, Any]) -> bool:
    """Whether a node is a dbt snapshot whose meta gives neither a key nor a filter."""
    return node["resource_type"] == "snapshot" and not {"key", "where"} & set(declared)
