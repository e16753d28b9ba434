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
# The letter that marks a value's type in a column of mixed types.
_TYPE_TAGS = {Family.INTEGER: "n", Family.DECIMAL: "n", Family.FLOAT: "f", Family.BOOLEAN: "l", Family.TIMESTAMP: "t"}
_TYPE_TAGS |= {Family.DATE: "d", Family.TIME: "c", Family.NESTED: "j"}
_LAST_NAME = re.compile(r'(?s)(.*?)(["`]?)([^."`]+)\2')


class LoadedTable(Layout):
    """A table that was loaded from an API, or one of its child tables, as a layout for the API's records.

    `spec` names the root table, and `list_path` leads from there to a child table. `stored` is the opened table, or
    None for a child table that does not exist.
    """

    def __init__(
        self, spec: Spec, engine: Engine, root: "LoadedTable | None" = None, list_path: tuple[str, ...] = ()
    ) -> None:
        self._spec, self._engine, self._root, self._list_path = spec, engine, root or self, list_path
        self.child_name: str | None = None
        self.stored: Table | None = (
            self._open_child_table(root) if root else sources.open_table(spec, engine, lazily=True)
        )
        self._longest_name: int | None = dlt_names.LONGEST.get((self._root.stored and self._root.stored.store) or "")
        columns = self.stored.columns if self.stored else []
        self._names = {column.name for column in columns}
        self._positions = {column.name.lower(): position for position, column in enumerate(columns)}
        self._columns = {column.name.lower(): column for column in columns}
        self.is_dlt = bool(root or {"_dlt_id", "_dlt_load_id"} & self._columns.keys())

    def _open_child_table(self, root: "LoadedTable") -> Table | None:
        """Open dlt's child table for this list, such as orders__line_items. None if there is no such table of dlt's."""
        parts = _LAST_NAME.fullmatch(self._spec.settings.get("table") or "")
        if not parts or "_dlt_id" not in root._columns:
            return None
        self.child_name = dlt_names.joined([parts[3].lower(), *self._list_path], root._longest_name)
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
        """The column for a field's path: dlt's name if the table is dlt's or has only that name, else the API's."""
        own, dlt_name = super().name(path), dlt_names.of_path(path, self._longest_name)
        if self.is_dlt:
            return self._columns[dlt_name].name if dlt_name in self._columns else dlt_name
        return dlt_name if dlt_name in self._names and own not in self._names else own

    def flattens(self, name: str) -> bool:
        """Whether the table has this object split into columns, judged by the columns' names."""
        if self.is_dlt:
            return not self._has_json_column(name) or any(
                each.startswith(f"{name.lower()}__") for each in self._columns
            )
        plain = [_letters_and_digits(each) for each in self._columns]
        return _letters_and_digits(name) not in plain and any(
            each.startswith(_letters_and_digits(name)) for each in plain
        )

    def _has_json_column(self, name: str) -> bool:
        """Whether the table has a column of this name that can hold JSON, which some databases have only as text."""
        column = self._columns.get(name.lower())
        return column is not None and column.type.family in (Family.NESTED, Family.TEXT)

    def of_list(self, path: Path) -> "LoadedTable | None":
        """The child table for the list at a path. None if this is not dlt's table, or it keeps the list as JSON."""
        if not self.is_dlt:
            return None
        list_path = (*self._list_path, *(dlt_names.of_field(field, self._longest_name) for field in path))
        child = LoadedTable(self._spec, self._engine, self._root, list_path)
        return None if child.stored is None and self._has_json_column(self.name(path)) else child

    def add_absent_lists(self, level: Level) -> None:
        """Add an empty list to `level` for each child table whose list no record has.

        Such a table is compared too: it must then hold no item of those records.
        """
        if not (self._own_name and self.stored and self.is_dlt):
            return
        start = f"{self._own_name}__"
        # A name of full length may have been shortened, and then no longer shows whose child it is.
        for name in sorted(
            each for each in self._root._tables if each.startswith(start) and len(each) != self._longest_name
        ):
            field = name.removeprefix(start)
            if not any(f"{field}__".startswith(f"{known.lower()}__") for known in level.lists):
                level.list_level(tuple(field.split("__")))
        for items in level.lists.values():
            assert isinstance(items.layout, LoadedTable)
            items.layout.add_absent_lists(items)

    @property
    def _own_name(self) -> str | None:
        """This table's name in lower case, without its schema."""
        return self.child_name or _last_name(self._spec.settings.get("table") or "")

    @cached_property
    def _tables(self) -> set[str]:
        """The names of all tables in the root table's database, in lower case and without their schemas."""
        return set(map(_last_name, catalog.table_names(self._spec, self._engine)))

    def expected(self, level: Level) -> list[str]:
        """The names of the table's columns that are compared even though no record filled them.

        Those are the columns within a field that the API has, even if that field is always null or empty. If `level`
        has no rows, they are all columns.
        """
        nulls = (name for name in level.paths if level.is_null(name))
        within = tuple(f"{name}__" for name in (*level.branches, *nulls))
        return [
            name
            for name in self.data_columns(level)
            if not level.rows or name in level.branches or (self.is_dlt and name.startswith(within))
        ]

    def data_columns(self, level: Level) -> dict[str, list[int]]:
        """The columns that are not dlt's bookkeeping, each with the positions of itself and its variant columns.

        dlt puts a value of another type into a variant column, such as `price__v_text` beside `price`.
        """
        parts = {
            column.name: [position]
            for position, column in enumerate(self.stored.columns if self.stored else ())
            if not column.name.lower().startswith("_dlt_") or column.name in level.paths
        }
        for name in list(parts):
            for kind in _VARIANTS:
                variant = self._columns.get(dlt_names.joined([name.lower(), f"v_{kind}"], self._longest_name))
                if variant and name in parts and variant.name not in level.paths:
                    parts[name] += parts.pop(variant.name, [])
        return parts

    def table(self, level: Level, zone: str | None) -> Table:
        """The loaded table as it is compared: without dlt's bookkeeping columns, and with its variant columns merged.

        Its rows are fetched from the server, and its relation keeps dlt's ids and list index under the names ID, PARENT
        and INDEX. `zone` is the time zone in which a merged column's timestamps are printed.
        """
        table = self.stored
        assert table is not None
        table.fetch()
        relation, columns = table.scan(), list[Column]()
        selected = [
            f"{stored(self._positions[name])} as {link}" for name, link in _LINKS.items() if name in self._columns
        ]
        for name, positions in self.data_columns(level).items():
            cells = {stored(position): table.columns[position] for position in positions}
            value, column = _merge_variants(name, cells, zone) if positions[1:] else next(iter(cells.items()))
            selected.append(f"{value} as {stored(len(columns))}")
            columns.append(column)
        return Table(
            store=table.store,
            columns=columns,
            relation=f"(select {commas(selected) or 0} from {relation})",
            primary_key=table.primary_key,
            notes=table.notes,
            blank_rows=table.blank_rows,
            absent_is_null=table.absent_is_null or self.is_dlt,
            unreadable=table.unreadable,
            filtered=table.filtered,
        )


def _last_name(table: str) -> str:
    """A table's name in lower case, without its schema and quotes: `raw."Orders"` gives `orders`."""
    return parts[3].lower() if (parts := _LAST_NAME.fullmatch(table)) else ""


def _letters_and_digits(name: str) -> str:
    """A name's letters and digits in lower case: `Ship_To.zip` gives `shiptozip`."""
    return re.sub(r"[\W_]", "", name.lower())


def _merge_variants(name: str, cells: dict[str, Column], zone: str | None) -> tuple[str, Column]:
    """SQL for a column and dlt's variant columns of it as one value, and the column that results.

    A row with a value in several of them gets a text that equals none of those values.
    """
    typing = next(iter(cells.values())).typing
    all_of_them = f"concat_ws(' and ', {commas(cells)})"
    if all(column.type.family in NUMERIC for column in cells.values()):
        return f"nullif({all_of_them}, '')", Column(name, NUMBER_TEXT, typing)
    letters, tagged = {"s"}, []
    for cell, column in cells.items():
        letters |= set(column.cell_types or (letter := _TYPE_TAGS.get(column.type.family, "s")))
        value = f"timezone({literal(zone or 'UTC')}, {cell})" if column.type.sql.endswith("ZONE") else cell
        tagged.append(cell if column.cell_types else f"'{letter}' || {value}::varchar")
    several = " + ".join(f"({cell} is not null)::int" for cell in cells)
    value = f"if({several} > 1, 's' || {all_of_them}, coalesce({commas(tagged)}))"
    return value, Column(name, MIXED, typing, "".join(sorted(letters)))
