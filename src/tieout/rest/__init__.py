"""A resource of a REST API, as an endpoints.json describes it."""

from typing import Any

from tieout.engine import Engine
from tieout.model.facts import Note
from tieout.sources.table import Spec, Table, path_and_part

SETTINGS = ("resource", "limit")
READ_ONCE = TAKES_LIMIT = True
COMPARED_BY = "tieout.rest.compare"


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return path_and_part("api", "resource", rest)


def label(path: Any, settings: dict[str, Any]) -> str:
    return ":".join(str(part) for part in ("api", path, settings.get("resource")) if part)


def open_table(spec: Spec, engine: Engine) -> Table:
    """The records as the API names and nests them. `rest.compare` lays them out like a table loaded from them."""
    from tieout.rest.read import Read
    from tieout.rest.records import Layout

    read = Read(spec, Layout(), engine)
    if read.sample:
        read.table.notes.append(Note(f"{spec.label}: only {read.sample} were read", unchecked=True))
    return read.table
