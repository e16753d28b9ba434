"""Database servers, named by URL.

Each that has a module in `backends`, or in a plug-in, is read by it. SQLAlchemy reads the others.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tieout.databases import urls
from tieout.databases.connection import Database
from tieout.databases.table import DatabaseTable
from tieout.engine import Engine
from tieout.model.errors import TieoutError
from tieout.sources import registry
from tieout.sources.catalog import table_names
from tieout.sources.table import Spec, Table

if TYPE_CHECKING:
    from tieout.databases.sqlalchemy import Alchemy

SETTINGS = ("table", "query")
ON_SERVER = True


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return urls.settings(f"{scheme}:{rest}")


def label(url: Any, settings: Mapping[str, Any]) -> str:
    part = settings.get("table") or " ".join(str(settings.get("query") or "").split())
    return f"{urls.parse(url)}::{part}" if part else str(urls.parse(url))


def connect(spec: Spec, engine: Engine) -> "Database | Alchemy":
    """The engine's one connection to a database, so that all its tables are seen in one snapshot."""
    url = urls.parse(spec.target)
    own = None if registry.has_no_urls(url.scheme) else registry.backend(url.scheme)
    module = own or import_module(f"{__name__}.sqlalchemy")
    try:
        database: Database | Alchemy = engine.shared(url, lambda: module.connect(url).opened(spec.label, engine))
    except TieoutError as error:
        quoted = re.findall(r"""(?:parameter|argument|option):? ["'](.*?)["']""", str(error))
        if set(quoted).isdisjoint(url.names_after_secrets):
            raise
        advice = "write an & in a password as %26"
        raise TieoutError(f"the parameter after the password of {spec.label} is unknown; {advice}") from None
    return database


def open_table(spec: Spec, engine: Engine) -> Table:
    if file := _as_file(spec):
        return registry.kind(file.kind).open_table(file, engine)
    database = connect(spec, engine)
    return DatabaseTable(database, spec, engine) if isinstance(database, Database) else database.table(spec, engine)


def list_tables(spec: Spec, engine: Engine) -> list[str]:
    if file := _as_file(spec):
        return table_names(file, engine)
    return connect(spec, engine).list_tables()


def paths_of(spec: Spec) -> list[Path]:
    return registry.kind(file.kind).paths_of(file) if (file := _as_file(spec)) else []


def may_hide_tables(spec: Spec, engine: Engine) -> bool:
    return not _as_file(spec) and connect(spec, engine).may_hide_tables()


def other_objects(spec: Spec, engine: Engine) -> dict[str, str]:
    if file := _as_file(spec):
        return registry.kind(file.kind).other_objects(file, engine)
    return connect(spec, engine).other_objects()


def identity(spec: Spec, engine: Engine) -> str | None:
    if _as_file(spec):
        return None
    url = urls.parse(spec.target)
    parameters = sorted(each for each in url.parameters if each[1] not in url.secrets)
    return connect(spec, engine).identity(spec, (url.scheme, url.user, url.host.lower(), url.database, parameters))


def limit_lock_waits(spec: Spec, engine: Engine, seconds: int) -> None:
    if not _as_file(spec):
        connect(spec, engine).limit_lock_waits(seconds)


def has_secret(spec: Spec) -> bool:
    return bool(urls.parse(spec.target).secrets)


def _as_file(spec: Spec) -> Spec | None:
    """sqlite:///shop.db has a reader of its own."""
    url = urls.parse(spec.target)
    return replace(spec, kind=url.scheme, target=url.database) if url.scheme in ("sqlite", "duckdb") else None
