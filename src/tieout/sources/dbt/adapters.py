"""For each type of dbt target, the source that reads one of its tables."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tieout.model.errors import TieoutError
from tieout.model.files import expanded
from tieout.sources import registry
from tieout.sources.dbt import urls
from tieout.sources.dbt.manifest import DbtTable
from tieout.sources.dbt.profiles import Target

Source = dict[str, Any]


def source(target: Target, relation: DbtTable) -> Source:
    if read := _FILES.get(type := target.get("type")):
        return read(target, relation)
    if backend := registry.backend(type):
        own: Callable[[Target, DbtTable], Source] = getattr(backend, "from_dbt", _by_url)
        return own(target, relation)
    if type in urls.THROUGH_SQLALCHEMY:
        return _other(target, relation)
    known = ", ".join([*_FILES, *registry.backend_names(), *urls.THROUGH_SQLALCHEMY])
    raise TieoutError(f"the dbt target '{target.name}' is of type '{type}'; tieout reads: {known}")


def builds(target: Target, places: set[tuple[str, str]]) -> bool:
    """Whether the target builds into one of these databases and schemas."""
    database = target.database.casefold()
    schema = (target.get("schema", "dataset") or "main").casefold()
    return any(each == schema and (not database or within in ("", database)) for within, each in places)


def _duckdb(target: Target, relation: DbtTable) -> Source:
    files = {each.get("alias") or Path(each["path"]).stem: each["path"] for each in target.settings.get("attach") or []}
    files[target.database] = path = target.get("path")
    if path in ("", ":memory:") or path.startswith(("md:", "motherduck:", "ducklake:")):
        raise TieoutError(f"the dbt target '{target.name}' keeps its tables in no DuckDB file")
    if relation.database not in files:
        raise TieoutError(
            f"the manifest has '{relation.name}' in the database '{relation.database}', which the target"
            f" '{target.name}' does not open; was it written for another target?"
        )
    return {"duckdb": target.project / expanded(files[relation.database]), "table": relation.in_schema}


def _sqlite(target: Target, relation: DbtTable) -> Source:
    path = (target.settings.get("schemas_and_paths") or {}).get(relation.schema)
    return {
        "sqlite": target.project / (path or f"{target.get('schema_directory')}/{relation.schema}.db"),
        "table": relation.name,
    }


def _by_url(target: Target, relation: DbtTable) -> Source:
    return {"url": target.url(target.get("type"), relation.database or target.database), "table": relation.in_schema}


def _other(target: Target, relation: DbtTable) -> Source:
    type = target.get("type")
    if type == "oracle" and '"' not in relation.quoted:
        relation = replace(relation, schema=relation.schema.upper(), name=relation.name.upper())
    url = urls.THROUGH_SQLALCHEMY[type](target, relation.database or target.database, relation.schema)
    return {"url": url, "table": relation.in_schema}


_FILES = {"duckdb": _duckdb, "sqlite": _sqlite}
