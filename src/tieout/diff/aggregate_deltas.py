"""Totals, NULL counts and categories.

`after` is `before` less the rows that left plus those that came, so only `before` is scanned, and
only for the columns in which something moved.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext
from functools import partial
from typing import Any

from tieout.diff import columnwise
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
_CANCELLED = Decimal("0.1")  # a total under this share of the sum of absolute values is no base for a percentage
_ORDERED = NUMERIC | TEMPORAL | {Family.TIME}


@dataclass
class _Movement:
    """How far each of a column's measures moved from before to after."""

    nulls: int = 0
    blanks: int = 0
    total: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))  # by Bridge's steps


@dataclass
class _Before:
    """A column's measures in `before`."""

    nulls: int
    blanks: int
    total: Decimal
    gross: Decimal | None = None  # see ColumnFacts


def derive(diff: Diff, facts: Facts, columns: dict[Pair, ColumnFacts]) -> None:
    rows_moved = bool(facts.removed_rows or facts.added_rows)
    pairs = [pair for pair, column in columns.items() if rows_moved or column.changed or column.tolerated]
    if not pairs:
        return
    with localcontext(sums.EXACTLY):
        moved = _movements(diff, facts, pairs)
        counted = [pair for pair in pairs if pair.expected or _null_rate_may_alarm(diff, moved[pair].nulls)]
        summed = [pair for pair in pairs if any(moved[pair].total.values())]
        for pair, before in _before(diff, counted, summed, moved).items():
            if pair in counted:
                columns[pair].nulls = (before.nulls, before.nulls + moved[pair].nulls)
                columns[pair].blanks = (before.blanks, before.blanks + moved[pair].blanks)
            if pair in summed:
                columns[pair].bridge = _bridge(pair, before.total, moved[pair].total)
                columns[pair].gross = before.gross
    _categories(diff, [pair for pair in pairs if pair.rule.type.family is Family.TEXT and not pair.is_key], columns)


def _before(diff: Diff, counted: list[Pair], summed: list[Pair], moved: dict[Pair, _Movement]) -> dict[Pair, _Before]:
    """The NULLs and blanks of some columns of `before`, and the total of some."""
    diff.engine.stage("Measuring totals")
    wanted, server = list(dict.fromkeys(counted + summed)), diff.plan.inputs[BEFORE].server
    known = server.totals([pair for pair in wanted if not _counts_blanks(pair)], summed, summed) if server else {}
    figures = {
        pair: _Before(each.nulls, each.nulls, each.total or Decimal(0))
        for pair, each in known.items()
        if not _may_be_graded_by_gross(diff, each, moved[pair])
    }

    def aggregates(pair: Pair) -> list[str]:
        size = f"try_cast({pair.value(BEFORE)} as double)"
        return [
            _null_counts(pair, BEFORE) if pair in counted else "[0, 0]",
            _total(diff, pair, BEFORE) if pair in summed else "null",
            f"sum(if(isfinite({size}), abs({size}), 0))" if pair in summed else "null",
        ]

    rest = [pair for pair in wanted if pair not in figures]
    for pair, _, ((nulls, blanks), parts, gross) in _of_side(diff, BEFORE, rest, aggregates):
        total, gross = sums.total(parts or ()), Decimal(f"{gross or 0:.12g}")  # the last digits depend on the order
        cancels = gross.is_finite() and abs(total) < _CANCELLED * gross
        figures[pair] = _Before(nulls or 0, blanks or 0, total, gross if cancels else None)
    return figures


def _may_be_graded_by_gross(diff: Diff, before: ControlTotals, movement: _Movement) -> bool:
    """Whether a server's column has negative values, and its total moved enough for it to matter if they cancel."""
    limits, shift = diff.options.thresholds, sum(abs(step) for step in movement.total.values())
    least_pct = Decimal(str(min(limits.sum_shift_review_pct, limits.sum_shift_block_pct)))
    return (before.minimum or "").startswith("-") and 100 * shift >= least_pct * abs(before.total or Decimal(0))


def _of_side(
    diff: Diff, side: Side, pairs: list[Pair], aggregates: columnwise.Aggregates
) -> Iterator[columnwise.Figures]:
    rows = diff.plan.inputs[side].rows(pairs) if pairs else ""
    return columnwise.figures(diff.engine, rows, pairs, aggregates, count=diff.candidates.rows[side])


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


def _parts(diff: Diff, facts: Facts, pairs: list[Pair]) -> Iterator[tuple[str, list[Pair], list[Side], str, int]]:
    """The tables of differing rows: each with its pairs, its sides, what its rows are grouped by, and their number."""
    if facts.removed_rows:
        yield diff.only[BEFORE], pairs, [BEFORE], "'removed'", facts.removed_rows
    if facts.added_rows:
        yield diff.only[AFTER], pairs, [AFTER], "if(lone, 'added', 'duplicated')", facts.added_rows
    for pair in pairs:
        column = facts.columns[pair.index]
        if count := column.changed + column.tolerated:
            rows = diff.matched_cells([pair], f"{pair.state} >= {State.TOLERATED:d}")
            yield rows, [pair], list(Side), f"if({pair.changed}, 'changed', 'tolerated')", count


def _movements(diff: Diff, facts: Facts, pairs: list[Pair]) -> dict[Pair, _Movement]:
    moved = {pair: _Movement() for pair in pairs}
    for rows, part, sides, step, count in _parts(diff, facts, pairs):
        aggregates = partial(_measures, diff, sides)
        for pair, name, found in columnwise.figures(diff.engine, rows, part, aggregates, by=step, count=count):
            for side, (nulls, blanks), total in zip(sides, found[::2], found[1::2], strict=True):
                sign = 1 if side is AFTER else -1
                moved[pair].nulls += sign * (nulls or 0)
                moved[pair].blanks += sign * (blanks or 0)
                moved[pair].total[name] += sign * sums.total(total or ())
    return moved


def _measures(diff: Diff, sides: list[Side], pair: Pair) -> list[str]:
    return [each for side in sides for each in (_null_counts(pair, side), _total(diff, pair, side))]


def _null_rate_may_alarm(diff: Diff, more_nulls: int) -> bool:
    """Whether the NULL share could pass a threshold, however many NULLs there were before."""
    before, after = diff.candidates.rows.values()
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


def _of_categories(
    engine: Engine, relation: str, pairs: list[Pair], side: Side, aggregate: Callable[[str], str]
) -> dict[Pair, Any]:
    """An aggregate of each pair's categories. Where there are no rows, a pair may have none."""
    found = columnwise.figures(engine, relation, pairs, lambda pair: [aggregate(_category(pair, side))])
    return {pair: figure for pair, _, (figure,) in found}


def _few_valued(engine: Engine, relation: str, pairs: list[Pair], most: int) -> list[Pair]:
    """The pairs that the first rows of `before` do not already show to have many values."""
    first = f"(from {relation} limit {_SAMPLE_ROWS})"
    counts = _of_categories(engine, first, pairs, BEFORE, lambda value: f"len(list_distinct(list({value})))")
    return [pair for pair in pairs if (counts.get(pair) or 0) <= most]


def may_have_other_categories(engine: Engine, candidates: dict[Side, str], pairs: list[Pair], most: int) -> list[Pair]:
    """A value that the suspects of both sides hold can be neither new nor gone."""
    pairs = _few_valued(engine, candidates[BEFORE], pairs, most)
    before, after = (
        _of_categories(engine, candidates[side], pairs, side, lambda v: f"sum(distinct {hashing.of([(v, TEXT)])})")
        for side in Side
    )
    return [pair for pair in pairs if before.get(pair) != after.get(pair)]


def _categories(diff: Diff, pairs: list[Pair], columns: dict[Pair, ColumnFacts]) -> None:
    engine, most = diff.engine, diff.options.thresholds.category_max_distinct
    if not diff.candidates.rows[BEFORE]:
        return
    if not diff.candidates.everything:
        pairs = may_have_other_categories(engine, diff.candidates.relations, pairs, most)
    for pair in _few_valued(engine, diff.plan.inputs[BEFORE].first(pairs, _SAMPLE_ROWS), pairs, most) if pairs else ():
        moves = [(valued(diff.only[side], [pair], side), side) for side in Side]
        if pair in diff.changed_columns:
            moves += [(valued(diff.matched_cells([pair], pair.changed), [pair], side), side) for side in Side]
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
    rest = [pair for pair in pairs if pair not in figures]
    for pair, _, (nulls, total, ends) in _of_side(diff, side, rest, lambda pair: _controls(diff, pair, side)):
        figures[pair] = ControlTotals(nulls or 0, None if total is None else sums.total(total), *ends)
    return {
        pair: each if each.total is None else replace(each, total=sums.tidy(each.total, pair.rule))
        for pair, each in figures.items()
    }


def _controls(diff: Diff, pair: Pair, side: Side) -> list[str]:
    ends = "[null, null]"
    if pair.rule.type.family in _ORDERED:
        size, cell = pair.order(side)[0], pair.raw(side)
        if pair.rule.type == NUMBER_TEXT:
            size = f"if(isfinite({size}), {size}, null)"
        ends = f"[{commas(printed(f'arg_{end}({cell}, {size})', pair.columns[side].type) for end in ('min', 'max'))}]"
    return [f"count_if({pair.is_null(side)})", _total(diff, pair, side), ends]
