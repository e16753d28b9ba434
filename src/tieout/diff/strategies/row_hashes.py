"""Tables of prints, and the search for the keys whose prints differ.

A print is k, 32 bits of the hash of a row's key, and h, 63 bits of the hash of the whole row.
Where there is no key, k comes from the row's hash too. Keys that share a k are fetched together.
"""

from collections.abc import Sequence

from tieout.diff.differences import Candidates
from tieout.diff.pairing import Plan
from tieout.diff.pairs import Pair, key_hash, row_hash, valued
from tieout.diff.strategies import Strategy
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.types import Side

_ROWS_PER_BUCKET = 32
_MOST_BUCKETS = 1 << 21
_SIEVE_BITS = 1 << 22


class RowHashes(Strategy):
    """Parse and hash every row of both sides in the engine. This works for any two tables."""

    name = "row hashes"

    def find(self, plan: Plan) -> Candidates:
        engine = self.engine
        tables, rows = {}, {}
        for side, input in plan.inputs.items():
            relation = valued(input.rows(plan.pairs), plan.pairs, side)
            engine.stage(f"Hashing {input.label}")
            hashes = f"select {short_key(plan.key, side)} as k, {row_hash(plan.pairs, side)} as h from {relation}"
            tables[side], rows[side] = engine.store("prints", of(hashes, keyed=bool(plan.key)))
        equal = same(tables, rows, engine)
        touched = None if equal else differing(tables, rows, engine)
        engine.drop(*tables.values())
        if equal:
            return Candidates(rows, {}, none=True)
        if touched is None:
            return Candidates.all(plan, rows)
        large = max(rows.values()) >= engine.tuning.buckets_from_rows
        return Candidates(rows, {side: fetch(plan, side, touched, engine, large=large) for side in Side})


def short(hash: str) -> str:
    return f"({hash} >> 32)::uinteger"


def short_key(key: Sequence[Pair], side: Side) -> str:
    return short(key_hash(key, side))


def of(hashes: str, *, keyed: bool) -> str:
    """Prints from a query that gives h, and k where there is a key."""
    return f"select * replace ({'k' if keyed else short('h')} as k, (h >> 1)::bigint as h) from ({hashes})"


def same(tables: dict[Side, str], rows: dict[Side, int], engine: Engine) -> bool:
    engine.stage("Comparing hashes")
    return len(set(rows.values())) == 1 and len({engine.value(f"select sum(h) from {t}") for t in tables.values()}) == 1


def differing(tables: dict[Side, str], rows: dict[Side, int], engine: Engine) -> str | None:
    """A table of each k whose prints add up differently. None where too many do."""
    sifted = _sifted(tables, rows, engine)
    return engine.store("touched", _unbalanced(sifted, "k"))[0] if sifted else None


def differing_places(tables: dict[Side, str], rows: dict[Side, int], engine: Engine) -> dict[Side, str] | None:
    """The same for prints that have kept their row's place: a table for each side, of the places with such a k."""
    if not (sifted := _sifted(tables, rows, engine)):
        return None
    kept = {side: engine.store("sifted", f"from {relation}")[0] for side, relation in sifted.items()}
    touched, _ = engine.store("touched", _unbalanced(kept, "k"))
    places = {
        side: engine.store("places", f"select place::bigint as place from {table} where k in (from {touched})")[0]
        for side, table in kept.items()
    }
    engine.drop(*kept.values())
    return places


def _sifted(tables: dict[Side, str], rows: dict[Side, int], engine: Engine) -> dict[Side, str] | None:
    """The prints in the buckets of keys that add up differently."""
    if (most := max(rows.values())) < engine.tuning.buckets_from_rows:
        return tables
    buckets = min(_MOST_BUCKETS, 1 << max(0, (most // _ROWS_PER_BUCKET).bit_length() - 1))
    dirty, count = engine.store("dirty", _unbalanced(tables, f"k % {buckets}"))
    if count > engine.tuning.most_differing_share * buckets:
        return None
    sieve = _sieve("k", dirty, buckets, engine)
    return {side: f"(from {table} where {sieve})" for side, table in tables.items()}


def _unbalanced(tables: dict[Side, str], group: str) -> str:
    signed = " union all ".join(
        f"select {group} as k, {sign}h as h from {tables[side]}" for side, sign in zip(Side, "+-", strict=True)
    )
    return f"select k from ({signed}) group by k having sum(h) <> 0"


def fetch(plan: Plan, side: Side, touched: str, engine: Engine, *, large: bool = True) -> str:
    """A table of one side's rows with a touched k."""
    input = plan.inputs[side]
    relation = valued(input.rows(plan.pairs), plan.key or plan.pairs, side)
    engine.stage(f"Fetching the rows of {input.label} that may differ")
    k = short_key(plan.key, side) if plan.key else short(row_hash(plan.pairs, side))
    # A reader can apply a sieve on one column before it decodes the others, which it cannot do with a join.
    sieved = _sieve(k, touched, _SIEVE_BITS, engine) if len(plan.key) == 1 and large else "true"
    kept = commas([*(pair.raw(side) for pair in plan.pairs), *input.marks])
    return engine.store("suspects", f"select {kept} from {relation} where {sieved} and {k} in (from {touched})")[0]


def _sieve(k: str, table: str, bits: int, engine: Engine) -> str:
    """A quick test that passes each k in the table, and any other that equals one modulo `bits`."""
    name = engine.name("sieve")
    engine.run(f"set variable {name} = (select bitstring_agg(k % {bits}, 0, {bits - 1}) from {table})")
    return f"get_bit(getvariable('{name}')::bit, ({k} & {bits - 1})::int) = 1"
