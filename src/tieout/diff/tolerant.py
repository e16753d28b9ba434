"""The most partners that rows can have within a declared tolerance.

Lining rows up in sorted order misses some: rounding one column reorders the next, and a lost row shifts all behind it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tieout.diff.pairs import Pair, State
from tieout.engine import Engine
from tieout.engine.sql import all_of, commas
from tieout.model.options import Thresholds
from tieout.model.types import Side

BEFORE, AFTER = Side
MOST_TRIED = 30_000_000  # pairs of rows
_MOST_CANDIDATES = 3_000_000
_MOST_STEPS = 30_000_000  # after which no row gives up its partner
_LEAST_NEIGHBOURS = 4


def is_loose(pair: Pair) -> bool:
    return bool(pair.rule.close) and bool(
        pair.terms.tolerance or pair.terms.float_tolerance > Thresholds.float_tolerance
    )


def relink(engine: Engine, pairs: Sequence[Pair], groups: dict[Side, str], rows: dict[Side, str], links: str) -> int:
    """Link anew each group in which both sides have rows left. Gives the number of links gained."""
    import pyarrow as pa

    left = (f"select g from {groups[side]} where id not in (select {side} from {links})" for side in Side)
    stuck, count = engine.store("stuck", " intersect ".join(left))
    if not count:
        return 0
    members = {
        s: f"(from {rows[s]} join (select id, g from {groups[s]} semi join {stuck} using (g)) using (id))" for s in Side
    }
    partners = _most_partners(_candidates(engine, pairs, members))
    theirs = f"from {links} where b in (select id from {members[BEFORE]})"
    if (gained := len(partners) - engine.value(f"select count(*) {theirs}")) <= 0:
        return 0
    found = engine.arrow(pa.table({"b": list(partners.values()), "a": list(partners)}))
    engine.run(f"delete {theirs}; insert into {links} select b, a, false from {found}")
    return int(gained)


def _candidates(engine: Engine, pairs: Sequence[Pair], members: dict[Side, str]) -> list[tuple[int, int]]:
    """The ids of rows that are equal. In a large group, only neighbours in the most varied column are tried."""
    loose = list(filter(is_loose, pairs))
    varieties = commas(f"approx_count_distinct({pair.value(BEFORE)})" for pair in loose)
    count, *variety = engine.row(f"select count(*), {varieties} from {members[BEFORE]}")
    if (neighbours := MOST_TRIED // (2 * count)) < _LEAST_NEIGHBOURS:
        return []
    lead = loose[variety.index(max(variety))]
    both = " union all ".join(
        f"select '{side}' as side, id, g, row({commas(lead.order(side))}) as size from {members[side]}" for side in Side
    )
    ranks, _ = engine.store(
        "ranks", f"select side, id, row_number() over (order by g, size, side, id) as n from ({both})"
    )
    before, after = (
        f"(select *, n // {neighbours} + unnest({shifts}) as stretch"
        f" from {members[side]} join (select id, n from {ranks} where side = '{side}') using (id))"
        for side, shifts in ((BEFORE, [-1, 0, 1]), (AFTER, [0]))
    )
    equal = all_of(f"{pair.judged()} < {State.CHANGED:d}" for pair in pairs)
    return engine.rows(
        f"select b.id, a.id from {before} b join {after} a using (g, stretch) where {equal}"
        " qualify row_number() over (partition by b.id order by abs(b.n - a.n), a.n)"
        f" <= {_MOST_CANDIDATES // count + 1} order by b.n, a.n"
    )


def _most_partners(candidates: Iterable[tuple[int, int]]) -> dict[int, int]:
    """A maximum matching: for rows of `after`, their partners. A row may take one whose partner can move on."""
    choices: dict[int, list[int]] = defaultdict(list)
    for before, after in candidates:
        choices[before].append(after)
    partners: dict[int, int] = {}
    had: dict[int, int] = {}
    hopeless: set[int] = set()
    steps = 0
    for start in choices:
        wanted_by: dict[int, int] = {}
        waiting, free = [start], None
        for before in waiting:
            fresh = [after for after in choices[before] if after not in wanted_by and after not in hopeless]
            wanted_by.update(dict.fromkeys(fresh, before))
            if (free := next((after for after in fresh if after not in partners), None)) is not None:
                break
            if (steps := steps + len(choices[before])) < _MOST_STEPS:
                waiting += (partners[after] for after in fresh)
        if free is None:
            hopeless.update(wanted_by)
        while free is not None:
            before = partners[free] = wanted_by[free]
            had[before], free = free, had.get(before)
    return partners
