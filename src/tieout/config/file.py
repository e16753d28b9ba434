"""Reading tieout.yml into the tables to check."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tieout.config.declarations import Declarations
from tieout.config.document import Document
from tieout.config.schema import Config, Table
from tieout.config.strict import validated
from tieout.model import arguments
from tieout.model.errors import TieoutError
from tieout.model.options import Options

DEFAULT_NAMES = ("tieout.yml", "tieout.yaml", "pipeverify.yml", "pipeverify.yaml")


@dataclass(frozen=True)
class Entry:
    """One table as it was written: variables are not expanded, and nothing is opened."""

    before: Any
    after: Any
    options: Options
    document: Document | None = None
    number: int = 0

    def place_of(self, message: str) -> str:
        return self.document.place_of(message, ("tables", self.number)) if self.document else ""


def load(path: Path | None) -> list[Entry]:
    document = Document(path or _found())
    if not isinstance(document.data, dict):
        raise TieoutError(f"{document.place(())}a config is a mapping with a list of 'tables'")
    # Keys that start with x- hold anchors, as in Compose files.
    config = validated(Config, {k: v for k, v in document.data.items() if not k.startswith("x-")}, document.place)
    return [
        Entry(table.before, table.after, _options(table, config, document.path.parent), document, number)
        for number, table in enumerate(config.tables)
    ]


def entry_of(written: dict[str, Any], place: str = "") -> Entry:
    """A table with a config's keys that was written elsewhere, at `place`."""
    table = validated(Table, written, lambda _: place)
    return Entry(table.before, table.after, _options(table, Config(tables=[table]), Path()))


def _found() -> Path:
    for path in map(Path, DEFAULT_NAMES):
        if path.exists():
            return path
    raise TieoutError("there is no tieout.yml or pipeverify.yml here; `tieout init` writes one, and -c names another")


def _options(table: Table, config: Config, folder: Path) -> Options:
    given = {name: value for name, value in table if name not in ("before", "after", *Declarations.model_fields)}
    given["thresholds"] = dict(config.thresholds) | table.thresholds.model_dump(exclude_unset=True)
    return arguments.options(**given, **table.declared(), base_dir=folder.absolute())
