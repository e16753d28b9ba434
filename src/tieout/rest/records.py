"""Turning JSON records into tables. Where a layout says so, objects are flattened and each list gets its own table."""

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


def position_column(depth: int) -> str:
    """The name of a list table's column for an item's index in its list. Depth 1 is the outermost list."""
    return f"_tieout_place{depth}"


class Layout:
    """Decides which column or table each field goes to.

    This base class keeps objects and lists whole in their cells.
    """

    def name(self, path: Path) -> str:
        """The name of the column for a field's path: ("address", "city") gives `address.city`."""
        return ".".join(path) or "(no name)"

    def expected(self, level: "Level") -> list[str]:
        """The columns that a level's table must have, even if none of its records had their fields."""
        return []

    def flattens(self, name: str) -> bool:
        """Whether the object in this column is split into a column for each of its fields."""
        return False

    def of_list(self, path: Path) -> "Layout | None":
        """The layout for the items of the list at a path, or None if the list stays in one cell."""
        return None


class Level:
    """Collects the rows of one table: the records, or the items of one of their lists.

    `links` names the columns of numbers that come with each row, such as its record's number and its page.
    """

    def __init__(self, layout: Layout, links: Sequence[str], engine: Engine) -> None:
        self.layout, self.links, self._engine = layout, links, engine
        self._cells = Cells(engine)
        self.paths: dict[str, dict[Path, None]] = {}  # for each column, the fields that go there
        self.branches: set[str] = set()  # objects and lists that were taken apart
        self.lists: dict[str, Level] = {}
        self._lost_values: Counter[str] = Counter()
        self.rows = 0

    def add(self, records: list[Record], links: list[Sequence[int]]) -> None:
        """Add records, and their lists' items to the levels below. `links` has the values of each link column."""
        columns: dict[str, list[Any]] = {}
        self._flatten(records, (), links, columns)
        self._cells.add_split(len(records), map(split, chain(links, (columns.get(name, ()) for name in self.paths))))
        self.rows += len(records)

    def _flatten(
        self, objects: list[Record], parent_path: Path, links: list[Sequence[int]], into: dict[str, Any]
    ) -> None:
        """Put the objects' values `into` a list for each column.

        Nested objects and lists are split as the layout says.
        """
        fields = dict.fromkeys(chain.from_iterable(objects))
        limits.check_columns("it", max(len(fields), len(self.paths), len(self.branches)), "fields")
        if len(parent_path) > limits.DEEPEST_VALUE:
            raise limits.too_deep("a value")
        for field in fields:
            path = (*parent_path, field)
            name, values = self.layout.name(path), [each.get(field) for each in objects]
            types = set(map(type, values))
            expanded: set[type] = set()
            if dict in types and self.layout.flattens(name):
                expanded.add(dict)
                self._flatten([value if type(value) is dict else _NOTHING for value in values], path, links, into)
            if list in types and (level := self.list_level(path)):
                expanded.add(list)
                level._add_items(values, [each for each, link in zip(links, self.links, strict=True) if link != PAGE])
            if expanded:
                self.branches.add(name)
                if types <= {*expanded, type(None)}:
                    continue
                values = [None if type(value) in expanded else value for value in values]
            self.paths.setdefault(name, {})[path] = None
            into[name] = self._merge_values(name, into[name], values) if name in into else values

    def _merge_values(self, name: str, earlier: list[Any], later: list[Any]) -> list[Any]:
        """The values of two fields that share a column. The later wins, and each value that this loses is counted."""
        both = list(zip(earlier, later, strict=True))
        self._lost_values[name] += sum(old is not None and new is not None and old != new for old, new in both)
        return [old if new is None else new for old, new in both]

    def list_level(self, path: Path) -> "Level | None":
        """The level for the items of the list at a path, made on first use. None if the list stays in one cell."""
        name = self.layout.name(path)
        if name not in self.lists and (layout := self.layout.of_list(path)):
            links = [link for link in self.links if link != PAGE]
            self.lists[name] = Level(layout, [*links, position_column(len(links))], self._engine)
        return self.lists.get(name)

    def _add_items(self, values: list[Any], links: list[Sequence[int]]) -> None:
        """Add the items of one list field, given its value in each parent row.

        A bare item goes to the column `value`.
        """
        lists = [value if type(value) is list else () for value in values]
        if not (items := list(chain.from_iterable(lists))):
            return
        if set(map(type, items)) != {dict}:
            items = [
                item if type(item) is dict else {"list" if type(item) is list else "value": item} for item in items
            ]
        repeated = [[number for number, each in zip(link, lists, strict=True) for _ in each] for link in links]
        self.add(items, [*repeated, list(chain.from_iterable(map(range, map(len, lists))))])

    def clash_notes(self, wanted: Callable[[str], bool], prefix: str = "") -> list[Note]:
        """A note for each column that several fields go to, if `wanted` accepts its name with `prefix` in front.

        Where the clash loses a value, the note is marked `unchecked`, which prevents a PASS.
        """
        notes = []
        for name, paths in self.paths.items():
            if len(paths) > 1 and wanted(prefix + name):
                fields = " and ".join(repr(".".join(path)) for path in paths)
                loss = (
                    f", which loses a value in {counted(lost, 'record')}" if (lost := self._lost_values[name]) else ""
                )
                notes.append(
                    Note(f"The fields {fields} go to one column, '{prefix}{name}'{loss}", unchecked=bool(lost))
                )
        return notes

    def is_null(self, name: str) -> bool:
        """Whether a column is NULL in every row."""
        return not self._cells.letters(len(self.links) + list(self.paths).index(name))

    def table(self) -> Table:
        """The rows as a table. Its relation also has the link columns, which are not among its `columns`."""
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
