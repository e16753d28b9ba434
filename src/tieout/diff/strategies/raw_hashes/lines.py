"""Two text files with the same header.

Their lines are hashed without being parsed. Only those that are left over, and a few columns of `before`, ever are.
"""

from tieout.diff import aggregate_deltas
from tieout.diff.differences import Candidates
from tieout.diff.pairing import Plan
from tieout.diff.strategies.raw_hashes import leftovers
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.equality import names
from tieout.equality.inference import Inference, TextColumn
from tieout.equality.text_formats import holds_only
from tieout.model.errors import TieoutError
from tieout.model.options import Thresholds
from tieout.model.types import Family, Side
from tieout.sources.delimited import DelimitedTable

BEFORE, AFTER = Side


def narrow(plan: Plan, engine: Engine) -> Candidates | None:
    files = {side: i.table for side, i in plan.inputs.items() if isinstance(i.table, DelimitedTable)}
    if not _are_twins(plan, files):
        return None
    from tieout.sources.delimited.by_block import Irregular

    try:
        left = _leftovers(files, engine)
    except (Irregular, TieoutError):
        return None
    if left:
        return _candidates(plan, left, engine)
    # Lines that one program wrote seldom differ where their cells do not, so hashing the cells would tell no more.
    return Candidates.all_counted(plan, engine)


def _are_twins(plan: Plan, files: dict[Side, DelimitedTable]) -> bool:
    """Whether a line becomes the very same row on both sides."""
    return (
        len(files) == 2
        and files[BEFORE].dialect() == files[AFTER].dialect()
        and all(pair.rule.before.value == pair.raw(BEFORE) for pair in plan.pairs)
        and all(i.positions(plan.pairs) == list(range(i.column_count)) for i in plan.inputs.values())
    )


def _leftovers(files: dict[Side, DelimitedTable], engine: Engine) -> dict[Side, DelimitedTable] | None:
    """The lines of which the two files have different numbers. None where those are too many."""
    from tieout.sources.delimited import unparsed

    hashed, counts = {}, {}
    for side in Side:
        hashed[side], counts[side] = unparsed.hashes(files[side], engine)
    places = leftovers.places(hashed, counts, engine)
    engine.drop(*hashed.values())
    return {side: unparsed.at(files[side], places[side], engine) for side in Side} if places else None


def _candidates(plan: Plan, left: dict[Side, DelimitedTable], engine: Engine) -> Candidates:
    before, after = plan.inputs.values()
    tables, counts = leftovers.stored(plan, left, engine)
    before.table.scan(_columns_worth_parsing(plan, tables, engine) if any(counts.values()) else _key_columns(plan))
    after.table.blank_rows = before.table.blank_rows - left[BEFORE].blank_rows + left[AFTER].blank_rows
    return leftovers.candidates(plan, tables, counts, engine)


def _key_columns(plan: Plan) -> list[int]:
    marked = [position for mark in plan.inputs[BEFORE].marks.values() for position in mark.positions]
    return [*(pair.index for pair in plan.key), *marked]


def _columns_worth_parsing(plan: Plan, tables: dict[Side, str], engine: Engine) -> list[int]:
    """A guess at what will be measured: totals and categories. Any other column costs a second parse."""
    rows = " union all ".join(f"select {commas(pair.raw(s) for pair in plan.pairs)} from {tables[s]}" for s in Side)
    rows = f"({rows})"
    sampled = Inference(engine, rows, {pair: TextColumn(pair.raw(BEFORE)) for pair in plan.pairs}).sample()
    categories = aggregate_deltas.may_have_other_categories(
        engine, tables, plan.pairs, Thresholds.category_max_distinct
    )
    return _key_columns(plan) + [
        pair.index
        for pair, found in sampled.items()
        if pair in categories
        or pair.expected
        or (not plan.key if names.id_like(pair.name) else holds_only(found) is Family.DECIMAL)
    ]
