"""Records as columns: objects flattened, and each list a table of its own, wherever a layout says so."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model import limits
from tieout.model.facts import Note
from tieout.model.types import Family
from tieout.model.wording import counted
from tieout.sources import json_records
from tieout.sources.cells import Cells, split
from tieout.sources.table import Table, stored

Path = tuple[str, ...]
Record = dict[str, Any]
ID, PAGE = "_tieout_id", "_tieout_page"  # beside a table's columns: which record a row is, or belongs to
_NOTHING: Record = {}


def place(depth: int) -> str:
    """Beside a list's columns: an item's place in its list, or that of the item around it."""
    return f"_tieout_place{depth}"


class Layout:
    """Which column or table a field goes to. This one leaves records as they are."""

    def name(self, path: Path) -> str:
        return ".".join(path) or "(no name)"

    def expected(self, level: "Level") -> list[str]:
        """The columns that a level must have, even if none of its records had their fields."""
        return []

    def flattens(self, name: str) -> bool:
        return False

    def of_list(self, path: Path) -> "Layout | None":
        """The layout of a list's items, unless the list stays in one cell."""
        return None


class Level:
    """The records, or the items of one of their lists. `links` name the numbers that come with each row."""

    def __init__(self, layout: Layout, links: Sequence[str], engine: Engine) -> None:
        self.layout, self.links, self._engine = layout, links, engine
        self._cells = Cells(engine)
        self.paths: dict[str, dict[Path, None]] = {}  # for each column, the fields that go there
        self.branches: set[str] = set()  # objects and lists that were taken apart
        self.lists: dict[str, Level] = {}
        self._lost: Counter[str] = Counter()
        self.rows = 0

    def add(self, records: list[Record], links: list[Sequence[int]]) -> None:
        columns: dict[str, list[Any]] = {}
        self._spread(records, (), links, columns)
        self._cells.add_split(len(records), map(split, chain(links, (columns.get(name, ()) for name in self.paths))))
        self.rows += len(records)

    def _spread(self, objects: list[Record], around: Path, links: list[Sequence[int]], into: dict[str, Any]) -> None:
        fields = dict.fromkeys(chain.from_iterable(objects))
        limits.check_columns("it", max(len(fields), len(self.paths), len(self.branches)), "fields")
        if len(around) > limits.DEEPEST_VALUE:
            raise limits.too_deep("a value")
        for field in fields:
            path = (*around, field)
            name, values = self.layout.name(path), [each.get(field) for each in objects]
            types = set(map(type, values))
            apart: set[type] = set()
            if dict in types and self.layout.flattens(name):
                apart.add(dict)
                self._spread([value if type(value) is dict else _NOTHING for value in values], path, links, into)
            if list in types and (level := self.list_at(path)):
                apart.add(list)
                level._add_items(values, [each for each, link in zip(links, self.links, strict=True) if link != PAGE])
            if apart:
                self.branches.add(name)
                if types <= {*apart, type(None)}:
                    continue
                values = [None if type(value) in apart else value for value in values]
            self.paths.setdefault(name, {})[path] = None
            into[name] = self._merged(name, into[name], values) if name in into else values

    def _merged(self, name: str, earlier: list[Any], later: list[Any]) -> list[Any]:
        both = list(zip(earlier, later, strict=True))
        self._lost[name] += sum(old is not None and new is not None and old != new for old, new in both)
        return [old if new is None else new for old, new in both]

    def list_at(self, path: Path) -> "Level | None":
        name = self.layout.name(path)
        if name not in self.lists and (layout := self.layout.of_list(path)):
            links = [link for link in self.links if link != PAGE]
            self.lists[name] = Level(layout, [*links, place(len(links))], self._engine)
        return self.lists.get(name)

    def _add_items(self, values: list[Any], links: list[Sequence[int]]) -> None:
        lists = [value if type(value) is list else () for value in values]
        if not (items := list(chain.from_iterable(lists))):
            return
        if set(map(type, items)) != {dict}:
            items = [
                item if type(item) is dict else {"list" if type(item) is list else "value": item} for item in items
            ]
        repeated = [[number for number, each in zip(link, lists, strict=True) for _ in each] for link in links]
        self.add(items, [*repeated, list(chain.from_iterable(map(range, map(len, lists))))])

    def clashes(self, wanted: Callable[[str], bool], prefix: str = "") -> list[Note]:
        """Fields that share a column."""
        notes = []
        for name, paths in self.paths.items():
            if len(paths) > 1 and wanted(prefix + name):
                fields = " and ".join(repr(".".join(path)) for path in paths)
                loss = f", which loses a value in {counted(lost, 'record')}" if (lost := self._lost[name]) else ""
                notes.append(
                    Note(f"The fields {fields} go to one column, '{prefix}{name}'{loss}", unchecked=bool(lost))
                )
        return notes

    def is_null(self, name: str) -> bool:
        return not self._cells.letters(len(self.links) + list(self.paths).index(name))

    def table(self) -> Table:
        expected = self.layout.expected(self)
        names = [*self.paths, *(name for name in expected if name not in self.paths)]
        count = len(self.links)
        columns, relation = json_records.typed(self._cells, [*self.links, *names])
        kept = [
            position
            for position, column in enumerate(columns[count:], count)
            if column.type.family is not Family.EMPTY or column.name not in self.branches or column.name in expected
        ]
        selected = [f"{stored(position)}::bigint as {link}" for position, link in enumerate(self.links)]
        selected += [f"{stored(old)} as {stored(new)}" for new, old in enumerate(kept)]
        return Table(
            store="json",
            columns=[columns[position] for position in kept],
            relation=f"(select {commas(selected)} from {relation})",
            absent_is_null=True,
        )
