"""A model's key, from what its project already declares."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tieout.model import arguments
from tieout.sources.dbt.manifest import Manifest, Node

_COLUMN = re.compile(r'\w+|"[^"]+"|`[^`]+`')  # and not an expression


class Key(NamedTuple):
    columns: list[str]
    evidence: str  # where the project declares it


class Keys:
    def __init__(self, known: Manifest) -> None:
        self._tests: dict[str, list[Node]] = {}
        for test in sorted(known.tests, key=lambda test: test["unique_id"]):
            if test.get("attached_node") and test.get("test_metadata") and not test["config"].get("where"):
                self._tests.setdefault(test["attached_node"], []).append(test)

    def find(self, node: Node) -> Key:
        """The first that is made of plain columns. With none, whole rows are compared."""
        for evidence, candidates in self._declared(node).items():
            for columns in map(arguments.names, candidates):
                if columns and all(map(_COLUMN.fullmatch, columns)):
                    return Key([column.strip('"`') for column in columns], evidence)
        return Key([], "the model declares none")

    def _declared(self, node: Node) -> dict[str, Iterable[Any]]:
        required, unique = (self._tested(node, test, "column_name") for test in ("not_null", "unique"))
        combinations = self._tested(node, "unique_combination_of_columns", "combination_of_columns")
        return {
            "the model's unique_key": [node["config"].get("unique_key")],
            "the model's primary key constraint": _constrained(node, "primary_key"),
            "a unique test of the model": sorted(unique, key=lambda column: column not in required),
            "a unique_combination_of_columns test of the model": combinations,
            "a unique constraint of the model": _constrained(node, "unique"),
        }

    def _tested(self, node: Node, test: str, argument: str) -> list[Any]:
        declared = [each["test_metadata"] for each in self._tests.get(node["unique_id"], [])]
        return [each["kwargs"].get(argument) for each in declared if each["name"] == test]


def _constrained(node: Node, type: str) -> Iterator[Any]:
    yield from (each.get("columns") for each in node.get("constraints", []) if each["type"] == type)
    for name, column in node.get("columns", {}).items():
        yield from ([name] for each in column.get("constraints", []) if each["type"] == type)
