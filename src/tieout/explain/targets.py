"""The rows of one cause, as the search for their segment needs them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from tieout.diff.differences import Diff
from tieout.diff.pairs import Pair, key_hash, row_hash, valued
from tieout.engine.sql import commas
from tieout.model.types import Side

BEFORE, AFTER = Side
SAMPLE_ROWS = 400


@dataclass(frozen=True)
class Target:
    """Its relations have the values of `side`, and `k`, which is the same for copies of one row."""

    side: Side
    count: int
    rows: Callable[[Sequence[Pair]], str]  # with at least these pairs
    sample: Callable[[Sequence[Pair]], str]  # the same in any order of the rows
    changed: Pair | None = None
    same_as: Hashable = None  # equal for targets that are the same rows


def changed_rows(diff: Diff, pairs: Sequence[Pair], test: str, count: int, same_as: Hashable) -> Target:
    """The rows in which the first pair changed and that pass a test, as they were before."""
    changed = valued(f"(from {diff.matched} where {pairs[0].changed})", pairs, *Side)
    stored = commas(pair.raw(BEFORE) for pair in diff.live)
    rows = f"(select k, {stored} from {changed} where {test})"
    order = "k" if same_as else f"k, hash({stored})"

    def with_values(relation: str, wanted: Sequence[Pair]) -> str:
        if absent := [pair for pair in wanted if pair not in diff.live]:
            cells, key = commas(pair.raw(BEFORE) for pair in absent), diff.plan.key
            suspects = valued(diff.suspects.relations[BEFORE], key, BEFORE)
            fetched = f"(select {key_hash(key, BEFORE)} as k, {cells} from {suspects})"
            relation = f"(from {relation} join {fetched} using (k))"
        return valued(relation, wanted, BEFORE)

    return Target(
        BEFORE,
        count,
        lambda wanted: with_values(rows, wanted),
        lambda wanted: with_values(f"(from {rows} order by {order} limit {SAMPLE_ROWS})", wanted),
        pairs[0],
        same_as,
    )


def whole_rows(diff: Diff, side: Side, rows: str, count: int) -> Target:
    """Rows that have all their values."""
    sample = f"(from {rows} order by k, {row_hash(diff.plan.pairs, side)} limit {SAMPLE_ROWS})"
    return Target(side, count, lambda _: rows, lambda _: sample)
