"""From two whole tables to the few rows that may differ.

One scan of each side reduces each row to two hashes: of its key, and of all of it. Equal sums of
the second prove the sides equal. Otherwise sums per bucket of keys, then per key, show which
keys to fetch in a second scan. Sums, unlike XOR, notice a row that comes twice.
"""

from tieout.diff.differences import Suspects
from tieout.diff.pairing import Plan
from tieout.diff.pairs import key_hash, row_hash, valued
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.types import Side

BEFORE, AFTER = Side
LEAST_ROWS_FOR_BUCKETS = 200_000
_ROWS_PER_BUCKET = 64
_MOST_BUCKETS = 1 << 20
MOST_DIRTY_SHARE = 0.95  # beyond this share of buckets, narrowing costs more than it saves


def narrow(plan: Plan, engine: Engine) -> Suspects:
    prints, rows = {}, {}
    for side, input in plan.inputs.items():
        relation = valued(input.rows(plan.pairs), plan.pairs, side)
        engine.stage(f"Hashing {input.label}")
        key = f"{key_hash(plan.key, side)} as k, " if plan.key else ""
        prints[side], rows[side] = engine.store(
            "prints", f"select {key}{row_hash(plan.pairs, side)} as h from {relation}"
        )
    engine.stage("Comparing hashes")
    if rows[BEFORE] == rows[AFTER] and len({engine.value(f"select sum(h) from {t}") for t in prints.values()}) == 1:
        engine.drop(*prints.values())
        return Suspects(rows, {}, none=True)
    touched = differing(prints, "k" if plan.key else "h", max(rows.values()), engine)
    engine.drop(*prints.values())
    if touched is None:
        return everything(plan, rows)
    return Suspects(rows, {side: fetch(plan, side, touched, engine) for side in Side})


def everything(plan: Plan, rows: dict[Side, int]) -> Suspects:
    return Suspects(rows, {side: input.rows(plan.pairs) for side, input in plan.inputs.items()}, everything=True)


def differing(prints: dict[Side, str], by: str, rows: int, engine: Engine) -> str | None:
    """A table of each value of `by` whose rows' hashes add up differently. None where too many do."""
    suspect = "true"
    if rows >= LEAST_ROWS_FOR_BUCKETS:
        buckets = min(_MOST_BUCKETS, 1 << max(0, (rows // _ROWS_PER_BUCKET).bit_length() - 1))
        sums = [f"(select {by} % {buckets} as bucket, sum(h) as total from {t} group by 1)" for t in prints.values()]
        dirty, count = engine.store(
            "dirty",
            f"select bucket from {sums[0]} b full join {sums[1]} a using (bucket)"
            " where b.total is distinct from a.total",
        )
        if count > MOST_DIRTY_SHARE * buckets:
            return None
        suspect = f"{by} % {buckets} in (from {dirty})"
    signed = " union all ".join(
        f"select {by} as k, {sign}(h::hugeint + 1) as h from {prints[side]} where {suspect}"
        for side, sign in zip(Side, "+-", strict=True)
    )
    return engine.store("touched", f"select k from ({signed}) group by k having sum(h) <> 0")[0]


def fetch(plan: Plan, side: Side, touched: str, engine: Engine) -> str:
    input = plan.inputs[side]
    hashed = plan.key or plan.pairs
    k = key_hash(hashed, side) if plan.key else row_hash(hashed, side)
    kept = commas([*(pair.raw(side) for pair in plan.pairs), *input.marks])
    relation = valued(input.rows(plan.pairs), hashed, side)
    engine.stage(f"Fetching the rows of {input.label} that may differ")
    return engine.store("suspects", f"select {kept} from {relation} where {k} in (from {touched})")[0]
