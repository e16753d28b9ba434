"""Why rows differ, and where, from the differing rows alone."""

from tieout.diff.differences import Diff
from tieout.model.causes import Cause
from tieout.model.facts import Facts


def causes(diff: Diff, facts: Facts) -> list[Cause]:
    return []
