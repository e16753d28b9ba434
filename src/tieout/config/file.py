"""Reading tieout.yml into the tables to check."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tieout.config.document import Document
from tieout.config.schema import Config, Table
from tieout.config.strict import validated
from tieout.model import arguments
from tieout.model.errors import TieoutError
from tieout.model.options import Options

DEFAULT_NAMES = ("tieout.yml", "tieout.yaml", "pipeverify.yml", "pipeverify.yaml")


@dataclass(frozen=True)
class Entry:
    """One table of a config as it was written: variables are not expanded, and nothing is opened."""

    before: Any
    after: Any
    options: Options
    document: Document | None = None
    number: int = 0
    connections: dict[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> list[Any]:
        """The sources that this table names, as written: before, after, and that of a source check."""
        return [each for each in (self.before, self.after, self.options.source and self.options.source.data) if each]

    def place_of(self, message: str) -> str:
        """The "FILE:LINE: " of the config that an error about this table most likely concerns."""
        return self.document.place_of(message, ("tables", self.number)) if self.document else ""


def load(path: Path | None) -> list[Entry]:
    """The tables of the config at `path`, or of the one in the working folder. It must have at least one."""
    path = path or found()
    if not (entries := read(path)[1]):
        raise TieoutError(f"{path} has no 'tables'")
    return entries


def read(path: Path) -> tuple[dict[str, Any], list[Entry]]:
    """Read and validate a config. Returns its connections and its tables."""
    document = Document(path)
    if not isinstance(document.data, dict):
        raise TieoutError(f"{document.place(())}a config is a mapping with a list of 'tables'")
    # Keys that start with x- hold anchors, as in Compose files.
    config = validated(Config, {k: v for k, v in document.data.items() if not k.startswith("x-")}, document.place)
    return config.connections, [
        Entry(table.before, table.after, _options(table, config, path.parent), document, number, config.connections)
        for number, table in enumerate(config.tables)
    ]


def entry_of(written: dict[str, Any], place: str = "") -> Entry:
    """An `Entry` from a table that has a config's keys but was written elsewhere, as in dbt.

    Raises if it is not valid, with `place` at the start of the error.
    """
    table = validated(Table, written, lambda _: place)
    return Entry(table.before, table.after, _options(table, Config(tables=[table]), Path()))


def default() -> Path | None:
    """The path of the config in the working folder, if there is one."""
    return next((path for path in map(Path, DEFAULT_NAMES) if path.exists()), None)


def found() -> Path:
    """The path of the config in the working folder. Raises TieoutError if there is none."""
    if path := default():
        return path
    raise TieoutError("there is no tieout.yml or pipeverify.yml here; `tieout init` writes one, and -c names another")


def _options(table: Table, config: Config, folder: Path) -> Options:
    """A config table's `Options`, with paths that start at `folder`.

    Its thresholds override the config's, key by key.
    """
    given = {name: value for name, value in table if name not in ("before", "after")}
    given["thresholds"] = dict(config.thresholds) | given["thresholds"].model_dump(exclude_unset=True)
    return arguments.options(**given, base_dir=folder.absolute())
