"""Which of the user's options are about the records, and which about one of their lists."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from tieout.equality import names
from tieout.model.options import Options
from tieout.rest import dlt_names
from tieout.rest.loaded import Loaded
from tieout.rest.records import Level

T = TypeVar("T")
_RECORDS = ""


class Routing:
    """A list's column is called after it, as line_items__price. An object or list stands for all that is in it."""

    def __init__(self, options: Options, records: Level, columns: Sequence[str]) -> None:
        self._options = replace(options, control_totals=True)
        self._homes = dict.fromkeys(columns, _RECORDS)  # each column's list
        self._lists: set[str] = set()
        self._branches: set[str] = set()
        self._learn(records, "")
        self._known = list({*self._homes, *self._branches, *self._lists})
        self._ignored, self._chosen = self._within(options.ignore), self._within(options.cols)

    def _learn(self, level: Level, prefix: str) -> None:
        self._branches |= {prefix + name for name in level.branches}
        for name, items in level.lists.items():
            self._lists.add(home := prefix + name)
            assert isinstance(items.layout, Loaded)
            for column in (*items.paths, *items.layout.parts(items)):
                self._homes.setdefault(f"{home}__{column}", home)
            self._learn(items, f"{home}__")

    def _find(self, typed: str) -> str:
        """A name that is not known stays as it is, for the comparison of the records to refuse."""
        spellings = (typed, dlt_names.of_path(typed.split(".")), dlt_names.of_field(typed))
        return next(filter(None, (names.find(each, self._known) for each in spellings)), typed)

    def _within(self, typed: Iterable[str]) -> list[str]:
        found = list(map(self._find, typed))
        inner = tuple(name + mark for name in found if name in self._branches | self._lists for mark in ("__", "."))
        return sorted({*found, *(name for name in self._known if name.startswith(inner))})

    def _at(self, home: str, found: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in found if self._homes.get(name, None if name in self._known else _RECORDS) == home)

    def _by_name(self, home: str, given: Mapping[str, T]) -> dict[str, T]:
        return {name: value for typed, value in given.items() for name in self._at(home, [self._find(typed)])}

    def compares(self, name: str) -> bool:
        """Whether the user wants this column, or anything in this list, compared."""
        chosen = not self._chosen or name in self._chosen or bool(self._at(name, self._chosen))
        return chosen and name not in self._ignored

    def _of(self, home: str, key: tuple[str, ...]) -> Options:
        options = self._options
        changes = [replace(each, column=self._find(each.column)) for each in options.expect_change]
        return replace(
            options,
            key=key,
            cols=(self._at(home, self._chosen) or key) if options.cols else (),
            ignore=self._at(home, self._ignored),
            map=self._by_name(home, options.map),
            types=self._by_name(home, options.types),
            tolerances=self._by_name(home, options.tolerances),
            expect_change=tuple(each for each in changes if self._at(home, [each.column])),
        )

    def of_records(self, key: tuple[str, ...]) -> Options:
        """`key` serves unless the user gave one. It still pairs the rows where `ignore` or `cols` leaves it out."""
        return self._of(_RECORDS, tuple(map(self._find, self._options.key)) or key)

    def of_list(self, name: str, key: tuple[str, ...]) -> Options:
        """Filters and expected changes of rows have chosen the records already."""
        options = self._of(name, key)
        return replace(options, where=None, expect_row_change=None, checksums=False)
