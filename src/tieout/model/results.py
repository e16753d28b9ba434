"""What a comparison gives back."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import tieout
from tieout.model.causes import Cause
from tieout.model.errors import TieoutError
from tieout.model.facts import Facts

Verdict = Literal["pass", "review", "block"]
Severity = Literal["pass", "info", "review", "block"]
RANK: dict[str, int] = {"pass": 0, "info": 1, "review": 2, "block": 3}


def worst(severities: Iterable[Severity]) -> Verdict:
    found = set(severities)
    return "block" if "block" in found else "review" if "review" in found else "pass"


@dataclass(frozen=True)
class Finding:
    """`message` holds names, counts and shares. Values from the data are only in `detail` and `metrics`."""

    check: str
    severity: Severity
    message: str
    column: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    detail: tuple[str, ...] = ()  # lines to show under the message

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"detail": list(self.detail)}


@dataclass(frozen=True)
class CheckStatus:
    check: str
    status: Literal["passed", "failed", "skipped"]
    reason: str | None = None  # why it was skipped


@dataclass(kw_only=True)
class TableResult:
    name: str
    before: str | None
    after: str
    findings: list[Finding] = field(default_factory=list)
    checks: list[CheckStatus] = field(default_factory=list)
    stats: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    causes: list[Cause] = field(default_factory=list)
    facts: Facts | None = field(default=None, repr=False)
    read_rows: Callable[[], Any] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def failed(cls, name: str, before: str | None, after: str, error: TieoutError) -> "TableResult":
        finding = Finding("error", "block", error.message, detail=(error.detail,) if error.detail else ())
        return cls(name=name, before=before, after=after, findings=[finding], error=str(error))

    @property
    def verdict(self) -> Verdict:
        return worst(finding.severity for finding in self.findings)

    def differing_rows(self) -> Any:
        """Every differing row as a pyarrow.Table, laid out as `rows_out` writes it."""
        if self.read_rows is None:
            raise TieoutError("this result does not hold its differing rows; pass rows_out='FILE.parquet' to keep them")
        return self.read_rows()

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "verdict": self.verdict,
            "before": self.before,
            "after": self.after,
            "stats": self.stats,
            "error": self.error,
            "findings": [finding.to_dict() for finding in self.findings],
            "checks": [asdict(check) for check in self.checks],
            "causes": [cause.to_dict() for cause in self.causes],
        }


@dataclass
class RunResult:
    tables: list[TableResult]
    seconds: float = 0.0
    explanation: str | None = None

    @property
    def verdict(self) -> Verdict:
        return worst(table.verdict for table in self.tables)

    def to_dict(self) -> dict[str, Any]:
        return {
            "tool": "tieout",
            "version": tieout.__version__,
            "verdict": self.verdict,
            "seconds": round(self.seconds, 3),
            "explanation": self.explanation,
            "tables": [table.to_dict() for table in self.tables],
        }
