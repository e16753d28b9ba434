"""The check of our control totals against the answer of another system."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tieout.checks import coverage, status, worst_first
from tieout.model import assumptions
from tieout.model.facts import Cells, Note
from tieout.model.results import Finding, TableReport
from tieout.model.wording import counted, listed, shown, shown_key

WEAKER = "Matching totals are weaker evidence than matching rows: errors that cancel, and other columns, do not show"


@dataclass(kw_only=True)
class Answer:
    """How the other system's totals compare with ours, before any grading."""

    keys: list[str]  # the columns that the groups are by
    groups: int  # on either side
    only_theirs: Sequence[Cells]
    only_ours: Sequence[Cells]
    lacking: list[str]  # measures that their answer does not have
    unused: list[str]
    notes: list[Note]
    nothing_selected: bool
    # For each measure that both have, from the count of rows on: each group that differs, their figure and ours.
    differing: dict[str, list[tuple[Cells, str | None, str | None]]] = field(default_factory=dict)


def graded(name: str, theirs: str, answer: Answer, most: int) -> TableReport:
    """The report on our totals, called `name`, against the other system's, labelled `theirs`.

    Any group or figure that differs blocks. Each finding lists up to `most` groups.
    """
    found = [*_groups(answer, most), *_measures(answer, most), *_coverage(answer)]
    by = f" by {', '.join(answer.keys)}" * bool(answer.keys)
    compared = f"Compared {', '.join(answer.differing) or 'nothing'} in {counted(answer.groups, 'group')}{by}"
    found += [Finding("coverage", "info", compared), Finding("coverage", "info", WEAKER)]
    return TableReport(
        assumptions=assumptions.among(answer.notes),
        name=name,
        before=theirs,
        after=name,
        findings=worst_first(found),
        checks=[status(check, found) for check in ("groups", "totals", "coverage")],
    )


def _named(group: Cells) -> str:
    """A group's labels as a report shows them, or "all rows" where the totals have no groups."""
    return shown_key([label or None for label in group]) if group else "all rows"


def _groups(answer: Answer, most: int) -> Iterator[Finding]:
    """A BLOCK finding for each side that has groups which the other lacks."""
    for whose, groups in (("theirs", answer.only_theirs), ("ours", answer.only_ours)):
        if groups:
            named = f"{', '.join(answer.keys)}: {listed(list(map(_named, groups[:most])), len(groups))}"
            yield Finding(
                "groups",
                "block",
                f"{counted(len(groups), 'group is', 'groups are')} only in {whose}",
                metrics={"count": len(groups), "only_in": whose, "examples": list(map(list, groups[:most]))},
                detail=(named,) * bool(most),
            )


def _measures(answer: Answer, most: int) -> Iterator[Finding]:
    """A BLOCK finding for each count or sum that differs in some groups."""
    for measure, differences in answer.differing.items():
        if differences:
            first = differences[:most]
            yield Finding(
                "totals",
                "block",
                f"'{measure}' differs in {counted(len(differences), 'group')}",
                measure,
                {"count": len(differences), "examples": [[*group, theirs, ours] for group, theirs, ours in first]},
                tuple(f"{_named(group)}: theirs {shown(theirs)}, ours {shown(ours)}" for group, theirs, ours in first),
            )


def _coverage(answer: Answer) -> Iterator[Finding]:
    """Findings for what could not be compared: sums that one side lacks, or a filter that selects nothing."""
    yield from coverage.noted(answer.notes)
    for measure in answer.lacking:
        yield Finding("coverage", "review", f"Their answer has no '{measure}', so it was not compared", measure)
    if answer.unused:
        yield Finding("coverage", "info", f"Only in their answer, so not compared: {', '.join(answer.unused)}")
    if answer.nothing_selected:
        yield Finding("coverage", "review", "The window or filter selects none of our rows, so nothing was proved")
