"""What a load gives back, and what its ledger remembers."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import tieout
from tieout.model.results import Verdict
from tieout.model.wording import counted

# "missing" and "altered" rows were written, and the database does not hold them as they were written.
Outcome = Literal["loaded", "rejected", "duplicate", "missing", "altered"]


@dataclass(frozen=True, kw_only=True)
class LoadedRow:
    """One row of the file, and what became of it."""

    line: int
    outcome: Outcome
    reasons: tuple[str, ...] = ()
    text: str  # as it stands in the file
    key: tuple[str | None, ...] = ()
    values: dict[str, str | None] = field(default_factory=dict)  # as they were read; None if empty or unreadable
    first_line: int | None = None  # of a duplicate: where its key was first seen
    conflict: bool = False  # of a duplicate: its values are not those of that line


@dataclass(kw_only=True)
class LoadResult:
    """`loaded` and `table_rows` are read from the database. In a dry run, `loaded` is what would be."""

    file: str
    target: str
    key: tuple[str, ...]
    columns: tuple[str, ...]
    dry_run: bool = False
    run: str | None = None  # its name in the ledger
    rows_in: int = 0
    loaded: int = 0
    rejected: int = 0
    duplicate: int = 0
    conflicts: int = 0  # among the duplicates
    missing: int = 0
    altered: int = 0
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    table_rows: int = 0  # with the rows that are not in this file
    batches: int = 0
    skipped_batches: int = 0  # those that an interrupted run had finished
    rows: list[LoadedRow] = field(default_factory=list)  # the first of each outcome, by line
    notes: list[str] = field(default_factory=list)
    seconds: float = 0

    @property
    def balanced(self) -> bool:
        return self.rows_in == self.loaded + self.rejected + self.duplicate and not (self.missing or self.altered)

    @property
    def verdict(self) -> Verdict:
        return "block" if not self.balanced else "review" if self.rejected or self.conflicts else "pass"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def meaning(self) -> str:
        if not self.balanced:
            return "Not balancing: the database does not hold what was written."
        if not self.rows_in:
            return "The file has no rows, so nothing was loaded."
        left = [counted(self.rejected, "rejected row")] * bool(self.rejected)
        left += [counted(self.conflicts, "conflicting duplicate")] * bool(self.conflicts)
        if left:
            return f"Balanced, with {' and '.join(left)} to look at."
        return "Every row meets the contract." if self.dry_run else "Balanced: every row is in the table."

    def to_dict(self) -> dict[str, Any]:
        derived = {name: getattr(self, name) for name in ("verdict", "balanced", "meaning")}
        return {"tieout": tieout.__version__, **derived, **asdict(self)}


@dataclass(frozen=True, kw_only=True)
class LoadRun:
    """A row of the ledger. A run that is going on, or was interrupted, has neither verdict nor counts."""

    run: str
    table_name: str
    file: str
    file_checksum: str
    contract_checksum: str
    started_at: str  # ISO 8601, in UTC
    finished_at: str | None = None
    verdict: Verdict | None = None
    rows_in: int | None = None
    loaded: int | None = None
    rejected: int | None = None
    duplicate: int | None = None
    inserted: int | None = None
    updated: int | None = None
    unchanged: int | None = None
    table_rows: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
