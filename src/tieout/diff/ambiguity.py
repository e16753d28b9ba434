"""Refusing a verdict that would depend on a guess, such as whether 03/04/2026 is in March."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from tieout.diff.conditions import open_reading
from tieout.diff.differences import Diff
from tieout.diff.pairs import Pair
from tieout.equality.rule import Rule
from tieout.equality.shapes import EVERY_SHAPE, Reading
from tieout.model.types import NUMERIC, TEMPORAL, Family, Side

BEFORE, AFTER = Side


def open_sides(pair: Pair) -> list[Side]:
    """The sides with cells that could be read in two ways. Until then those cells are compared as text."""
    family = pair.rule.type.family
    return [
        side
        for side, reading in pair.readings.items()
        if reading.shapes != EVERY_SHAPE
        and (
            (reading.mark_is_open and family in NUMERIC | {Family.MIXED})
            or (reading.order_is_open and family in TEMPORAL | {Family.MIXED})
        )
    ]


def refuse_guesses(diff: Diff) -> None:
    """Raise if two cells that were found to differ would be equal under some reading."""
    for pair in diff.plan.pairs:
        if not (sides := open_sides(pair)):
            continue
        for before, after in product(*(_choices(pair.readings[side], side in sides) for side in Side)):
            rule = pair.rule_under({BEFORE: before, AFTER: after})
            for query in _witnesses(diff, pair, rule):
                if found := diff.engine.rows(f"{query} order by all limit 1"):
                    side = sides[0]
                    label, name = diff.plan.inputs[side].label, pair.columns[side].name
                    raise open_reading(label, name, pair.readings[side], " against ".join(map(str, found[0])))


def _choices(reading: Reading, is_open: bool) -> list[Reading]:
    if not is_open:
        return [reading]
    reading = replace(reading, digits=None)
    marks = ".," if reading.mark_is_open else [reading.decimal_mark]
    orders = ("dmy", "mdy") if reading.order_is_open else [reading.date_order]
    return [replace(reading, decimal_mark=mark, date_order=order) for mark, order in product(marks, orders)]


def _witnesses(diff: Diff, pair: Pair, rule: Rule) -> Iterator[str]:
    shown = f"select {pair.printed(BEFORE)}, {pair.printed(AFTER)}"
    if pair in diff.live:
        equal = f"({rule.same(rule.before, rule.after)} or {rule.near(rule.before.value, rule.after.value)})"
        yield f"{shown} from {diff.matched} where {pair.changed} and {equal}"
    if pair.is_key or not diff.plan.key:
        before, after = (
            f"(select *, {rule.form(side).value} as reread"
            f" from (select distinct {pair.raw(side)} from {diff.only[side]}))"
            for side in Side
        )
        equal_as_read = pair.rule.same(pair.rule.before, pair.rule.after)
        yield f"{shown} from {before} join {after} using (reread) where not ({equal_as_read})"
