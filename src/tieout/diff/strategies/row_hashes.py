"""The row-hash strategy, and the search for the keys whose row hashes differ, which other code uses too.

One scan of each side keeps 12 bytes a row in a *hash table*: k, 32 bits of the hash of the row's key, and h, 63 bits
of the hash of the whole row. Where there is no key, k comes from the row's hash too. Equal counts and equal sums of h
prove the sides equal; a sum, unlike XOR, notices a row that comes twice. Otherwise, sums per bucket of keys and then
per k show which keys to fetch in a second scan. Keys that share a k are fetched together.
"""

from collections.abc import Sequence

from tieout.diff.differences import Candidates
from tieout.diff.pairing import Plan
from tieout.diff.pairs import Pair, key_hash, row_hash, valued
from tieout.diff.strategies import Strategy
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.types import Side

BEFORE, AFTER = Side
_ROWS_PER_BUCKET = 32
_MOST_BUCKETS = 1 << 21
_PREFILTER_BITS = 1 << 22


class RowHashes(Strategy):
    """Parse and hash every row of both sides in the engine. This works for any two tables."""

    name = "row hashes"

    def find(self, plan: Plan) -> Candidates:
        """Hash all rows of both sides, and fetch those whose hashes differ. If most do, every row is a candidate."""
        engine = self.engine
        hashes, rows = {}, {}
        for side, input in plan.inputs.items():
            relation = valued(input.rows(plan.pairs), plan.pairs, side)
            engine.stage(f"Hashing {input.label}")
            query = f"select {short_key_hash(plan.key, side)} as k, {row_hash(plan.pairs, side)} as h from {relation}"
            hashes[side], rows[side] = engine.store("row_hashes", compacted(query, keyed=bool(plan.key)))
        equal = sums_agree(hashes, rows, engine)
        keys = None if equal else differing_keys(hashes, rows, engine)
        engine.drop(*hashes.values())
        if equal:
            return Candidates(rows, {}, none=True)
        if keys is None:
            return Candidates.all(plan, rows)
        large = max(rows.values()) >= engine.tuning.buckets_from_rows
        return Candidates(rows, {side: fetch_candidates(plan, side, keys, engine, large=large) for side in Side})


def shortened(hash: str) -> str:
    """SQL for the upper 32 bits of a 64-bit hash."""
    return f"({hash} >> 32)::uinteger"


def short_key_hash(key: Sequence[Pair], side: Side) -> str:
    """SQL for k, the 32-bit hash of a row's key."""
    return shortened(key_hash(key, side))


def compacted(query: str, *, keyed: bool) -> str:
    """SQL that cuts a query's 64-bit row hash h to a BIGINT of 63 bits. Unless `keyed`, k becomes h's upper 32 bits."""
    return f"select * replace ({'k' if keyed else shortened('h')} as k, (h >> 1)::bigint as h) from ({query})"


def sums_agree(hashes: dict[Side, str], rows: dict[Side, int], engine: Engine) -> bool:
    """Whether both sides have as many rows and the same sum of row hashes, which proves them equal."""
    engine.stage("Comparing hashes")
    if rows[BEFORE] != rows[AFTER]:
        return False
    return len({engine.value(f"select sum(h) from {table}") for table in hashes.values()}) == 1


def differing_keys(hashes: dict[Side, str], rows: dict[Side, int], engine: Engine) -> str | None:
    """A new table of each key hash k whose row hashes add up differently on the two sides. None if too many do.

    `hashes` has each side's table of k and row hash h, and `rows` its number of rows.
    """
    narrowed = _in_differing_buckets(hashes, rows, engine)
    return engine.store("differing_keys", _unequal_sums(narrowed, "k"))[0] if narrowed else None


def differing_offsets(hashes: dict[Side, str], rows: dict[Side, int], engine: Engine) -> dict[Side, str] | None:
    """For each side, a new table of the `row_offset` of each row under a key hash k whose row hashes do not cancel.

    `hashes` has each side's table of k, row hash h and `row_offset`. Returns None if too many rows differ.
    """
    if not (narrowed := _in_differing_buckets(hashes, rows, engine)):
        return None
    kept = {side: engine.store("narrowed", f"from {relation}")[0] for side, relation in narrowed.items()}
    keys, _ = engine.store("differing_keys", _unequal_sums(kept, "k"))
    offsets = {}
    for side, table in kept.items():
        query = f"select row_offset::bigint as row_offset from {table} where k in (from {keys})"
        offsets[side], _ = engine.store("offsets", query)
    engine.drop(*kept.values())
    return offsets


def _in_differing_buckets(hashes: dict[Side, str], rows: dict[Side, int], engine: Engine) -> dict[Side, str] | None:
    """Each side's table of hashes, cut down to the buckets of keys whose sums differ. None if too many buckets do.

    Small tables are returned whole.
    """
    if (most := max(rows.values())) < engine.tuning.buckets_from_rows:
        return hashes
    buckets = min(_MOST_BUCKETS, 1 << max(0, (most // _ROWS_PER_BUCKET).bit_length() - 1))
    differing, count = engine.store("differing_buckets", _unequal_sums(hashes, f"k % {buckets}"))
    if count > engine.tuning.most_differing_share * buckets:
        return None
    in_bucket = _bitmap_test("k", differing, buckets, engine)
    return {side: f"(from {table} where {in_bucket})" for side, table in hashes.items()}


def _unequal_sums(hashes: dict[Side, str], group: str) -> str:
    """SQL for each value of `group`, as k, for which the two sides' sums of row hashes differ."""
    return f"""
        select k
        from (
            select {group} as k, +h as h from {hashes[BEFORE]}
            union all
            select {group} as k, -h as h from {hashes[AFTER]}
        )
        group by k
        having sum(h) <> 0"""


def fetch_candidates(plan: Plan, side: Side, keys: str, engine: Engine, *, large: bool = True) -> str:
    """Scan one side again, and return a new table of its rows whose 32-bit key hash is in the table `keys`.

    Without a key, the row's hash is used. With `large`, a key of one column is first tested against a bitmap.
    """
    input = plan.inputs[side]
    relation = valued(input.rows(plan.pairs), plan.key or plan.pairs, side)
    engine.stage(f"Fetching the rows of {input.label} that may differ")
    k = short_key_hash(plan.key, side) if plan.key else shortened(row_hash(plan.pairs, side))
    # A reader can apply a test on one column before it decodes the others, which it cannot do with a join.
    prefilter = _bitmap_test(k, keys, _PREFILTER_BITS, engine) if len(plan.key) == 1 and large else "true"
    kept = commas([*(pair.raw(side) for pair in plan.pairs), *input.marks])
    return engine.store("candidates", f"select {kept} from {relation} where {prefilter} and {k} in (from {keys})")[0]


def _bitmap_test(k: str, keys: str, bits: int, engine: Engine) -> str:
    """SQL for a quick test that passes each hash `k` in the table `keys`, and any that equals one modulo `bits`.

    The bitmap is built now, in an engine variable. `bits` must be a power of two.
    """
    name = engine.name("bitmap")
    engine.run(f"set variable {name} = (select bitstring_agg(k % {bits}, 0, {bits - 1}) from {keys})")
    return f"get_bit(getvariable('{name}')::bit, ({k} & {bits - 1})::int) = 1"
