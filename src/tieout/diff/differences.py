"""The state of one comparison, and the tables in which its differing rows are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from tieout.diff.pairing import Plan
from tieout.diff.pairs import Pair, key_hash, valued
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.types import Side
from tieout.sources.table import Table

ROW_SCOPE = {side: f"scope_{side}" for side in Side}  # whether the expected row change covers a row


def impossible(options: Options) -> TieoutError:
    place = "in one database, under one URL" if options.strategy == "in-database" else "on servers that can hash"
    return TieoutError(f"the strategy '{options.strategy}' needs both tables to be {place}")


@dataclass
class Candidates:
    """The rows that may differ. With a key, every row of each key that may."""

    rows: dict[Side, int]  # in all
    relations: dict[Side, str]
    everything: bool = False  # too many to keep apart: the relations are the sides themselves
    none: bool = False
    key_hashes: dict[Side, str] = field(default_factory=dict)  # relations with a hash k of every row's key, if made
    fetched: dict[Side, Table] = field(default_factory=dict)  # from servers; `compare` makes the relations of these

    @classmethod
    def all(cls, plan: Plan, rows: dict[Side, int]) -> Self:
        return cls(rows, {side: input.rows(plan.pairs) for side, input in plan.inputs.items()}, everything=True)

    @classmethod
    def all_counted(cls, plan: Plan, engine: Engine) -> Self:
        rows = {side: engine.value(f"select count(*) from {i.rows(plan.pairs)}") for side, i in plan.inputs.items()}
        return cls.all(plan, rows)


@dataclass
class Diff:
    """Where the key is known, `k` in these tables is its hash.

    matched  partners of which some cell is not the same: the cells and States of the `changed_columns` pairs
    only     each side's rows without a partner, whole; `lone` is true where the other side lacks their key
    copies   each key that is not on exactly one row of each side: k, nb, na
    odd      all the rows of those keys
    """

    engine: Engine
    options: Options
    plan: Plan
    candidates: Candidates
    strategy: str | None = None  # how the tables on servers were compared, if there are any
    strategy_reason: str | None = None  # why their rows were streamed
    keys_were_unique: bool = False  # once proved
    matched: str = ""
    changed_columns: list[Pair] = field(default_factory=list)
    only: dict[Side, str] = field(default_factory=dict)
    copies: str = ""
    odd: dict[Side, str] = field(default_factory=dict)

    def all_rows(self, side: Side, pairs: Sequence[Pair]) -> str:
        """Every row of a side, with values."""
        return valued(self.plan.inputs[side].rows(pairs), pairs, side)

    def stored_cells(self, side: Side, pairs: Sequence[Pair]) -> str:
        """The names of the pairs' cells and of the side's marks."""
        return commas([*(pair.raw(side) for pair in pairs), *self.plan.inputs[side].marks])

    def candidate_cells(self, side: Side) -> str:
        """The suspects, with k."""
        key, cells = self.plan.key, self.stored_cells(side, self.plan.pairs)
        k = key_hash(key, side) if key else "0::ubigint"
        return f"(select {k} as k, {cells} from {valued(self.candidates.relations[side], key, side)})"

    def candidate_rows(self, side: Side) -> str:
        """The same, with values."""
        return valued(self.candidate_cells(side), self.plan.pairs, side)

    def only_rows(self, side: Side) -> str:
        """`only`, with values."""
        return valued(self.only[side], self.plan.pairs, side)

    def matched_cells(self, pairs: Sequence[Pair], where: str) -> str:
        """Some of `matched`, with just these pairs: each column that a query carries along takes time to plan."""
        cells = [*(self.stored_cells(side, pairs) for side in Side), *(pair.state for pair in pairs)]
        return f"(select k, {commas(cells)} from {self.matched} where {where})"

    def with_cells(self, relation: str, pairs: Sequence[Pair], side: Side) -> str:
        """Rows of `matched`, with the cells of pairs that are not live."""
        fetched = f"(select k, {commas(pair.raw(side) for pair in pairs)} from {self.candidate_cells(side)})"
        return f"(from {relation} join {fetched} using (k))"

    def matched_rows(self, before: Sequence[Pair] = (), after: Sequence[Pair] = ()) -> str:
        """`matched`, with values. Naming pairs that are not live costs a scan of that side."""
        relation = valued(self.matched, self.changed_columns, *Side)
        for side, pairs in zip(Side, (before, after), strict=True):
            if absent := [pair for pair in pairs if pair not in self.changed_columns]:
                relation = valued(self.with_cells(relation, absent, side), absent, side)
        return relation
