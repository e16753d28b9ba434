"""Totals, NULL counts and categories.

`after` is `before` less the rows that left plus those that came, so only `before` is scanned, and
only for the columns in which something moved.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext

from tieout.diff.ambiguity import open_sides
from tieout.diff.differences import Diff
from tieout.diff.pairs import Pair, State, valued
from tieout.engine import Engine
from tieout.engine.sql import commas, printed
from tieout.equality import hashing, names, sums
from tieout.model.facts import Bridge, ColumnFacts, ControlTotals, Facts
from tieout.model.types import NUMBER_TEXT, NUMERIC, TEMPORAL, TEXT, Family, Side

BEFORE, AFTER = Side
_SAMPLE_ROWS = 2048
_ORDERED = NUMERIC | TEMPORAL | {Family.TIME}


@dataclass
class _Movement:
    """How far each of a column's measures moved from before to after."""

    nulls: int = 0
    blanks: int = 0
    total: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))  # by Bridge's steps


def derive(diff: Diff, facts: Facts, columns: dict[Pair, ColumnFacts]) -> None:
    rows_moved = bool(facts.removed_rows or facts.added_rows)
    pairs = [pair for pair, column in columns.items() if rows_moved or column.changed or column.tolerated]
    if not pairs:
        return
    with localcontext(sums.EXACTLY):
        moved = _movements(diff, facts, pairs)
        counted = [pair for pair in pairs if pair.expected or _null_rate_may_alarm(diff, moved[pair].nulls)]
        summed = [pair for pair in pairs if any(moved[pair].total.values())]
        for pair, (nulls, blanks, total) in _before(diff, counted, summed).items():
            if pair in counted:
                columns[pair].nulls = (nulls, nulls + moved[pair].nulls)
                columns[pair].blanks = (blanks, blanks + moved[pair].blanks)
            if pair in summed:
                columns[pair].bridge = _bridge(pair, total, moved[pair].total)
    _categories(diff, [pair for pair in pairs if pair.rule.type.family is Family.TEXT and not pair.is_key], columns)


def _before(diff: Diff, counted: list[Pair], summed: list[Pair]) -> dict[Pair, tuple[int, int, Decimal]]:
    """The NULLs and blanks of some columns of `before`, and the total of some."""
    diff.engine.stage("Measuring totals")
    wanted, server = list(dict.fromkeys(counted + summed)), diff.plan.inputs[BEFORE].server
    known = server.totals([pair for pair in wanted if not _counts_blanks(pair)], summed) if server else {}
    figures = {pair: (each.nulls, each.nulls, each.total or Decimal(0)) for pair, each in known.items()}
    if rest := [pair for pair in wanted if pair not in known]:
        aggregates = commas(
            f"{_null_counts(pair, BEFORE) if pair in counted else '[0, 0]'},"
            f" {_total(diff, pair, BEFORE) if pair in summed else 'null'}"
            for pair in rest
        )
        found = diff.engine.row(f"select {aggregates} from {diff.all_rows(BEFORE, rest)}")
        for pair, (nulls, blanks), total in zip(rest, found[::2], found[1::2], strict=True):
            figures[pair] = (nulls or 0, blanks or 0, sums.total(total or ()))
    return figures


def has_total(diff: Diff, pair: Pair) -> bool:
    if not sums.summable(pair.rule) or open_sides(pair) or (pair.is_key and diff.plan.keyed):
        return False
    whole = pair.rule.type.family is not Family.FLOAT and not sums.places(pair.rule)
    stored_as_float = any(column.type.family is Family.FLOAT for column in pair.columns.values())
    return not (diff.options.thresholds.skip_id_like_totals and names.id_like(pair.name) and (whole or stored_as_float))


def _total(diff: Diff, pair: Pair, side: Side) -> str:
    return sums.aggregate(pair.value(side), pair.rule) if has_total(diff, pair) else "null"


def _counts_blanks(pair: Pair) -> bool:
    return pair.rule.type.family is Family.TEXT and bool(pair.expected)


def _null_counts(pair: Pair, side: Side) -> str:
    blank = f"{pair.is_null(side)}" + f" or trim({pair.value(side)}) = ''" * _counts_blanks(pair)
    return f"[count_if({pair.is_null(side)}), count_if({blank})]"


def _parts(diff: Diff, facts: Facts, pairs: list[Pair]) -> Iterator[tuple[str, list[Pair], list[Side], str]]:
    """The tables of differing rows: each with its pairs, its sides, and what its rows are grouped by."""
    if facts.removed_rows:
        yield diff.only_rows(BEFORE), pairs, [BEFORE], "'removed'"
    if facts.added_rows:
        yield diff.only_rows(AFTER), pairs, [AFTER], "if(lone, 'added', 'duplicated')"
    for pair in pairs:
        column = facts.columns[pair.index]
        if column.changed or column.tolerated:
            step = f"if({pair.changed}, 'changed', 'tolerated')"
            rows = f"(from {diff.matched} where {pair.state} >= {State.TOLERATED:d})"
            yield valued(rows, [pair], *Side), [pair], list(Side), step


def _movements(diff: Diff, facts: Facts, pairs: list[Pair]) -> dict[Pair, _Movement]:
    moved = {pair: _Movement() for pair in pairs}
    for relation, part, sides, step in _parts(diff, facts, pairs):
        cells = [(pair, side) for pair in part for side in sides]
        aggregates = commas(f"{_null_counts(pair, side)}, {_total(diff, pair, side)}" for pair, side in cells)
        for name, *found in diff.engine.rows(f"select {step}, {aggregates} from {relation} group by 1"):
            for (pair, side), (nulls, blanks), total in zip(cells, found[::2], found[1::2], strict=True):
                sign = 1 if side is AFTER else -1
                moved[pair].nulls += sign * (nulls or 0)
                moved[pair].blanks += sign * (blanks or 0)
                moved[pair].total[name] += sign * sums.total(total or ())
    return moved


def _null_rate_may_alarm(diff: Diff, more_nulls: int) -> bool:
    """Whether the NULL share could pass a threshold, however many NULLs there were before."""
    before, after = diff.suspects.rows.values()
    limits = diff.options.thresholds
    most = 100 * (more_nulls + max(0, before - after)) / after if before and after else 0
    return most > 0 and most >= min(limits.null_rate_review_pts, limits.null_rate_block_pts)


def _bridge(pair: Pair, before: Decimal, steps: dict[str, Decimal]) -> Bridge:
    figures = (
        before,
        -steps["removed"],
        *(steps[name] for name in ("added", "duplicated", "changed", "tolerated")),
        before + sum(steps.values()),
    )
    return Bridge(*(sums.tidy(figure, pair.rule) for figure in figures))


def _category(pair: Pair, side: Side) -> str:
    return pair.parts(side, folded=True)[0][0]


def _few_valued(engine: Engine, relation: str, pairs: list[Pair], most: int) -> list[Pair]:
    """The pairs that the first rows of `before` do not already show to have many values."""
    if not pairs:
        return []
    lists = commas(f"len(list_distinct(list({_category(pair, BEFORE)})))" for pair in pairs)
    found = engine.row(f"select {lists} from (from {valued(relation, pairs, BEFORE)} limit {_SAMPLE_ROWS})")
    return [pair for pair, count in zip(pairs, found, strict=True) if (count or 0) <= most]


def may_have_other_categories(engine: Engine, suspects: dict[Side, str], pairs: list[Pair], most: int) -> list[Pair]:
    """A value that the suspects of both sides hold can be neither new nor gone."""
    if not (pairs := _few_valued(engine, suspects[BEFORE], pairs, most)):
        return []
    held = [
        engine.row(
            f"select {commas(f'sum(distinct {hashing.of([(_category(pair, side), TEXT)])})' for pair in pairs)}"
            f" from {valued(suspects[side], pairs, side)}"
        )
        for side in Side
    ]
    return [pair for pair, before, after in zip(pairs, *held, strict=True) if before != after]


def _categories(diff: Diff, pairs: list[Pair], columns: dict[Pair, ColumnFacts]) -> None:
    engine, most = diff.engine, diff.options.thresholds.category_max_distinct
    if not diff.suspects.rows[BEFORE]:
        return
    if not diff.suspects.everything:
        pairs = may_have_other_categories(engine, diff.suspects.relations, pairs, most)
    for pair in _few_valued(engine, diff.plan.inputs[BEFORE].first(pairs, _SAMPLE_ROWS), pairs, most) if pairs else ():
        moves = [(valued(diff.only[side], [pair], side), side) for side in Side]
        if pair in diff.live:
            moves += [(valued(f"(from {diff.matched} where {pair.changed})", [pair], side), side) for side in Side]
        signed = " union all ".join(
            f"select {_category(pair, side)} as v, {1 if side is AFTER else -1} as n from {rows}"
            for rows, side in moves
        )
        net = engine.rows(
            f"select v, sum(n) from ({signed}) where v is not null group by v having sum(n) <> 0"
            f" order by sum(n) > 0, v limit {3 * most + 1}"
        )
        counts = _counts_before(diff, pair, most + 1) if net else {}
        if len(counts) <= most:
            columns[pair].new_values = [value for value, _ in net if value not in counts][: most + 1]
            columns[pair].gone_values = [value for value, change in net if counts.get(value) == -change]


def _counts_before(diff: Diff, pair: Pair, most: int) -> dict[str, int]:
    server = diff.plan.inputs[BEFORE].server
    if server and (counts := server.counts(pair, most)) is not None:
        return counts
    had = f"select {_category(pair, BEFORE)} as v, count(*) from {diff.all_rows(BEFORE, [pair])} where v is not null"
    return dict(diff.engine.rows(f"{had} group by v limit {most}"))


def control_totals(diff: Diff, columns: dict[Pair, ColumnFacts]) -> None:
    """Each side's own figures for each column, whether or not anything differs."""
    before, after = (_control_totals(diff, side) for side in Side)
    for pair in diff.plan.pairs:
        columns[pair].control_totals = (before[pair], after[pair])


def _control_totals(diff: Diff, side: Side) -> dict[Pair, ControlTotals]:
    pairs, input = diff.plan.pairs, diff.plan.inputs[side]
    diff.engine.stage(f"Totalling {input.label}")
    summed, ranged = [p for p in pairs if has_total(diff, p)], [p for p in pairs if p.rule.type.family in _ORDERED]
    figures = input.server.totals(pairs, summed, ranged) if input.server else {}
    if rest := [pair for pair in pairs if pair not in figures]:
        aggregates = commas(_controls(diff, pair, side) for pair in rest)
        found = diff.engine.row(f"select {aggregates} from {diff.all_rows(side, rest)}")
        for pair, nulls, total, ends in zip(rest, found[::3], found[1::3], found[2::3], strict=True):
            figures[pair] = ControlTotals(nulls or 0, None if total is None else sums.total(total), *ends)
    return {
        pair: each if each.total is None else replace(each, total=sums.tidy(each.total, pair.rule))
        for pair, each in figures.items()
    }


def _controls(diff: Diff, pair: Pair, side: Side) -> str:
    ends = "[null, null]"
    if pair.rule.type.family in _ORDERED:
        size, cell = pair.order(side)[0], pair.raw(side)
        if pair.rule.type == NUMBER_TEXT:
            size = f"if(isfinite({size}), {size}, null)"
        ends = f"[{commas(printed(f'arg_{end}({cell}, {size})', pair.columns[side].type) for end in ('min', 'max'))}]"
    return f"count_if({pair.is_null(side)}), {_total(diff, pair, side)}, {ends}"
