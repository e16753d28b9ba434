"""Database servers, named by URL.

Each kind of database is a module with `connect(url) -> Database`, listed here under its scheme.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tieout.engine import Engine
from tieout.model.errors import TieoutError
from tieout.sources.databases import urls
from tieout.sources.databases.connection import Database
from tieout.sources.databases.table import DatabaseTable
from tieout.sources.table import Spec

SETTINGS = ("table", "query")
_MODULES = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return urls.settings(f"{scheme}:{rest}")


def label(url: Any, settings: Mapping[str, Any]) -> str:
    part = settings.get("table") or " ".join(str(settings.get("query") or "").split())
    return f"{urls.parse(url)}::{part}" if part else str(urls.parse(url))


def connect(spec: Spec, engine: Engine) -> Database:
    """The engine's one connection to a database, so that all its tables are seen in one snapshot."""
    parsed, label = urls.parse(spec.target), spec.label
    if parsed.scheme not in _MODULES:
        raise TieoutError(f"cannot read {label}: no source handles '{parsed.scheme}://'")
    module = import_module(f"{__name__}.{_MODULES[parsed.scheme]}")
    database: Database = engine.shared(parsed, lambda: module.connect(parsed).opened(label, engine))
    return database


def open_table(spec: Spec, engine: Engine) -> DatabaseTable:
    return DatabaseTable(connect(spec, engine), spec, engine)


def list_tables(spec: Spec, engine: Engine) -> list[str]:
    return connect(spec, engine).list_tables()
