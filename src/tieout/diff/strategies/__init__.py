"""From two whole tables to the few rows that may differ.

One scan of each side reduces each row to a print: k, a short hash of its key, and h, a full hash of
all of it. Equal sums of h prove the sides equal. Otherwise sums per bucket of keys, then per key,
show which keys to fetch in a second scan. Sums, unlike XOR, notice a row that comes twice.
"""

from tieout.diff.differences import Candidates, Route
from tieout.diff.pairing import Plan
from tieout.diff.pairs import row_hash, valued
from tieout.diff.strategies import raw_hashes, row_hashes
from tieout.engine import Engine
from tieout.model.types import Side


def narrow(plan: Plan, engine: Engine) -> Candidates:
    if found := raw_hashes.narrow(plan, engine):
        return found
    tables, rows = {}, {}
    for side, input in plan.inputs.items():
        relation = valued(input.rows(plan.pairs), plan.pairs, side)
        engine.stage(f"Hashing {input.label}")
        hashes = (
            f"select {row_hashes.short_key(plan.key, side)} as k, {row_hash(plan.pairs, side)} as h from {relation}"
        )
        tables[side], rows[side] = engine.store("prints", row_hashes.of(hashes, keyed=bool(plan.key)))
    same = row_hashes.same(tables, rows, engine)
    touched = None if same else row_hashes.differing(tables, rows, engine)
    engine.drop(*tables.values())
    if same:
        return Candidates(rows, {}, none=True)
    if touched is None:
        return Candidates.all(plan, rows)
    large = max(rows.values()) >= row_hashes.LEAST_ROWS_FOR_BUCKETS
    return Candidates(rows, {side: row_hashes.fetch(plan, side, touched, engine, large=large) for side in Side})


def of_route(plan: Plan, route: Route | None, engine: Engine) -> Candidates | None:
    """What servers have found, if they did the search."""
    if not (route and route.rows):
        return None
    kept = {
        side: engine.store("suspects", f"from {plan.inputs[side].rows(plan.pairs, table=table)}")[0]
        for side, table in (route.candidates or {}).items()
    }
    return Candidates(route.rows, kept, none=not kept)
