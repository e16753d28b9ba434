"""Quoting, and the small pieces of DuckDB SQL that several layers need."""

import re
from collections.abc import Iterable
from pathlib import Path

from tieout.model.errors import TieoutError
from tieout.model.types import Family, Type

NOT_IN_PARQUET = ("HUGEINT", "UHUGEINT", "BIGNUM")  # DuckDB would write them as doubles


def literal(text: str) -> str:
    """Text as a SQL string literal."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def identifier(name: str) -> str:
    """A name as a quoted SQL identifier."""
    return '"' + name.replace('"', '""').replace("\0", "\\0") + '"'


def file_literal(path: Path) -> str:
    """A file's path as a SQL literal for DuckDB's readers, escaped so that they do not take it for a pattern."""
    pattern, escapes = re.subn(r"([*?\[])", r"[\1]", str(path := path.absolute()))
    if escapes:
        check_no_backslash(path)
    return literal(pattern)


def check_no_backslash(path: Path) -> None:
    """Raise if a path has a backslash in a name. DuckDB takes it for a slash, and would open another file."""
    if "\\" in path.as_posix():
        raise TieoutError(f"DuckDB cannot open {path}, as a name in it has a backslash")


def parquet(*files: Path, options: str = "") -> str:
    """SQL that reads Parquet files as one relation, with no columns from folders named `a=b`."""
    listed = commas(map(file_literal, files))
    return f"read_parquet([{listed}], hive_partitioning = false{', ' * bool(options)}{options})"


def commas(parts: Iterable[str]) -> str:
    """The parts with commas between them."""
    return ", ".join(parts)


def all_of(conditions: Iterable[str]) -> str:
    """SQL that is true where all these conditions are."""
    return "(" + (" and ".join(conditions) or "true") + ")"


def any_of(conditions: Iterable[str]) -> str:
    """SQL that is true where one of these conditions is."""
    return "(" + (" or ".join(conditions) or "false") + ")"


def case(*branches: tuple[str, str], otherwise: str = "null") -> str:
    """A SQL CASE expression from pairs of a condition and its result."""
    if not branches:
        return otherwise
    return "case " + " ".join(f"when {test} then {result}" for test, result in branches) + f" else {otherwise} end"


def let(name: str, value: str, body: str) -> str:
    """SQL that evaluates `value` once, under a name that `body` can use many times."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def matches(text: str, *patterns: str) -> str:
    """SQL that is true where the whole text matches one of these regular expressions."""
    return f"regexp_full_match({text}, {literal('|'.join(patterns))})"


def printed(value: str, type: Type) -> str:
    """SQL for a value of this type as text, with nothing lost.

    A nested value gives its JSON. A mixed column's cell gives its text without the type letter in front.
    """
    if type.family is Family.MIXED:
        return f"{value}[2:]"
    if type.sql == "VARCHAR":
        return value
    return f"to_json({value})::varchar" if type.family is Family.NESTED else f"{value}::varchar"
