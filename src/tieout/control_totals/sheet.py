"""The finished control totals of a table: sorted, rounded to the places that are shown, and written as CSV."""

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
    """A table's control totals, with one line for each group."""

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

    def formatted(self, figure: Figure, position: int) -> str:
        """A row count or sum as text for the CSV: rounded half up to the shown places, and empty for None.

        Trailing zeros are dropped, unless the sum's clause asks for fixed places. `position` is 0 for the row count, 1
        for the first sum, and so on.
        """
        if not isinstance(figure, Decimal):
            return "" if figure is None else str(figure)
        rounded = figure.quantize(self._last_place, ROUND_HALF_UP, EXACTLY)
        text = f"{rounded if rounded else abs(rounded):f}"
        return text if "." not in text or self.request.sums[position - 1].after == FORMAT else trimmed(text)

    def to_csv(self) -> str:
        """The totals as CSV with a header. Text that a spreadsheet would take for a formula is guarded."""
        lines: list[str] = []
        # The writer quotes both \r and \n only if its lines end in \r\n, so that ending is written and cut off again.
        file = SimpleNamespace(write=lambda line: lines.append(line[:-2]))
        writer = csv.writer(file, delimiter=self.request.settings.delimiter, lineterminator="\r\n")
        writer.writerow(map(guarded, self.columns))
        for group, figures in self.groups.items():
            texts = [guarded(f) if isinstance(f, str) else self.formatted(f, n) for n, f in enumerate(figures)]
            writer.writerow([*map(guarded, group), *texts])
        return "\n".join([*lines, ""])


def header(request: Request) -> list[str]:
    """The column names of the totals: the groups, `row_count` and the sums, by the old system's names."""
    return distinct_names([*(each.source for each in request.groups), COUNT, *(each.source for each in request.sums)])


def sort_key(group: Group) -> list[tuple[Any, ...]]:
    """The key that sorts groups by their labels: empty first, then numbers by size, then other text.

    It ignores the columns' types, as those differ between engines.
    """
    return [(1, Decimal(label), label) if is_plain_number(label) else (2 * bool(label), 0, label) for label in group]


def finished(name: str, tally: Tally, functions: Functions, engine: Engine) -> Sheet:
    """Make a sheet of a tally: sort its groups, and apply each clause's function that comes after the sum."""
    groups = {group: tally.groups[group] for group in sorted(tally.groups, key=sort_key)}
    type = Type.of(f"DECIMAL(38,{tally.request.settings.float_places})")
    for position, clause in enumerate(tally.request.sums, 1):
        if clause.after in (None, FORMAT):
            continue
        listed = literal(",".join("" if row[position] is None else f"{row[position]:f}" for row in groups.values()))
        sums = f"unnest(string_split({listed}, ',')) with ordinality s(total, n)"
        total = Value(f"nullif(total, '')::{type.sql}", type)
        value = functions.apply(functions.with_exact_division(clause.after or ""), total, sums, clause.source)
        found = engine.rows(f"select {exact_sql.label(value)} from {sums} order by n")
        if value.type.family is Family.FLOAT:
            tally.notes += _precision_notes(
                clause.source, [row[position] for row in groups.values()], [text for (text,) in found]
            )
        for row, (text,) in zip(groups.values(), found, strict=False):
            row[position] = Decimal(text) if value.type.family in NUMERIC and is_plain_number(text) else text or None
    return Sheet(name, tally.request, tally.families, groups, list(dict.fromkeys(tally.notes)), tally.filtered)


def _precision_notes(name: str, sums: list[Decimal | None], results: list[str]) -> list[Note]:
    """A list of one note if a function that makes doubles of the `sums` could hide a difference, else an empty one.

    That is so if one of its `results` is NaN or infinite, or a sum has more digits than a double holds.
    """
    if any(text and not is_plain_number(text) for text in results):
        why = "gives NaN or infinity"
    elif any(total and Decimal(repr(float(total))) != total for total in sums):
        why = "gives a float, which cannot hold all the sum's digits"
    else:
        return []
    return [Note(f"The function after the sum of '{name}' {why}, so a difference could go unseen", unchecked=True)]
