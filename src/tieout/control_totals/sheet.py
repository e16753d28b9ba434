"""Totals as they are handed over: in order, at their places, and as CSV."""

import csv
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from tieout.control_totals import exact_sql
from tieout.control_totals.functions import Functions
from tieout.control_totals.summing import Group, Tally
from tieout.databases.totals_sql import last_place
from tieout.diff.formulas import guarded, is_plain_number
from tieout.diff.single_table import Value
from tieout.engine import Engine
from tieout.engine.sql import literal
from tieout.equality.sums import EXACTLY
from tieout.model.facts import Note
from tieout.model.totals import FORMAT, Request
from tieout.model.types import NUMERIC, Family, Type
from tieout.model.wording import trimmed
from tieout.sources.table import distinct_names

COUNT = "row_count"
Figure = int | Decimal | str | None  # text only from a function after the sum


@dataclass(frozen=True)
class Sheet:
    name: str
    request: Request
    families: list[Family]  # of the groups' columns
    groups: dict[Group, list[Figure]] = field(repr=False)  # the number of rows, then the sums before any rounding
    notes: list[Note]
    filtered: bool

    @property
    def columns(self) -> list[str]:
        return header(self.request)

    @cached_property
    def _last_place(self) -> Decimal:
        return last_place(self.request.settings.shown_places)

    def written(self, figure: Figure, place: int) -> str:
        """The figure in that place of a group's list."""
        if not isinstance(figure, Decimal):
            return "" if figure is None else str(figure)
        rounded = figure.quantize(self._last_place, ROUND_HALF_UP, EXACTLY)
        text = f"{rounded if rounded else abs(rounded):f}"
        return text if "." not in text or self.request.sums[place - 1].after == FORMAT else trimmed(text)

    def to_csv(self) -> str:
        lines: list[str] = []
        # Only a writer that ends its lines so quotes both \r and \n.
        file = SimpleNamespace(write=lambda line: lines.append(line[:-2]))
        writer = csv.writer(file, delimiter=self.request.settings.delimiter, lineterminator="\r\n")
        writer.writerow(map(guarded, self.columns))
        for group, figures in self.groups.items():
            texts = [guarded(f) if isinstance(f, str) else self.written(f, place) for place, f in enumerate(figures)]
            writer.writerow([*map(guarded, group), *texts])
        return "\n".join([*lines, ""])


def header(request: Request) -> list[str]:
    return distinct_names([*(each.source for each in request.groups), COUNT, *(each.source for each in request.sums)])


def order(group: Group) -> list[tuple[Any, ...]]:
    """By the labels alone, as the types differ between engines: empty, numbers by size, then by code point."""
    return [(1, Decimal(label), label) if is_plain_number(label) else (2 * bool(label), 0, label) for label in group]


def finished(name: str, tally: Tally, functions: Functions, engine: Engine) -> Sheet:
    groups = {group: tally.groups[group] for group in sorted(tally.groups, key=order)}
    type = Type.of(f"DECIMAL(38,{tally.request.settings.float_places})")
    for place, clause in enumerate(tally.request.sums, 1):
        if clause.after in (None, FORMAT):
            continue
        listed = literal(",".join("" if row[place] is None else f"{row[place]:f}" for row in groups.values()))
        sums = f"unnest(string_split({listed}, ',')) with ordinality s(total, place)"
        total = Value(f"nullif(total, '')::{type.sql}", type)
        value = functions.applied(functions.of_sum(clause.after or ""), total, sums, clause.source)
        found = engine.rows(f"select {exact_sql.label(value)} from {sums} order by place")
        if value.type.family is Family.FLOAT:
            tally.notes += _lost(clause.source, [row[place] for row in groups.values()], [text for (text,) in found])
        for row, (text,) in zip(groups.values(), found, strict=False):
            row[place] = Decimal(text) if value.type.family in NUMERIC and is_plain_number(text) else text or None
    return Sheet(name, tally.request, tally.families, groups, list(dict.fromkeys(tally.notes)), tally.filtered)


def _lost(name: str, sums: list[Decimal | None], results: list[str]) -> list[Note]:
    """Where a function that gives a double would give the same for another sum."""
    if any(text and not is_plain_number(text) for text in results):
        why = "gives NaN or infinity"
    elif any(total and Decimal(repr(float(total))) != total for total in sums):
        why = "gives a float, which cannot hold all the sum's digits"
    else:
        return []
    return [Note(f"The function after the sum of '{name}' {why}, so a difference could go unseen", unchecked=True)]
