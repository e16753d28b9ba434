"""Finding partners among rows that share a key, or have none.

Each round links the rows that are still free, and asks less of them than the round before:
identical rows first, then rows that are equal within tolerance, and last rows that differ.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, starmap

from tieout.diff import tolerant
from tieout.diff.differences import Diff
from tieout.diff.pairs import Pair, State, order_by, valued
from tieout.diff.strategies import row_hashes
from tieout.engine.sql import all_of, commas
from tieout.equality import hashing, numbers
from tieout.model.types import Family, Side, Type

BEFORE, AFTER = Side
_BOTH_WAYS = ((BEFORE, AFTER), (AFTER, BEFORE))
_LEAST_SHARE_OF_TWINS = 0.9
_SAMPLE_ROWS = 20_000
_STEADY_SHARES = (0.5, 0.9)
_KEY = ("k", Type.of("UBIGINT"))
Parts = list[tuple[str, Type]]


@dataclass(frozen=True)
class _Round:
    alike: Callable[[Side], Parts]  # rows are grouped by this, and lined up within a group
    ordered_by: Sequence[Pair] = ()  # nothing, where the rows of a group are identical
    equal_in: Sequence[Pair] = ()

    @property
    def is_loose(self) -> bool:
        return any(map(tolerant.is_loose, self.equal_in))


def as_spelt(pair: Pair, side: Side) -> Parts:
    """What a hash must cover to show that two cells are the same, and not just equal."""
    spelling = [(pair.raw(side), pair.columns[side].type)] * bool(pair.by_value)
    return spelling if spelling and pair.read_alike else [*pair.parts(side), *spelling]


def without_twins(diff: Diff, counts: dict[Side, int]) -> dict[Side, str]:
    """Tables of the odd rows, less those of which both sides have equally many, unless there are few such.

    A key that is on a million rows then costs little more than those of its rows that differ.
    """
    engine, pairs = diff.engine, diff.plan.pairs
    if min(counts.values()) < engine.tuning.cancel_copies_from_rows or not (
        diff.plan.key or diff.candidates.everything
    ):
        return diff.odd
    if min(counts.values()) < _LEAST_SHARE_OF_TWINS * max(counts.values()) or not engine.rows(
        f"{_shared_keys(diff)} limit 1"
    ):
        return diff.odd
    hashes = {}
    for side in Side:
        whole = hashing.of(part for pair in pairs for part in as_spelt(pair, side))
        hashed = f"select 0 as k, {whole} as h, id as place from {numbered(diff, diff.odd[side], side)}"
        hashes[side], _ = engine.store("prints", row_hashes.of(hashed, keyed=False))
    places = row_hashes.differing_places(hashes, counts, engine)
    engine.drop(*hashes.values())
    if not places:
        return diff.odd
    return {s: engine.store("free", f"from {diff.odd[s]} where rowid in (from {places[s]})")[0] for s in Side}


def _shared_keys(diff: Diff) -> str:
    return f"select k from {diff.copies} where nb > 0 and na > 0"


def numbered(diff: Diff, table: str, side: Side) -> str:
    return valued(f"(select rowid as id, * from {table})", diff.plan.pairs, side)


def link(diff: Diff, tables: dict[Side, str]) -> str | None:
    """A table of the linked rows' ids, b and a, and whether they are `identical`. None where none could be linked."""
    engine, shared = diff.engine, _shared_keys(diff)
    if not engine.rows(f"{shared} limit 1"):
        return None
    links, count = engine.store("links", "select 0::bigint as b, 0::bigint as a, true as identical limit 0")
    rows = {side: numbered(diff, tables[side], side) for side in Side}
    free = {side: f"(from {rows[side]} where k in ({shared}))" for side in Side}
    for round in chain(_equal_rounds(diff.plan.pairs), _unequal_rounds(diff, free)):
        groups, sizes = {}, {}
        for side in Side:
            group = hashing.of([_KEY, *round.alike(side)])
            groups[side], sizes[side] = engine.store("groups", f"select id, k, {group} as g from {free[side]}")
        linked = engine.value(f"insert into {links} {_partners(round, groups, rows)}")
        if round.is_loose and linked < min(sizes.values()):
            linked += tolerant.relink(engine, round.equal_in, groups, rows, links)
        count += linked
        done = linked == min(sizes.values())
        if linked and not done:
            left = {side: f"(from {groups[side]} where id not in (select {side} from {links}))" for side in Side}
            for side, other in _BOTH_WAYS:
                ids, _ = engine.store("free", f"select id from {left[side]} where k in (select k from {left[other]})")
                free[side] = f"(from {rows[side]} where id in (from {ids}))"
        engine.drop(*groups.values())
        if done:
            break
    return links if count else None


def _partners(round: _Round, groups: dict[Side, str], rows: dict[Side, str]) -> str:
    def lined_up(side: Side, other: Side) -> str:
        members = f"(select id, g from {groups[side]} where g in (select g from {groups[other]}))"
        members += f" join {rows[side]} using (id)" * bool(round.ordered_by)
        order = order_by(round.ordered_by, side) or "id"
        return f"(select *, row_number() over (partition by g order by {order}) as n from {members})"

    before, after = starmap(lined_up, _BOTH_WAYS)
    equal = all_of(f"{pair.judged()} < {State.CHANGED:d}" for pair in round.equal_in)
    return f"select b.id, a.id, {not round.ordered_by} from {before} b join {after} a using (g, n) where {equal}"


def _equal_rounds(pairs: Sequence[Pair]) -> Iterator[_Round]:
    lenient = [pair for pair in pairs if pair.rule.close]
    floats = [pair for pair in lenient if pair.rule.type.family is Family.FLOAT]

    def exact(chosen: Sequence[Pair], side: Side) -> Parts:
        return [part for pair in chosen if not pair.rule.close for part in pair.parts(side, folded=True)]

    def rounded(side: Side) -> Parts:
        return [(numbers.at_sure_digits(pair.value(side)), Type.of("DOUBLE")) for pair in floats]

    yield _Round(partial(_parts, pairs))
    if floats:
        yield _Round(lambda side: exact(pairs, side) + rounded(side), [*lenient, *pairs], lenient)
    if lenient or any(pair.rule.fold for pair in pairs):
        yield _Round(lambda side: exact(pairs, side), [*lenient, *pairs], lenient)
    steady = [pair for pair in pairs if not pair.expected]
    if len(steady) < len(pairs):
        yield _Round(lambda side: exact(steady, side), [*steady, *pairs], steady)


def _unequal_rounds(diff: Diff, free: dict[Side, str]) -> Iterator[_Round]:
    """Rows that agree in the columns which seldom changed, then any. In sorted order, one gap would shift them all."""
    pairs = diff.plan.pairs
    if not diff.plan.key:
        return
    kept = _shares_kept(diff, free)
    for steady in dict.fromkeys(tuple(pair for pair in kept if kept[pair] >= least) for least in _STEADY_SHARES):
        if steady:
            yield _Round(partial(_parts, steady), pairs)
    yield _Round(lambda side: [], pairs)


def _parts(pairs: Sequence[Pair], side: Side) -> Parts:
    return [part for pair in pairs for part in pair.parts(side)]


def _shares_kept(diff: Diff, free: dict[Side, str]) -> dict[Pair, float]:
    """For each column, about what share of the free rows' values the other side has under the same key."""
    pairs = [pair for pair in diff.plan.pairs if not pair.is_key]
    keys = " union all ".join(f"select count(*) as n from {free[side]} group by k" for side in Side)
    most, rows = diff.engine.row(f"select max(n), sum(n) from ({keys})")
    if not pairs or (most or 0) < 2:
        return {}
    cells = " union all ".join(
        f"select {side is AFTER} as later, unnest(range({len(pairs)})) as place,"
        f" unnest([{commas(hashing.of([_KEY, *pair.parts(side)]) for pair in pairs)}]) as h from {free[side]}"
        for side in Side
    )
    sampled = f"({cells}) where h % {1 + rows // _SAMPLE_ROWS} = 0"
    counts = f"select place, count_if(not later) as b, count_if(later) as a from {sampled} group by place, h"
    share = "sum(least(b, a)) / greatest(1, least(sum(b), sum(a)))"
    return {
        pairs[at]: kept for at, kept in diff.engine.rows(f"select place, {share} from ({counts}) group by 1 order by 1")
    }
