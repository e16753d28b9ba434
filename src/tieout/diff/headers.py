"""Guarding against a false pass where a file's first lines may be data.

Title lines are skipped, and column names are paired loosely. In a file that has no header, either would hide a change
in the first rows. The notes from here are marked as unchecked, so the verdict is REVIEW.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from tieout.diff.pairing import Plan
from tieout.diff.pairs import Pair
from tieout.equality.text_formats import PATTERNS, TextFormat
from tieout.model.facts import Note
from tieout.model.options import Options
from tieout.model.types import Side
from tieout.sources import header

Titles = Mapping[Side, Sequence[str]]  # each side's skipped title lines that could be rows, or their hashes


def doubts(plan: Plan, titles: Titles, evident: Callable[[], bool]) -> list[Note]:
    """Notes on differences in the first lines that the comparison passed over, and that may be data.

    `evident` tells whether the header is beyond doubt. It is called only when that matters.
    """
    return _of_titles(plan, titles, evident) + _of_names(plan, evident) + _of_added_columns(plan, evident)


def _of_added_columns(plan: Plan, evident: Callable[[], bool]) -> list[Note]:
    """A note if an added column may be one that was empty before, and so had no name in a first row of data."""
    before, after = (input.table for input in plan.inputs.values())
    if (
        not (plan.added and before.file_layout.empty_columns > after.file_layout.empty_columns and after.store is None)
        or evident()
    ):
        return []
    doubt = "A column that was empty now has values, and the lines taken for headers may be data"
    return [Note(f"{doubt}; say which with --no-header or --header-row", unchecked=True)]


def _of_titles(plan: Plan, titles: Titles, evident: Callable[[], bool]) -> list[Note]:
    """A note if the skipped title lines differ, and could be rows."""
    inputs = plan.inputs.values()
    before, after = (tuple(titles[side]) for side in Side)
    if before == after:
        return []
    if before and after and before[0] == after[0]:
        advice = "if they are rows of one column, say --delimiter ,"
    elif (
        all(input.table.store is None for input in inputs)
        and any(titles[input.side] and not input.table.file_layout.bare_titles for input in inputs)
        and (all(header.may_be_a_row(input.names) for input in inputs) or not evident())
    ):
        advice = "if they are rows, say --no-header,"
    else:
        return []
    doubt = "The lines taken for a title differ, and were not compared"
    return [Note(f"{doubt}; {advice} and if not, name the header's line with --header-row", unchecked=True)]


def _of_names(plan: Plan, evident: Callable[[], bool]) -> list[Note]:
    """A note if the two headers differ in case, spaces or separators, and could be rows."""
    inputs = plan.inputs.values()

    def as_written(pair: Pair) -> set[str]:
        """The spellings of a pair's name in the two headers, with any spaces around it."""
        names = [(input.table, pair.columns[input.side].name) for input in inputs]
        return {table.file_layout.padded_names.get(name, name) for table, name in names}

    alike = all(pair.mapped or len(as_written(pair)) == 1 for pair in plan.pairs)
    if alike or any(input.table.store is not None for input in inputs):
        return []
    if all(header.may_be_a_row(input.names) for input in inputs):
        advice = "pair those that differ with --map"
    elif not evident():
        advice = "say so with --header-row or --key"
    else:
        return []
    doubt = "The lines taken for headers differ, and may be data"
    return [Note(f"{doubt}; if they are names, {advice}, and if not, say --no-header", unchecked=True)]


def is_evident(plan: Plan, options: Options, above_numbers: Iterable[str]) -> bool:
    """Whether the first lines that were taken for headers are certainly column names, and not data.

    They are if the user named the header's line or a column, or if a word stands above a column of numbers or dates.
    `above_numbers` has the names of such columns.
    """
    is_stated = any(
        input.spec.read_options.header_row or input.spec.read_options.headerless for input in plan.inputs.values()
    )
    if is_stated or plan.keyed or options.cols or options.ignore or options.map:
        return True
    # NA above numbers is as likely to be one of them.
    return not all(header.may_be_a_row([n]) or re.fullmatch(PATTERNS[TextFormat.NULL_WORD], n) for n in above_numbers)
