"""Two text files with the same header.

Their lines are hashed without being parsed. Only those that are left over, and a few columns of `before`, ever are.
"""

from collections.abc import Callable, Sequence

from tieout.diff import movements, prints
from tieout.diff.differences import ROW_SCOPE, Suspects
from tieout.diff.pairing import Plan
from tieout.diff.pairs import Pair, valued
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.equality import names, survey
from tieout.model.errors import TieoutError
from tieout.model.options import Thresholds
from tieout.model.types import Family, Side
from tieout.sources.delimited import DelimitedTable

BEFORE, AFTER = Side


def narrow(plan: Plan, engine: Engine) -> Suspects | None:
    files = {side: i.table for side, i in plan.inputs.items() if isinstance(i.table, DelimitedTable)}
    if not _are_twins(plan, files):
        return None
    from tieout.sources.delimited.by_block import Irregular

    try:
        leftovers = _leftovers(files, engine)
    except (Irregular, TieoutError):
        return None
    return _suspects(plan, leftovers, engine) if leftovers else None


def _are_twins(plan: Plan, files: dict[Side, DelimitedTable]) -> bool:
    """Whether a line becomes the very same row on both sides."""
    return (
        len(files) == 2
        and files[BEFORE].dialect() == files[AFTER].dialect()
        and all(pair.rule.before.value == pair.raw(BEFORE) for pair in plan.pairs)
        and all(i.positions(plan.pairs) == list(range(i.column_count)) for i in plan.inputs.values())
    )


def _leftovers(files: dict[Side, DelimitedTable], engine: Engine) -> dict[Side, DelimitedTable] | None:
    """The lines of which the two files have different numbers."""
    from tieout.sources.delimited import unparsed

    hashed, counts = {}, {}
    for side in Side:
        hashed[side], counts[side] = unparsed.hashes(files[side], engine)
    tables = {side: f"({prints.of(f'select 0 as k, * from {hashed[side]}', keyed=False)})" for side in Side}
    nowhere = dict.fromkeys(Side, "(select 0 as place limit 0)")
    places = nowhere if prints.same(tables, counts, engine) else prints.differing_places(tables, counts, engine)
    engine.drop(*hashed.values())
    return {side: unparsed.at(files[side], places[side], engine) for side in Side} if places else None


def _suspects(plan: Plan, leftovers: dict[Side, DelimitedTable], engine: Engine) -> Suspects:
    before, after = plan.inputs.values()
    tables, counts = {}, {}
    for side, input in plan.inputs.items():
        tables[side], counts[side] = engine.store("suspects", f"from {input.rows(plan.pairs, table=leftovers[side])}")
    before.table.scan(_columns_worth_parsing(plan, tables, engine) if any(counts.values()) else _key_columns(plan))
    after.table.blank_rows = before.table.blank_rows - leftovers[BEFORE].blank_rows + leftovers[AFTER].blank_rows
    total = engine.value(f"select count(*) from {before.table.scan([])}")
    rows = {BEFORE: total, AFTER: total - counts[BEFORE] + counts[AFTER]}
    if not any(counts.values()):
        return Suspects(rows, {}, none=True)
    if plan.key:
        _add_rows_that_share_a_key(plan, tables, counts[BEFORE], engine)
    return Suspects(rows, tables)


def _key_columns(plan: Plan) -> list[int]:
    marked = [position for mark in plan.inputs[BEFORE].marks.values() for position in mark.positions]
    return [*(pair.index for pair in plan.key), *marked]


def _columns_worth_parsing(plan: Plan, tables: dict[Side, str], engine: Engine) -> list[int]:
    """A guess at what will be measured: totals and categories. Any other column costs a second parse."""
    cells = [pair.raw(BEFORE) for pair in plan.pairs]
    rows = " union all ".join(f"select {commas(pair.raw(s) for pair in plan.pairs)} from {tables[s]}" for s in Side)
    rows = f"({rows})"
    shapes, _ = survey.sample(engine, rows, cells)
    categories = movements.may_have_other_categories(engine, tables, plan.pairs, Thresholds.category_max_distinct)
    return _key_columns(plan) + [
        pair.index
        for pair, found in zip(plan.pairs, shapes, strict=True)
        if pair in categories
        or pair.expected
        or (not plan.key if names.id_like(pair.name) else survey.holds_only(found) is Family.DECIMAL)
    ]


def _rough(key: Sequence[Pair], side: Side) -> str:
    """A quick hash will do: a collision only sends us the longer way."""
    return f"hash({commas(part for pair in key for part, _ in pair.parts(side, folded=True))})"


def _add_rows_that_share_a_key(plan: Plan, tables: dict[Side, str], leftover: int, engine: Engine) -> None:
    """A line that both files have belongs among the suspects if its key is that of a leftover."""

    def of_leftovers(hash: Callable[[Sequence[Pair], Side], str]) -> str:
        return " union ".join(f"select {hash(key, s)} as k from {valued(tables[s], key, s)}" for s in Side)

    key = plan.key
    every = valued(plan.inputs[BEFORE].rows(key), key, BEFORE)
    sharing = f"select count(*) from {every} where {_rough(key, BEFORE)} in ({of_leftovers(_rough)})"
    if engine.value(sharing) == leftover:
        return
    fetched = prints.fetch(plan, BEFORE, engine.store("touched", of_leftovers(prints.short_key))[0], engine)
    # Under a repeated key any copy may end up unmatched, so these need their marks as the others do.
    marks = "".join(f", {ROW_SCOPE[BEFORE]}" for _ in plan.inputs[AFTER].marks)
    cells = commas(pair.raw(BEFORE) for pair in plan.pairs) + marks
    engine.run(
        f"insert into {tables[AFTER]} select {cells} from {fetched} except all select {cells} from {tables[BEFORE]}"
    )
    tables[BEFORE] = fetched
