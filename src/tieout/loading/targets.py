"""Targets: a module for each kind of database that can be loaded."""

from importlib import import_module
from typing import cast

from tieout.databases.writer import LEDGER_TABLES, Target
from tieout.model.errors import TieoutError

_MODULES = {"sqlite": "sqlite", "duckdb": "duckdb", "postgresql": "postgres", "postgres": "postgres"}


def parse(text: str) -> Target:
    """A database, and the table in it if one is named. Nothing is opened yet."""
    if not (module := _MODULES.get(text.partition(":")[0].partition("+")[0].lower())):
        raise TieoutError("a target is sqlite:DB:TABLE, duckdb:DB:TABLE or postgresql://USER@HOST/DATABASE::TABLE")
    return cast(Target, import_module(f"tieout.databases.{module}.writer").target(text))


def parse_table(text: str) -> Target:
    target = parse(text)
    if not target.name or target.name.lower() in LEDGER_TABLES:
        raise TieoutError(f"name a table of your own to load into, as in {target.example}")
    return target
