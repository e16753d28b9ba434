"""From the words of a command line to the values that tieout.jobs takes."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import click

from tieout.model import arguments
from tieout.model.errors import TieoutError
from tieout.model.limits import too_deep
from tieout.model.options import READ_OPTION_FIELDS, ReadOptions, value_type


def source(text: str) -> Any:
    if not text.startswith("{") or os.path.lexists(text):
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise TieoutError(f"a source that starts with {{ must be a JSON object: {error}") from error
    except RecursionError:
        raise too_deep("a source") from None


def names(given: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for each in given for name in arguments.names(each))


def assignments(given: Iterable[str], usage: str) -> dict[str, str]:
    parts = [each.rpartition("=") for each in given]
    if not all(name and value for name, _, value in parts):
        raise click.UsageError(f"write {usage}")
    if len({name for name, _, _ in parts}) < len(set(parts)):
        raise click.UsageError(f"{usage} is given two values for one name")
    return {name: value for name, _, value in parts}


def literal(text: str) -> Any:
    """A number or a truth value where the text is one. Whoever takes it says what is wrong with the rest."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def columns(given: Mapping[str, Any]) -> dict[str, Any]:
    """--key, --cols and --ignore. This and the next two give keywords of `arguments.options`."""
    return {option: names(given[option]) for option in ("key", "cols", "ignore")}


def reading(given: Mapping[str, Any]) -> dict[str, Any]:
    plain = {option: given[option] for option in ("where", "null", "timezone", "memory")}
    return plain | {"types": assignments(given["type"], "--type COL=TYPE")}


def one_table(given: Mapping[str, Any]) -> dict[str, Any]:
    return reading(given) | {option: given[option] for option in READ_OPTION_FIELDS}


def read_options(given: Mapping[str, Any], side: str) -> ReadOptions:
    """One side's reading options for `tieout compare`. A value for it, as in before=cp932, wins over one for all."""
    chosen: dict[str, Any] = {}
    for declared in fields(ReadOptions):
        name, values = declared.name, given[declared.name]
        if declared.type is bool:
            if not set(values) <= {"all", "before", "after", "source"}:
                flag = f"--{name.replace('_', '-')}"
                raise click.UsageError(f"write {flag}, or for one side {flag}=before, =after or =source")
            chosen[name] = "all" in values or side in values
            continue
        for_all = [value for value in values if not value.startswith(("before=", "after=", "source="))]
        for_side = [value.removeprefix(f"{side}=") for value in values if value.startswith(f"{side}=")]
        if texts := for_side or for_all:
            chosen[name] = literal(texts[-1]) if value_type(declared) is int else texts[-1]
    return ReadOptions(**chosen)
