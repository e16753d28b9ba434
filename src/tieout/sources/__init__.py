"""Sources: each kind is a module with `parse` and `open_table`, found by its scheme.

A package adds a kind by naming such a module in the entry-point group `tieout.sources`.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import duckdb

from tieout.engine import Engine, failure
from tieout.model.errors import TieoutError, redact, unknown
from tieout.model.options import Spelling
from tieout.sources import registry
from tieout.sources.table import Spec, Table

_SPELLING_KEYS = [field.name for field in fields(Spelling)]


def open_table(spec: Spec, engine: Engine) -> Table:
    engine.stage(f"Reading {spec.label}")
    try:
        return registry.kind(spec.kind).open_table(spec, engine)
    except duckdb.Error as error:
        raise failure(f"cannot read {spec.label}", error) from error
    except OSError as error:
        raise TieoutError(f"cannot read {spec.label}: {error.strerror or error}") from error


def parse(source: Any, spelling: Spelling, base_dir: Path | None = None) -> Spec:
    """Make sense of a source as a user names it: a string, a path, a mapping or a data frame."""
    if isinstance(source, str | PathLike):
        text = fspath(source)
        settings, label = _settings_of(text), redact(text)
    elif isinstance(source, Mapping):
        settings, label = dict(source), ""
    else:
        settings, label = {"frame": source}, ""

    name, target = _kind_of(settings)
    kind = registry.kind(name)
    for key in settings:
        if key not in (known := [*kind.SETTINGS, "where", *_SPELLING_KEYS]):
            raise unknown("setting", str(key), known, place=f"a {name} source")
    own = {key: value for key in _SPELLING_KEYS if (value := settings.pop(key, None)) is not None}
    where = settings.pop("where", None)
    label = label or _label(name, target, settings)
    return Spec(name, target, label, settings, where, replace(spelling, **own), base_dir)


def _settings_of(text: str) -> dict[str, Any]:
    scheme, colon, rest = text.partition(":")
    if colon and (name := registry.by_scheme(scheme)):
        return registry.kind(name).parse(scheme, rest)
    if rest.startswith("//"):
        raise TieoutError(f"cannot read {text}: no source handles '{scheme}://'")
    path, colon, part = text.rpartition(":")
    if colon and registry.by_suffix(path) == "xlsx" and not Path(text).exists():
        return {"path": path, "sheet": part}
    return {"path": text}


def _kind_of(settings: dict[str, Any]) -> tuple[str, Any]:
    """Take the kind of source, and where it is, out of its settings."""
    if "path" in settings:
        path = fspath(settings.pop("path"))
        return registry.by_suffix(path), path
    for key in settings:
        if name := registry.by_scheme(str(key)):
            return name, settings.pop(key)
    raise TieoutError(f"a source needs one of these settings: path, {', '.join(registry.schemes())}")


def _label(kind: str, target: Any, settings: Mapping[str, Any]) -> str:
    if kind == "frame":
        return f"{type(target).__module__.partition('.')[0]}.{type(target).__name__}"
    part = settings.get("table") or settings.get("sheet") or " ".join(str(settings.get("query", "")).split())
    return redact(f"{target}:{part}" if part else str(target))
