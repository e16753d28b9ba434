"""The same aggregates over many columns.

Planning an aggregate takes as long as running it on some 50,000 cells. So where the rows are fewer, columns that
are alike are stacked into one, and their aggregates are planned once.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product
from typing import Any

from tieout.diff.pairs import Pair
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.types import Side

LEAST_COLUMNS = 30
_MOST_ROWS = 50_000
_TALLEST_STACK = 32  # the others are padded to its height
_CELL = re.compile(r"\b([vr]?[ab])[0-9]+\b")
Aggregates = Callable[[Pair], list[str]]
Figures = tuple[Pair, Any, Sequence[Any]]  # a pair, a group, and the aggregates' results


def figures(
    engine: Engine,
    rows: str,
    pairs: Sequence[Pair],
    aggregates: Aggregates,
    *,
    by: str | None = None,
    count: int | None = None,
) -> Iterator[Figures]:
    """`count` is the number of rows, where there can be many. Without it, no rows may give no figures."""
    own = {pair: aggregates(pair) for pair in pairs}
    if len(pairs) >= LEAST_COLUMNS and (count is None or 0 < count <= _MOST_ROWS):
        stacks = list(_stacks(own))
        cells = [cell for stack in stacks for cell in _stacked(stack, commas(own[stack[0]]))]
        places = f"unnest(range({max(map(len, stacks))})) as place"
        start, end = (
            "place, part",
            f"(select {commas([places, f'{by or 0} as part', *cells])} from {rows}) group by 1, 2",
        )
    else:
        stacks = [[pair] for pair in pairs]
        start, end = f"0, {by or 0}", rows + " group by 2" * bool(by)
    selected = commas(each for stack in stacks for each in own[stack[0]])
    for place, group, *found in engine.rows(f"select {start}, {selected} from {end}") if pairs else ():
        results = iter(found)
        for stack in stacks:
            some = [next(results) for _ in own[stack[0]]]
            if place < len(stack):
                yield stack[place], group, some


def _stacks(aggregates: dict[Pair, list[str]]) -> Iterator[list[Pair]]:
    alike: dict[Hashable, list[Pair]] = defaultdict(list)
    for pair, own in aggregates.items():
        form = _CELL.sub(r"\1", commas(own))
        alike[form, pair.rule.type, *(column.type for column in pair.columns.values())].append(pair)
    for pairs in alike.values():
        yield from (pairs[at : at + _TALLEST_STACK] for at in range(0, len(pairs), _TALLEST_STACK))


def _stacked(stack: list[Pair], aggregates: str) -> Iterator[str]:
    """The cells of all the pairs, under the names of the first one's."""
    for name, side in product((Pair.raw, Pair.value, Pair.rest), Side):
        if re.search(rf"\b{name(stack[0], side)}\b", aggregates):
            yield f"unnest([{commas(name(pair, side) for pair in stack)}]) as {name(stack[0], side)}"
