"""The lines or records of which two files have different numbers, and the suspects that follow from them."""

from collections.abc import Callable, Mapping, Sequence

from tieout.diff.differences import ROW_SCOPE, Candidates
from tieout.diff.pairing import Plan
from tieout.diff.pairs import Pair, valued
from tieout.diff.strategies import row_hashes
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.types import Side
from tieout.sources.table import Table

BEFORE, AFTER = Side


def places(hashed: dict[Side, str], counts: dict[Side, int], engine: Engine) -> dict[Side, str] | None:
    """From each side's h and place, a table of the places that are left over. None where too many are."""
    tables = {side: f"({row_hashes.of(f'select 0 as k, h, place from {hashed[side]}', keyed=False)})" for side in Side}
    nowhere = dict.fromkeys(Side, "(select 0 as place limit 0)")
    return nowhere if row_hashes.same(tables, counts, engine) else row_hashes.differing_places(tables, counts, engine)


def stored(plan: Plan, leftovers: Mapping[Side, Table], engine: Engine) -> tuple[dict[Side, str], dict[Side, int]]:
    """A table of each side's, and its number of rows."""
    tables, counts = {}, {}
    for side, input in plan.inputs.items():
        tables[side], counts[side] = engine.store("suspects", f"from {input.rows(plan.pairs, table=leftovers[side])}")
    return tables, counts


def candidates(plan: Plan, tables: dict[Side, str], counts: dict[Side, int], engine: Engine) -> Candidates:
    total = engine.value(f"select count(*) from {plan.inputs[BEFORE].table.scan([])}")
    rows = {BEFORE: total, AFTER: total - counts[BEFORE] + counts[AFTER]}
    if not any(counts.values()):
        return Candidates(rows, {}, none=True)
    if plan.key:
        _add_rows_that_share_a_key(plan, tables, counts[BEFORE], engine)
    return Candidates(rows, tables)


def _rough(key: Sequence[Pair], side: Side) -> str:
    """A quick hash will do: a collision only sends us the longer way."""
    return f"hash({commas(part for pair in key for part, _ in pair.parts(side, folded=True))})"


def _add_rows_that_share_a_key(plan: Plan, tables: dict[Side, str], leftover: int, engine: Engine) -> None:
    """A row that both files have belongs among the suspects if its key is that of a leftover."""

    def of_leftovers(hash: Callable[[Sequence[Pair], Side], str]) -> str:
        return " union ".join(f"select {hash(key, s)} as k from {valued(tables[s], key, s)}" for s in Side)

    key = plan.key
    every = valued(plan.inputs[BEFORE].rows(key), key, BEFORE)
    sharing = f"select count(*) from {every} where {_rough(key, BEFORE)} in ({of_leftovers(_rough)})"
    if engine.value(sharing) == leftover:
        return
    fetched = row_hashes.fetch(plan, BEFORE, engine.store("touched", of_leftovers(row_hashes.short_key))[0], engine)
    # Under a repeated key any copy may end up unmatched, so these need their marks as the others do.
    marks = "".join(f", {ROW_SCOPE[BEFORE]}" for _ in plan.inputs[AFTER].marks)
    cells = commas(pair.raw(BEFORE) for pair in plan.pairs) + marks
    engine.run(
        f"insert into {tables[AFTER]} select {cells} from {fetched} except all select {cells} from {tables[BEFORE]}"
    )
    tables[BEFORE] = fetched
