"""A table that was loaded from an API, as the layout for that API's records.

dlt's tables are known by their bookkeeping columns. Of any other table, only the columns' names show
whether an object was flattened.
"""

import re
from dataclasses import replace
from functools import cached_property

from tieout import sources
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.model.errors import TieoutError
from tieout.model.types import MIXED, NUMBER_TEXT, NUMERIC, Column, Family
from tieout.rest import dlt_names
from tieout.rest.records import ID, Layout, Level, Path
from tieout.sources import catalog
from tieout.sources.table import Spec, Table, stored

PARENT, INDEX = "_tieout_parent", "_tieout_index"  # beside a child table's columns
_LINKS = {"_dlt_id": ID, "_dlt_parent_id": PARENT, "_dlt_list_idx": INDEX}
_VARIANTS = ("text", "double", "bigint", "bool", "timestamp", "date", "time", "decimal", "wei", "binary", "json")
_LETTERS = {Family.INTEGER: "n", Family.DECIMAL: "n", Family.FLOAT: "f", Family.BOOLEAN: "l", Family.TIMESTAMP: "t"}
_LETTERS |= {Family.DATE: "d", Family.TIME: "c", Family.NESTED: "j"}
_LAST_NAME = re.compile(r'(?s)(.*?)(["`]?)([^."`]+)\2')


class Loaded(Layout):
    """`trail` leads from the root's `spec` to a child table. Where that is not there, `stored` is None."""

    def __init__(self, spec: Spec, engine: Engine, root: "Loaded | None" = None, trail: tuple[str, ...] = ()) -> None:
        self._spec, self._engine, self._root, self._trail = spec, engine, root or self, trail
        self.child_name: str | None = None
        self.stored: Table | None = self._child(root) if root else sources.open_table(spec, engine, lazily=True)
        self._longest: int | None = dlt_names.LONGEST.get((self._root.stored and self._root.stored.store) or "")
        columns = self.stored.columns if self.stored else []
        self._names = {column.name for column in columns}
        self._positions = {column.name.lower(): position for position, column in enumerate(columns)}
        self._columns = {column.name.lower(): column for column in columns}
        self.by_dlt = bool(root or {"_dlt_id", "_dlt_load_id"} & self._columns.keys())

    def _child(self, root: "Loaded") -> Table | None:
        parts = _LAST_NAME.fullmatch(self._spec.settings.get("table") or "")
        if not parts or "_dlt_id" not in root._columns:
            return None
        self.child_name = dlt_names.joined([parts[3].lower(), *self._trail], root._longest)
        table = f"{parts[1]}{parts[2]}{self.child_name}{parts[2]}"
        label = f"{self._spec.label} ({self.child_name})"
        spec = replace(self._spec, settings={"table": table}, where=None, label=label)
        try:
            child = sources.open_table(spec, self._engine, lazily=True)
        except TieoutError as error:
            if error.message.startswith("unknown table"):
                return None
            raise
        return child if {column.name.lower() for column in child.columns} >= _LINKS.keys() else None

    def name(self, path: Path) -> str:
        own, dlts = super().name(path), dlt_names.of_path(path, self._longest)
        if self.by_dlt:
            return self._columns[dlts].name if dlts in self._columns else dlts
        return dlts if dlts in self._names and own not in self._names else own

    def flattens(self, name: str) -> bool:
        if self.by_dlt:
            return not self._holds_whole(name) or any(each.startswith(f"{name.lower()}__") for each in self._columns)
        bare = [_bare(each) for each in self._columns]
        return _bare(name) not in bare and any(each.startswith(_bare(name)) for each in bare)

    def _holds_whole(self, name: str) -> bool:
        """As dlt stores JSON, which some databases have only as text."""
        column = self._columns.get(name.lower())
        return column is not None and column.type.family in (Family.NESTED, Family.TEXT)

    def of_list(self, path: Path) -> "Loaded | None":
        if not self.by_dlt:
            return None
        trail = (*self._trail, *(dlt_names.of_field(field, self._longest) for field in path))
        child = Loaded(self._spec, self._engine, self._root, trail)
        return None if child.stored is None and self._holds_whole(self.name(path)) else child

    def add_absent_lists(self, level: Level) -> None:
        """A child table is compared even if no record has its list: it must then hold nothing of theirs."""
        if not (self._own_name and self.stored and self.by_dlt):
            return
        start = f"{self._own_name}__"
        # A name of full length may have been shortened, and then no longer shows whose child it is.
        for name in sorted(
            each for each in self._root._tables if each.startswith(start) and len(each) != self._longest
        ):
            field = name.removeprefix(start)
            if not any(f"{field}__".startswith(f"{known.lower()}__") for known in level.lists):
                level.list_at(tuple(field.split("__")))
        for items in level.lists.values():
            assert isinstance(items.layout, Loaded)
            items.layout.add_absent_lists(items)

    @property
    def _own_name(self) -> str | None:
        return self.child_name or _last_name(self._spec.settings.get("table") or "")

    @cached_property
    def _tables(self) -> set[str]:
        return set(map(_last_name, catalog.table_names(self._spec, self._engine)))

    def expected(self, level: Level) -> list[str]:
        """What lies within a field that the API has is compared, even if that field is always null or empty."""
        nulls = (name for name in level.paths if level.is_null(name))
        within = tuple(f"{name}__" for name in (*level.branches, *nulls))
        return [
            name
            for name in self.parts(level)
            if not level.rows or name in level.branches or (self.by_dlt and name.startswith(within))
        ]

    def parts(self, level: Level) -> dict[str, list[int]]:
        """Each column that holds data, with the positions of itself and its variants."""
        parts = {
            column.name: [position]
            for position, column in enumerate(self.stored.columns if self.stored else ())
            if not column.name.lower().startswith("_dlt_") or column.name in level.paths
        }
        for name in list(parts):
            for kind in _VARIANTS:
                variant = self._columns.get(dlt_names.joined([name.lower(), f"v_{kind}"], self._longest))
                if variant and name in parts and variant.name not in level.paths:
                    parts[name] += parts.pop(variant.name, [])
        return parts

    def table(self, level: Level, zone: str | None) -> Table:
        """The table without its bookkeeping, and with each value back in its own column."""
        table = self.stored
        assert table is not None
        table.fetch()
        relation, columns = table.scan(), list[Column]()
        selected = [
            f"{stored(self._positions[name])} as {link}" for name, link in _LINKS.items() if name in self._columns
        ]
        for name, positions in self.parts(level).items():
            cells = {stored(position): table.columns[position] for position in positions}
            value, column = _united(name, cells, zone) if positions[1:] else next(iter(cells.items()))
            selected.append(f"{value} as {stored(len(columns))}")
            columns.append(column)
        return Table(
            store=table.store,
            columns=columns,
            relation=f"(select {commas(selected) or 0} from {relation})",
            primary_key=table.primary_key,
            notes=table.notes,
            blank_rows=table.blank_rows,
            absent_is_null=table.absent_is_null or self.by_dlt,
            unreadable=table.unreadable,
            filtered=table.filtered,
        )


def _last_name(table: str) -> str:
    return parts[3].lower() if (parts := _LAST_NAME.fullmatch(table)) else ""


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _united(name: str, cells: dict[str, Column], zone: str | None) -> tuple[str, Column]:
    """A column and its variants as one. A row with a value in several of them gets a text that equals none."""
    typing = next(iter(cells.values())).typing
    all_of_them = f"concat_ws(' and ', {commas(cells)})"
    if all(column.type.family in NUMERIC for column in cells.values()):
        return f"nullif({all_of_them}, '')", Column(name, NUMBER_TEXT, typing)
    letters, tagged = {"s"}, []
    for cell, column in cells.items():
        letters |= set(column.cell_types or (letter := _LETTERS.get(column.type.family, "s")))
        value = f"timezone({literal(zone or 'UTC')}, {cell})" if column.type.sql.endswith("ZONE") else cell
        tagged.append(cell if column.cell_types else f"'{letter}' || {value}::varchar")
    several = " + ".join(f"({cell} is not null)::int" for cell in cells)
    value = f"if({several} > 1, 's' || {all_of_them}, coalesce({commas(tagged)}))"
    return value, Column(name, MIXED, typing, "".join(sorted(letters)))
