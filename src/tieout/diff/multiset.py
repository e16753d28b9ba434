"""Finding partners among rows that share a key, or have none.

Each round links the rows that are still free, and asks less of them than the round before:
identical rows first, then rows that are equal within tolerance, and last rows that differ.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tieout.diff.differences import Diff
from tieout.diff.pairs import Pair, State, order_by, valued
from tieout.engine.sql import all_of
from tieout.equality import hashing, numbers
from tieout.model.types import Family, Side, Type

BEFORE, AFTER = Side
Parts = list[tuple[str, Type]]


@dataclass(frozen=True)
class _Round:
    alike: Callable[[Side], Parts]  # rows are grouped by this, and lined up within a group
    ordered_by: Sequence[Pair] = ()
    equal_in: Sequence[Pair] = ()


def numbered(diff: Diff, side: Side) -> str:
    return valued(f"(select rowid as id, * from {diff.odd[side]})", diff.plan.pairs, side)


def link(diff: Diff) -> str | None:
    """A table of the linked rows' ids, b and a. None where no rows could be linked."""
    engine = diff.engine
    shared = f"select k from {diff.copies} where nb > 0 and na > 0"
    if not engine.rows(f"{shared} limit 1"):
        return None
    links, count = engine.store("links", "select 0::bigint as b, 0::bigint as a limit 0")
    for round in _rounds(diff.plan.pairs, keyed=bool(diff.plan.key)):
        groups = {}
        for side in Side:
            group = hashing.of([("k", Type.of("UBIGINT")), *round.alike(side)])
            free = f"k in ({shared}) and id not in (select {side} from {links})"
            groups[side], _ = engine.store(
                "groups", f"select id, {group} as g from {numbered(diff, side)} where {free}"
            )
        lined_up = [
            f"(select *, row_number() over (partition by g order by {order_by(round.ordered_by, side) or 'id'}) as n"
            f" from {numbered(diff, side)}"
            f" join (from {groups[side]} where g in (select g from {groups[other]})) using (id))"
            for side, other in ((BEFORE, AFTER), (AFTER, BEFORE))
        ]
        equal = all_of(f"{pair.judged()} < {State.CHANGED:d}" for pair in round.equal_in)
        count += engine.value(
            f"insert into {links} select b.id, a.id"
            f" from {lined_up[0]} b join {lined_up[1]} a using (g, n) where {equal}"
        )
        engine.drop(*groups.values())
    return links if count else None


def _rounds(pairs: Sequence[Pair], *, keyed: bool) -> Iterator[_Round]:
    lenient = [pair for pair in pairs if pair.rule.close]
    floats = [pair for pair in lenient if pair.rule.type.family is Family.FLOAT]

    def exact(chosen: Sequence[Pair], side: Side) -> Parts:
        return [part for pair in chosen if not pair.rule.close for part in pair.parts(side, folded=True)]

    def rounded(side: Side) -> Parts:
        return [(numbers.at_sure_digits(pair.value(side)), Type.of("DOUBLE")) for pair in floats]

    yield _Round(lambda side: [part for pair in pairs for part in pair.parts(side)])
    if floats:
        yield _Round(lambda side: exact(pairs, side) + rounded(side), [*lenient, *pairs], lenient)
    if lenient or any(pair.rule.fold for pair in pairs):
        yield _Round(lambda side: exact(pairs, side), [*lenient, *pairs], lenient)
    steady = [pair for pair in pairs if not pair.expected]
    if len(steady) < len(pairs):
        yield _Round(lambda side: exact(steady, side), [*steady, *pairs], steady)
    if keyed:
        yield _Round(lambda side: [], pairs)
