"""Canonical texts: one text for each value, whether it comes from the file or from the table.

The file's 1.500 and a column's 1.5 both become `1.5`. Two values are the same exactly if these texts are.
"""

import re
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from tieout.databases.writer import Writer
from tieout.databases.writer_columns import WriteColumn
from tieout.engine import Engine
from tieout.engine.sql import case, commas, let, matches
from tieout.equality import nested, numbers
from tieout.model.types import EXACT, TEMPORAL, Family

_NUMBER = "-?[0-9]+(?:[.][0-9]+)?(?:e[-+]?[0-9]+)?"
_JSON_TYPES = r"(?i)jsonb?|struct\(.*|map\(.*"
# For each floating type: its name in the engine, and from where on it cannot hold every whole number.
_FLOATS = {
    **dict.fromkeys(("real", "float"), ("float", 2**24)),
    **dict.fromkeys(("double", "double precision"), ("double", 2**53)),
}


def install(columns: Sequence[WriteColumn], engine: Engine) -> None:
    """Give the engine the functions that the canonical texts of these columns call."""
    if any(map(_is_json, columns)):
        nested.install(engine)


def file_value(column: WriteColumn) -> str:
    """SQL for the canonical text of the file's value in a column."""
    return _canonical(f"{column.alias}::varchar", column)


def table_value(text: str, column: WriteColumn) -> str:
    """SQL for the canonical text of a value of the table, given SQL for the text that its database prints.

    A large float that prints as a whole number which it is not gets "about " in front, so it equals no file value.
    """
    floating = _FLOATS.get(column.stored.base_type)
    if floating and column.family in EXACT:
        # A large float may print as a round number that it is not. Then it is neither number.
        number = f"try_cast({text} as {floating[0]})::double"
        is_rounded = f"abs({number}) >= {floating[1]} and printf('%.0f', {number}) <> {_shortest_number(text)}"
        text = f"if({is_rounded}, 'about ' || {text}, {text})"
    return _canonical(text, column)


def file_row(columns: Sequence[WriteColumn]) -> str:
    """SQL for the list of the canonical texts of one row of the file."""
    return f"[{commas(map(file_value, columns))}]"


def table_row(columns: Sequence[WriteColumn], texts: Sequence[str] = ()) -> str:
    """SQL for the list of the canonical texts of one row of the table. Its cells are `texts`, or else c0, c1, …"""
    return f"[{commas(map(table_value, texts or text_names(len(columns)), columns))}]"


def is_normalized(column: WriteColumn) -> bool:
    """Whether the table keeps what a text means and not how it is spelt, as UUID and JSON columns do."""
    return column.is_text and (_is_json(column) or column.stored.base_type == "uuid")


def text_names(count: int) -> list[str]:
    """The names of the first columns of a table that `copy_texts` made."""
    return [f"c{position}" for position in range(count)]


def copy_texts(target: Writer, names: Sequence[str], relation: str, connection: DuckDBPyConnection, table: str) -> None:
    """Copy columns of the target's rows, uncommitted ones included, into a new table of texts in the engine."""
    connection.execute(f"create temp table {table} ({commas(f'{name} varchar' for name in text_names(len(names)))})")
    for texts in target.read_texts(names, relation):
        connection.register("texts", texts)
        connection.execute(f"insert into {table} from texts")
        connection.unregister("texts")


def _is_json(column: WriteColumn) -> bool:
    return bool(re.fullmatch(_JSON_TYPES, column.stored.base_type))


def _canonical(text: str, column: WriteColumn) -> str:
    """SQL that reads a text as a value of the column's type, and prints that in the one canonical way.

    A text that is no such value gets "unreadable: " in front. Plain text columns stay as they are.
    """
    if column.family in EXACT:
        read = _shortest_number(text)
    elif column.family in TEMPORAL:
        read = f"try_cast({text} as timestamptz)::timestamp::varchar"
    elif column.family is Family.BOOLEAN:
        read = f"try_cast(regexp_replace({text}, '[.]0+$', '') as boolean)::varchar"
    elif _is_json(column):
        read = nested.canonical(text, ())
    elif is_normalized(column):
        read = f"try_cast({text} as uuid)::varchar"
    else:
        return text
    return f"coalesce({read}, 'unreadable: ' || {text})"


def _shortest_number(text: str) -> str:
    """SQL for the shortest spelling of a number, and NULL for any other text."""
    return let("number", text, case((matches("number", _NUMBER), numbers.shortest("number"))))
