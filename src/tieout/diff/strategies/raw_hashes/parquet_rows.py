"""Two Parquet tables whose columns have the same plain types."""

from dataclasses import replace

from tieout.diff.differences import Candidates
from tieout.diff.pairing import Plan
from tieout.diff.strategies import row_hashes
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.types import EXACT, TEMPORAL, Family, Side
from tieout.sources.parquet import UniformTable
from tieout.sources.table import Table

BEFORE, AFTER = Side
_STORED_ONE_WAY = EXACT | TEMPORAL | {Family.BOOLEAN, Family.TEXT, Family.UUID, Family.BINARY}


def narrow(plan: Plan, engine: Engine) -> Candidates | None:
    files = {side: i.table for side, i in plan.inputs.items() if isinstance(i.table, UniformTable)}
    if not (len(files) == 2 and _are_twins(plan)):
        return None
    from tieout.sources.parquet import raw_hashes

    hashed = {}
    for side, input in plan.inputs.items():
        engine.stage(f"Hashing {input.label}", lambda: None)
        if not (found := raw_hashes.of(files[side], input.positions(plan.pairs), input.positions(plan.key), engine)):
            return None
        hashed[side] = found
    rows = {side: file.row_count for side, file in files.items()}
    hashes = {side: f"select {row_hashes.short('k')} as k, h, place from {hashed[side]}" for side in Side}
    tables = {side: f"({row_hashes.of(hashes[side], keyed=bool(plan.key))})" for side in Side}
    key_hashes = hashed if plan.key else {}
    if row_hashes.same(tables, rows, engine):
        return Candidates(rows, {}, none=True, key_hashes=key_hashes)
    places = row_hashes.differing_places(tables, rows, engine)
    wanted = sum(engine.value(f"select count(*) from {each}") for each in (places or {}).values())
    if not places or wanted > engine.tuning.most_differing_share * sum(rows.values()):
        return replace(Candidates.all(plan, rows), key_hashes=key_hashes)
    engine.stage("Fetching the rows that may differ")
    fetched, count = _together(plan, {side: files[side].at(places[side]) for side in Side}, engine)
    return Candidates(rows, fetched, key_hashes=key_hashes) if count == wanted else None


def _together(plan: Plan, tables: dict[Side, Table], engine: Engine) -> tuple[dict[Side, str], int]:
    """Both sides' rows and their number, in one query: a file of one row group keeps only one core busy."""
    marks = [mark for input in plan.inputs.values() for mark in input.marks]
    cells = {side: [pair.raw(side) for pair in plan.pairs] for side in Side}
    each = (
        f"select {commas([*cells[side], *(f'{m if m in input.marks else False} as {m}' for m in marks)])},"
        f" '{side}' as side from {input.rows(plan.pairs, table=tables[side])}"
        for side, input in plan.inputs.items()
    )
    both, count = engine.store("suspects", " union all ".join(each))
    fetched = {}
    for side, input in plan.inputs.items():
        own = commas([*map("{} as {}".format, cells[BEFORE], cells[side]), *input.marks])
        fetched[side] = f"(select {own} from {both} where side = '{side}')"
    return fetched, count


def _are_twins(plan: Plan) -> bool:
    """Whether cells that are stored the same are equal, and keys only then."""
    return all(
        pair.columns[BEFORE].type == pair.columns[AFTER].type and not pair.terms.read_as for pair in plan.pairs
    ) and all(
        pair.rule.type.family in _STORED_ONE_WAY
        and not pair.rule.fold
        and not (pair.rule.type.family is Family.TEXT and plan.inputs[BEFORE].null_words)
        for pair in plan.key
    )
