"""A model's key, from what its project already declares."""

import re
from collections.abc import Iterator
from typing import Any

from tieout.model import arguments
from tieout.sources.dbt.manifest import Manifest, Node

_COLUMN = re.compile(r'\w+|"[^"]+"|`[^`]+`')  # and not an expression


class Keys:
    def __init__(self, known: Manifest) -> None:
        self._tests: dict[str, list[Node]] = {}
        for test in sorted(known.tests, key=lambda test: test["unique_id"]):
            if test.get("attached_node") and test.get("test_metadata") and not test["config"].get("where"):
                self._tests.setdefault(test["attached_node"], []).append(test)

    def of(self, node: Node) -> list[str]:
        """The first that is made of plain columns. With none, whole rows are compared."""
        for declared in self._declared(node):
            columns = arguments.names(declared)
            if columns and all(map(_COLUMN.fullmatch, columns)):
                return [column.strip('"`') for column in columns]
        return []

    def _declared(self, node: Node) -> Iterator[Any]:
        yield node["config"].get("unique_key")
        yield from _constrained(node, "primary_key")
        required = self._tested(node, "not_null", "column_name")
        yield from sorted(self._tested(node, "unique", "column_name"), key=lambda column: column not in required)
        yield from self._tested(node, "unique_combination_of_columns", "combination_of_columns")
        yield from _constrained(node, "unique")

    def _tested(self, node: Node, test: str, argument: str) -> list[Any]:
        declared = [each["test_metadata"] for each in self._tests.get(node["unique_id"], [])]
        return [each["kwargs"].get(argument) for each in declared if each["name"] == test]


def _constrained(node: Node, type: str) -> Iterator[Any]:
    yield from (each.get("columns") for each in node.get("constraints", []) if each["type"] == type)
    for name, column in node.get("columns", {}).items():
        yield from ([name] for each in column.get("constraints", []) if each["type"] == type)
