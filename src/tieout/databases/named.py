"""Sources that have no URL, and are named by a table, a query, or a schema as in DB.SCHEMA.*"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tieout.engine.user_sql import SELECT
from tieout.model.errors import TieoutError
from tieout.model.secrets import redact
from tieout.sources.table import Spec

_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`]+'


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return {scheme.lower(): rest}


def settings_of(target: Any) -> dict[str, str]:
    """The table or the query that a target stands for."""
    if not isinstance(target, str):
        raise TieoutError("name a table or give a query, as text")
    if SELECT.match(target):
        return {"query": target}
    return {} if _is_namespace(target) else {"table": target.strip()}


def labeller(scheme: str) -> Callable[[str, Mapping[str, Any]], str]:
    def label(target: str, settings: Mapping[str, Any]) -> str:
        named = settings.get("query") or _prefix(target) + (settings.get("table") or "*")
        return redact(f"{scheme}:{' '.join(named.split())}")

    return label


def qualified(spec: Spec) -> Spec:
    """With its table's name behind the schema that the target gives."""
    if table := spec.settings.get("table"):
        return replace(spec, settings={**spec.settings, "table": _prefix(spec.target) + table})
    if not spec.settings.get("query"):
        raise TieoutError(f"name a table in place of the * of {spec.label}")
    return spec


def located(spec: Spec) -> Spec:
    """As `qualified`, for a source's identity. That of a whole schema has DB.SCHEMA.* in place of a query."""
    if spec.settings.get("table") or spec.settings.get("query"):
        return qualified(spec)
    return replace(spec, settings={**spec.settings, "query": spec.target})


def namespace(spec: Spec) -> list[str]:
    return parts(prefix[:-1]) if (prefix := _prefix(spec.target)) else []


def parts(name: str) -> list[str]:
    """Each with its quotes, if it has any."""
    if ".".join(found := re.findall(_PART, name)) != name:
        raise TieoutError(f"'{name}' is not the name of a table")
    return found


def _is_namespace(target: str) -> bool:
    return target in ("", "*") or target.endswith(".*")


def _prefix(target: str) -> str:
    return target.removesuffix("*") if _is_namespace(target) else ""
