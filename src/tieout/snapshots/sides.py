"""The two sides of a comparison with a snapshot: pairing their columns, and refusing options that cannot apply."""

from dataclasses import replace

from tieout.diff import pairing
from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.equality import names
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.types import Side
from tieout.snapshots import row_hashes
from tieout.snapshots.file import Recorded, SnapshotTable
from tieout.sources.table import Spec


class Sides:
    """Two opened sources, of which one or both are snapshots, with their columns paired.

    `first` is the first snapshot, which decides how a side that is no snapshot is read.
    `why_no_hashes` is set if the row hashes cannot be compared; only the keys are compared then.
    """

    def __init__(self, before: Spec, after: Spec, options: Options, engine: Engine) -> None:
        self.inputs = {side: Input(side, s, options, engine) for side, s in zip(Side, (before, after), strict=True)}
        self.snapshots = {side: i.table for side, i in self.inputs.items() if isinstance(i.table, SnapshotTable)}
        self._side, self.first = next(iter(self.snapshots.items()))
        self._recorded = {s: {each.column.name: each for each in t.header.columns} for s, t in self.snapshots.items()}
        self.plan = self._paired(options)
        self._refuse_other_columns(options)
        self._refuse_what_needs_values(options)
        self.why_no_hashes = self._obstacle()

    def recorded(self, pair: Pair, side: Side | None = None) -> Recorded:
        """What a side's snapshot recorded about a pair's column. Without such a side, what the first snapshot did."""
        side = side if side is not None and side in self.snapshots else self._side
        return self._recorded[side][pair.columns[side].name]

    def _paired(self, options: Options) -> pairing.Plan:
        """Pair the columns under the snapshot's key. Columns that it left out do not count as added or removed."""
        own, header = self.inputs[self._side], self.first.header
        for input in self.inputs.values():
            if input.table.absent_is_null:
                empty = [each.column.name for each in header.columns if each.nulls == header.rows]
                absent = [name for name in own.names if not names.find(name, input.names)]
                input.supply_absent(own, [name for name in absent if name in empty or not input.column_count])
                input.table.absent_is_null = False
        plan = pairing.plan(self.inputs, replace(options, key=options.key or tuple(header.key)))
        if not (header.key or options.key):  # the other side's primary key is of no use
            plan.key, plan.key_origin = [], None
        for column in list(unpaired := plan.added if self._side is Side.BEFORE else plan.removed):
            if names.find(column.name, header.left_out):
                unpaired.remove(column)
                plan.left_out.append(column.name)
        return plan

    def _refuse_other_columns(self, options: Options) -> None:
        """Raise if the options ask for another key, fewer columns or other types than a snapshot recorded."""
        plan = self.plan
        for side, table in self.snapshots.items():
            if {pair.columns[side].name for pair in plan.key} != set(table.header.key):
                held = f"the key {commas(table.header.key)}" if table.header.key else "no key"
                raise TieoutError(f"{table.label} was taken with {held}, and can be compared by no other")
            unpaired = plan.removed if side is Side.BEFORE else plan.added
            kept = {column.name for column in (*unpaired, *(pair.columns[side] for pair in plan.pairs))}
            for name in self._recorded[side]:
                if name not in kept:
                    raise TieoutError(
                        f"the hashes in {table.label} cover '{name}'; leave it out when taking a snapshot"
                    )
        for typed, family in options.types.items():
            for pair in plan.pairs:
                named = any(names.find(typed, [column.name]) for column in pair.columns.values())
                if named and family is not self.recorded(pair).read_as:
                    raise TieoutError(
                        f"{self.first.label} has '{typed}' as another type; give it when taking a snapshot"
                    )

    def _refuse_what_needs_values(self, options: Options) -> None:
        """Raise for an option, such as a tolerance, that needs values where a snapshot has only hashes."""
        rows = options.expect_row_change
        needs = {
            "tolerances": bool(options.tolerances),
            "expect_change": bool(options.expect_change),
            "max_total_shift_pct": bool(rows and rows.max_total_shift_pct is not None),
        }
        for option, given in needs.items():
            if given:
                raise TieoutError(f"'{option}' needs the rows' values, and {self.first.label} holds only their hashes")
        for input in map(self.inputs.__getitem__, self.snapshots):
            for condition in filter(None, (options.where, input.spec.where, rows.where if rows else None)):
                input.condition(condition)  # raises if it needs more than the key

    def _obstacle(self) -> str | None:
        """Why the two sides' row hashes cannot be compared, or None if they can."""
        pairs = self.plan.pairs
        if any(len(recorded) > len(pairs) for recorded in self._recorded.values()):
            return "the hashes cover a column that the other side lacks"
        layouts = []
        for side in self.snapshots:
            order = row_hashes.hash_order([pair.columns[side].name for pair in pairs])
            layouts.append([(n, self.recorded(pairs[n], side).read_as) for n in order])
        if layouts[0] != layouts[-1]:
            return "the snapshots have their columns as other types or under other names"
        return None
