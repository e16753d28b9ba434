"""Causes: why rows differ, and in which part of the table."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Segment:
    """A condition on one or two columns that holds a cause's rows and few others."""

    columns: tuple[str, ...]
    condition: str  # quotes the data: "region = West, from 2026-09-20"
    coverage_pct: float  # of the cause's rows, those that it holds
    purity_pct: float  # of the rows that it holds, those that have the cause


@dataclass(frozen=True)
class Cause:
    """One pattern that explains a number of differing rows, such as a column that was multiplied by 100.

    `summary` holds names and counts only. What quotes the data is in `detail` and the segment.
    """

    kind: str
    column: str | None
    rows: int
    summary: str  # "amount is 100x"
    detail: str | None = None
    segment: Segment | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
