"""Parsing the values of command-line options into what `tieout.jobs` takes."""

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
    """A source as it was typed, or its mapping form where that was typed as a JSON object."""
    if not text.startswith("{") or os.path.lexists(text):
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise TieoutError(f"a source that starts with {{ must be a JSON object: {error}") from error
    except RecursionError:
        raise too_deep("a source") from None


def names(given: Iterable[str]) -> tuple[str, ...]:
    """The names of a repeated option, each of which may be a list: ["a,b", "c"] gives ("a", "b", "c")."""
    return tuple(name for each in given for name in arguments.names(each))


def assignments(given: Iterable[str], usage: str) -> dict[str, str]:
    """A mapping from repeated NAME=VALUE options: ["a=1"] gives {"a": "1"}. `usage` is shown in errors."""
    parts = [each.rpartition("=") for each in given]
    if not all(name and value for name, _, value in parts):
        raise click.UsageError(f"write {usage}")
    if len({name for name, _, _ in parts}) < len(set(parts)):
        raise click.UsageError(f"{usage} is given two values for one name")
    return {name: value for name, _, value in parts}


def literal(text: str) -> Any:
    """Text as a number or a boolean where it is one: "3" gives 3. Any other text stays as it is."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def columns(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `arguments.options` for --key, --cols and --ignore."""
    return {option: names(given[option]) for option in ("key", "cols", "ignore")}


def reading(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `arguments.options` for --where, --null, --timezone, --memory and --type."""
    plain = {option: given[option] for option in ("where", "null", "timezone", "memory")}
    return plain | {"types": assignments(given["type"], "--type COL=TYPE")}


def one_table(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `arguments.options` for all options in `cli.options.one_table`."""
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
