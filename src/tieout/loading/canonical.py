"""One text for each value, whether it comes from the file or from the target's column.

The file's 1.500 and a column's 1.5 both become `1.5`. Two values are the same exactly if these texts are.
"""

import re

from duckdb import DuckDBPyConnection

from tieout.databases.writer import Target
from tieout.engine import Engine
from tieout.engine.sql import case, commas, let, matches
from tieout.equality import nested, numbers
from tieout.loading.contract import NUMBERS, TIMES

_NUMBER = "-?[0-9]+(?:[.][0-9]+)?(?:e[-+]?[0-9]+)?"
_JSON_TYPES = r"(?i)jsonb?|struct\(.*|map\(.*"
# For each floating type: its name in the engine, and from where on it cannot hold every whole number.
_FLOATS = {
    **dict.fromkeys(("real", "float"), ("float", 2**24)),
    **dict.fromkeys(("double", "double precision"), ("double", 2**53)),
}


class Canonical:
    """Writes the engine's SQL for canonical texts. Its methods take a column's name in the contract."""

    def __init__(self, target: Target, engine: Engine) -> None:
        self._target, self._contract = target, target.contract
        if any(map(self._is_json, self._contract.columns)):
            nested.install(engine)

    def written(self, name: str) -> str:
        """SQL for the file's value."""
        return self._of(f"{self._contract.value(name)}::varchar", name)

    def held(self, text: str, name: str) -> str:
        """SQL for a value of the table, given as the text that its database prints."""
        floating = _FLOATS.get(self._target.value_type(name))
        if floating and self._contract.columns[name].type in NUMBERS:
            # A large float may print as a round number that it is not. Then it is neither number.
            number = f"try_cast({text} as {floating[0]})::double"
            is_rounded = f"abs({number}) >= {floating[1]} and printf('%.0f', {number}) <> {_number(text)}"
            text = f"if({is_rounded}, 'about ' || {text}, {text})"
        return self._of(text, name)

    def written_row(self) -> str:
        """SQL for a list of all the file's values."""
        return f"[{commas(map(self.written, self._contract.columns))}]"

    def held_row(self, texts: list[str]) -> str:
        """SQL for a list of all the table's values, given in the contract's order."""
        return f"[{commas(map(self.held, texts, self._contract.columns))}]"

    def is_respelt(self, name: str) -> bool:
        """Whether the column keeps what a text means and not how it is spelt, as UUID and JSON columns do."""
        is_text = self._contract.columns[name].sql_type == "VARCHAR"
        return is_text and (self._is_json(name) or self._target.value_type(name) == "uuid")

    def _is_json(self, name: str) -> bool:
        return bool(re.fullmatch(_JSON_TYPES, self._target.value_type(name)))

    def _of(self, text: str, name: str) -> str:
        type = self._contract.columns[name].type
        if type in NUMBERS:
            read = _number(text)
        elif type in TIMES:
            read = f"try_cast({text} as timestamptz)::timestamp::varchar"
        elif type == "boolean":
            read = f"try_cast(regexp_replace({text}, '[.]0+$', '') as boolean)::varchar"
        elif self._is_json(name):
            read = nested.canonical(text, ())
        elif self.is_respelt(name):
            read = f"try_cast({text} as uuid)::varchar"
        else:
            return text
        return f"coalesce({read}, 'unreadable: ' || {text})"


def copy_texts(target: Target, sql: DuckDBPyConnection, table: str, columns: list[str], relation: str) -> None:
    """Copy rows of the target, as its own connection sees them, into a new table of texts c0, c1 and so on."""
    sql.execute(f"create temp table {table} ({commas(f'c{place} varchar' for place in range(len(columns)))})")
    for texts in target.texts(columns, relation):
        sql.register("texts", texts)
        sql.execute(f"insert into {table} from texts")
        sql.unregister("texts")


def _number(text: str) -> str:
    """SQL for the shortest spelling of a number, and NULL for any other text."""
    return let("number", text, case((matches("number", _NUMBER), numbers.shortest("number"))))
