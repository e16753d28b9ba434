"""What is measured beyond the comparison itself: source checks, and damage that hides within an expected change."""

from dataclasses import dataclass, field

from tieout.model.facts import Cells, Group, Note
from tieout.model.options import SourceCheckName


@dataclass
class HiddenDamage:
    """Damage among the changes that were declared as expected, which no declaration excuses."""

    spoilt: dict[str, int] = field(default_factory=dict)  # by column: values that became NaN, infinite or unreadable
    copies: int = 0  # added rows that repeat another, where there is no key to show it


@dataclass(frozen=True)
class Sent:
    """The first few of the distinct values that the raw input has for one key, and how many there are."""

    key: Cells
    values: Cells
    count: int


@dataclass
class TracedColumn:
    """What a source check found in one column: keys with conflicting input, and rows that do not match their input."""

    name: str  # in the output
    conflicts: int = 0  # keys
    conflict_examples: list[Sent] = field(default_factory=list)
    mismatches: int = 0  # rows of the output
    mismatch_examples: list[Cells] = field(default_factory=list)  # the key, a value that was sent, the output's


@dataclass(kw_only=True)
class SourceFacts:
    """What a source check measured between a table (the output) and the raw input that it was built from."""

    checks: tuple[SourceCheckName, ...]  # those that were asked for
    alone: bool  # there is no `before`
    key: tuple[str, ...]
    source_keys: int = 0
    output_rows: int = 0
    missing: Group = field(default_factory=Group)
    orphans: Group = field(default_factory=Group)
    multiplied_keys: int = 0  # those with more rows in the output than in the source
    columns: list[TracedColumn] = field(default_factory=list)
    untraced: list[str] = field(default_factory=list)  # the output's other columns
    notes: list[Note] = field(default_factory=list)
