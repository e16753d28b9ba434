"""Quoting, and the small pieces of DuckDB SQL that several layers need."""

import re
from collections.abc import Iterable
from pathlib import Path

from tieout.model.errors import TieoutError
from tieout.model.types import Family, Type

NOT_IN_PARQUET = ("HUGEINT", "UHUGEINT", "BIGNUM")  # DuckDB would write them as doubles


def literal(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""').replace("\0", "\\0") + '"'


def file_literal(path: Path) -> str:
    """One file for a reading function, which would take its name for a pattern."""
    pattern, escapes = re.subn(r"([*?\[])", r"[\1]", str(path := path.absolute()))
    if escapes:
        check_no_backslash(path)
    return literal(pattern)


def check_no_backslash(path: Path) -> None:
    """In a pattern or a database's path, DuckDB takes one for a slash on every system, and would open another file."""
    if "\\" in path.as_posix():
        raise TieoutError(f"DuckDB cannot open {path}, as a name in it has a backslash")


def parquet(*files: Path, options: str = "") -> str:
    """Files as a relation. DuckDB would add a column for each folder above them that has = in its name."""
    listed = commas(map(file_literal, files))
    return f"read_parquet([{listed}], hive_partitioning = false{', ' * bool(options)}{options})"


def commas(parts: Iterable[str]) -> str:
    return ", ".join(parts)


def all_of(conditions: Iterable[str]) -> str:
    return "(" + (" and ".join(conditions) or "true") + ")"


def any_of(conditions: Iterable[str]) -> str:
    return "(" + (" or ".join(conditions) or "false") + ")"


def case(*branches: tuple[str, str], otherwise: str = "null") -> str:
    if not branches:
        return otherwise
    return "case " + " ".join(f"when {test} then {result}" for test, result in branches) + f" else {otherwise} end"


def let(name: str, value: str, body: str) -> str:
    """Evaluate `value` once, under a name that `body` can use many times."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def matches(text: str, *patterns: str) -> str:
    return f"regexp_full_match({text}, {literal('|'.join(patterns))})"


def printed(value: str, type: Type) -> str:
    """A value as text that loses nothing."""
    if type.family is Family.MIXED:
        return f"{value}[2:]"
    if type.sql == "VARCHAR":
        return value
    return f"to_json({value})::varchar" if type.family is Family.NESTED else f"{value}::varchar"
