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
LEAST_ROWS_FOR_TWINS = 20_000
Parts = list[tuple[str, Type]]


@dataclass(frozen=True)
class _Round:
    alike: Callable[[Side], Parts]  # rows are grouped by this, and lined up within a group
    ordered_by: Sequence[Pair] = ()
    equal_in: Sequence[Pair] = ()


def as_spelt(pair: Pair, side: Side) -> Parts:
    """What a hash must cover to show that two cells are the same, and not just equal."""
    return [*pair.parts(side), *[(pair.raw(side), pair.columns[side].type)] * bool(pair.by_value)]


def without_twins(diff: Diff, counts: dict[Side, int]) -> dict[Side, str]:
    """Tables of the odd rows, less those of which both sides have equally many, if that is most of them.

    A key that is on a million rows then costs little more than those of its rows that differ.
    """
    engine, pairs = diff.engine, diff.plan.pairs
    if min(counts.values()) < LEAST_ROWS_FOR_TWINS or not (diff.plan.key or diff.suspects.everything):
        return diff.odd
    hashes = {}
    for side in Side:
        whole = hashing.of(part for pair in pairs for part in as_spelt(pair, side))
        hashes[side], _ = engine.store("hashes", f"select id, {whole} as h from {numbered(diff, diff.odd[side], side)}")
    signed = f"select h, 1 as n from {hashes[BEFORE]} union all select h, -1 from {hashes[AFTER]}"
    uneven, count = engine.store("uneven", f"select h from ({signed}) group by h having sum(n) <> 0")
    free = dict(diff.odd)
    for side in Side if 2 * count <= max(counts.values()) else ():
        ids = f"select id from {hashes[side]} where h in (from {uneven})"
        free[side], _ = engine.store("free", f"from {diff.odd[side]} where rowid in ({ids})")
    engine.drop(uneven, *hashes.values())
    return free


def numbered(diff: Diff, table: str, side: Side) -> str:
    return valued(f"(select rowid as id, * from {table})", diff.plan.pairs, side)


def link(diff: Diff, tables: dict[Side, str]) -> str | None:
    """A table of the linked rows' ids, b and a. None where no rows could be linked."""
    engine = diff.engine
    shared = f"select k from {diff.copies} where nb > 0 and na > 0"
    if not engine.rows(f"{shared} limit 1"):
        return None
    rows = {side: numbered(diff, tables[side], side) for side in Side}
    links, count = engine.store("links", "select 0::bigint as b, 0::bigint as a limit 0")
    for round in _rounds(diff.plan.pairs, keyed=bool(diff.plan.key)):
        groups = {}
        for side in Side:
            group = hashing.of([("k", Type.of("UBIGINT")), *round.alike(side)])
            free = f"k in ({shared}) and id not in (select {side} from {links})"
            groups[side], _ = engine.store("groups", f"select id, {group} as g from {rows[side]} where {free}")
        lined_up = [
            f"(select *, row_number() over (partition by g order by {order_by(round.ordered_by, side) or 'id'}) as n"
            f" from {rows[side]}"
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
