"""A condition in the engine's SQL, written in a server's, where both are sure to pick the same rows.

That is so for columns that are compared with constants, under AND, OR and NOT.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import duckdb

from tieout.databases import probes
from tieout.databases.fields import Field
from tieout.databases.table import DatabaseTable
from tieout.diff.conditions import parsed
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.model.options import Options
from tieout.model.types import EXACT, NUMBER_TEXT, TEMPORAL, Family, Type

_SIGNS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_CLOCK = r"[0-2]\d:\d\d:\d\d(\.\d{1,6})?"
# The constants that every server reads alike, and the types that they may have been written in.
_CONSTANTS = {
    **dict.fromkeys(EXACT, (r"-?\d+(\.\d+)?", EXACT | {Family.BOOLEAN})),
    **dict.fromkeys(TEMPORAL, (rf"[1-9]\d{{3}}-\d\d-\d\d( {_CLOCK}(\+00)?)?", TEMPORAL)),
    Family.FLOAT: (r"-?\d+(\.\d+)?(e[-+]?\d+)?", EXACT | {Family.FLOAT}),
    Family.BOOLEAN: ("true|false", {Family.BOOLEAN}),
    Family.UUID: (".*", {Family.UUID}),
    Family.TEXT: (r"[^\0]*", set()),
}


class _Unsure(Exception):
    pass


class Translator:
    def __init__(self, table: DatabaseTable, fields: Mapping[str, Field], options: Options, engine: Engine) -> None:
        self._table, self._dialect, self._options, self._engine = table, table.dialect, options, engine
        self._fields = {name.casefold(): field for name, field in fields.items()}

    def of(self, sql: str) -> str | None:
        return written[0] if (written := self.all([sql])) else None

    def all(self, conditions: list[str]) -> list[str] | None:
        try:
            written = [self._condition(parsed(sql, self._engine)[0]) for sql in conditions]
        except (_Unsure, duckdb.Error):
            return None
        database, trial = self._table.database, self._table.select("1 as c", *written) + " limit 0"
        return written if probes.compares(database) and database.attempt(trial) is not None else None

    def _condition(self, node: Any) -> str:
        kind, children = node["type"], node.get("children", [])
        if kind in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
            return "(" + f" {kind.rpartition('_')[2].lower()} ".join(map(self._condition, children)) + ")"
        if kind == "OPERATOR_NOT":
            return f"(not {self._condition(children[0])})"
        if kind in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            return f"({self._field(children[0]).value} is {'not ' * ('NOT' in kind)}null)"
        if kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
            value, *listed = self._operands(*children)
            return f"({value} {'not ' * ('NOT' in kind)}in ({commas(listed)}))"
        if kind == "COMPARE_BETWEEN":
            return "({} between {} and {})".format(*self._operands(node["input"], node["lower"], node["upper"]))
        if kind in _SIGNS:
            step = 1 if node["left"]["type"] == "COLUMN_REF" else -1
            return "({} {sign} {})".format(
                *self._operands(*(node["left"], node["right"])[::step])[::step], sign=_SIGNS[kind]
            )
        if (field := self._field(node)).type.family not in (Family.BOOLEAN, Family.INTEGER):
            raise _Unsure
        return f"({field.value}{' <> 0' * (field.type.family is Family.INTEGER)})"

    def _field(self, node: Any) -> Field:
        names = node.get("column_names", [])
        field = self._fields.get(names[0].casefold()) if len(names) == 1 else None
        if field is None or (self._options.null and field.type.family is Family.TEXT):
            raise _Unsure
        return field

    def _operands(self, column: Any, *constants: Any) -> list[str]:
        field = self._field(column)
        operands = [field.value, *(self._constant(node, field.type) for node in constants)]
        return list(map(self._dialect.bytes_of, operands)) if field.type.family is Family.TEXT else operands

    def _constant(self, node: Any, type: Type) -> str:
        """It must be a value of the column's own type, so that no server has to round or convert."""
        if type.family not in _CONSTANTS or type.sql == "FLOAT" or _varies(node):
            raise _Unsure
        select = {"type": "SELECT_NODE", "select_list": [node], "from_table": {"type": "EMPTY"}}
        tree = {"statements": [{"node": select | {"aggregate_handling": "STANDARD_HANDLING", "cte_map": {}}}]}
        query = self._engine.value(f"select json_deserialize_sql({literal(json.dumps(tree))})")
        value, own = f"({query.partition(' ')[2]})", "DECIMAL(38,18)" if type == NUMBER_TEXT else type.sql
        written, text, kept = self._engine.row(
            f"select typeof({value}), {value}::{own}::varchar, {value}::{own} = {value}"
        )
        pattern, families = _CONSTANTS[type.family]
        is_text = written == "VARCHAR" and type.family not in EXACT
        if not (kept and re.fullmatch(pattern, text, re.S) and (is_text or Type.of(written).family in families)):
            raise _Unsure
        return self._dialect.constant(text, Type.of(own))


def _varies(node: Any) -> bool:
    """Whether it depends on the row, or brings a collation of its own."""
    return bool(re.search('"class": "(COLUMN_REF|COLLATE)"', json.dumps(node)))
