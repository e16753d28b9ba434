"""From two whole tables to the few rows that may differ.

One scan of each side reduces each row to a print: k, a short hash of its key, and h, a full hash of
all of it. Equal sums of h prove the sides equal. Otherwise sums per bucket of keys, then per key,
show which keys to fetch in a second scan. Sums, unlike XOR, notice a row that comes twice.
"""

from tieout.diff import prints, twins
from tieout.diff.differences import Route, Suspects
from tieout.diff.pairing import Plan
from tieout.diff.pairs import row_hash, valued
from tieout.engine import Engine
from tieout.model.types import Side


def narrow(plan: Plan, engine: Engine) -> Suspects:
    if found := twins.narrow(plan, engine):
        return found
    tables, rows = {}, {}
    for side, input in plan.inputs.items():
        relation = valued(input.rows(plan.pairs), plan.pairs, side)
        engine.stage(f"Hashing {input.label}")
        hashes = f"select {prints.short_key(plan.key, side)} as k, {row_hash(plan.pairs, side)} as h from {relation}"
        tables[side], rows[side] = engine.store("prints", prints.of(hashes, keyed=bool(plan.key)))
    same = prints.same(tables, rows, engine)
    touched = None if same else prints.differing(tables, rows, engine)
    engine.drop(*tables.values())
    if same:
        return Suspects(rows, {}, none=True)
    if touched is None:
        return Suspects.all(plan, rows)
    large = max(rows.values()) >= prints.LEAST_ROWS_FOR_BUCKETS
    return Suspects(rows, {side: prints.fetch(plan, side, touched, engine, large=large) for side in Side})


def of_route(plan: Plan, route: Route | None, engine: Engine) -> Suspects | None:
    """What servers have found, if they did the search."""
    if not (route and route.rows):
        return None
    kept = {
        side: engine.store("suspects", f"from {plan.inputs[side].rows(plan.pairs, table=table)}")[0]
        for side, table in (route.suspects or {}).items()
    }
    return Suspects(route.rows, kept, none=not kept)
