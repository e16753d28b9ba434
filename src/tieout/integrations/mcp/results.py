"""A run as a typed result that fits an agent's context, worst table first."""

from typing import Any

from pydantic import BaseModel, Field

from tieout.model import VERSION
from tieout.model.results import RunReport, Severity, TableReport, Verdict
from tieout.model.secrets import hide_within
from tieout.model.wording import clipped, counted, encodable
from tieout.reports import outline

MOST_BYTES = 30_000
_BYTES_OF_LIST = 8_000  # so that one table always fits
_LONGEST_TEXT = 300
_MOST_ITEMS = 5
_OF_A_ROW = (80, 12)  # an example's longest cell, and its most cells


class Finding(BaseModel):
    check: str
    severity: Severity
    message: str
    column: str | None
    metrics: dict[str, Any] = Field(description=f"Lists are cut to their first {_MOST_ITEMS} items.")


class Table(BaseModel):
    name: str
    verdict: Verdict
    before: str | None
    after: str
    stats: dict[str, Any]
    error: str | None
    findings: list[Finding]
    causes: list[str]
    left_out: int = Field(description="Findings and causes that did not fit. They are no worse than those shown.")


class Result(BaseModel):
    verdict: Verdict
    headline: str
    tables: list[Table]
    seconds: float
    version: str


def bounded(run: RunReport) -> Result:
    run = hide_within(run)
    ordered = outline.worst_first(run)
    tables = _fitting([_table(table) for table in ordered], MOST_BYTES - 2_000)
    sentences = [f"{run.verdict.upper()}. {outline.meaning(run)}"]
    if why := outline.headline(ordered[0]):
        sentences.append(f"{_cut(ordered[0].name)}: {_cut(why)}.")
    if len(ordered) > 1:
        sentences.append(f"{outline.verdict_tally(ordered)}.")
    if len(tables) < len(ordered):
        sentences.append(f"The mildest {counted(len(ordered) - len(tables), 'table')} did not fit; ask by name.")
    if run.verdict != "pass":
        sentences.append("Tell your user.")
    seconds = round(run.seconds, 3)
    return Result(verdict=run.verdict, headline=" ".join(sentences), tables=tables, seconds=seconds, version=VERSION)


def _table(table: TableReport) -> Table:
    findings = _fitting([Finding(**_cut(each.to_dict())) for each in table.findings], _BYTES_OF_LIST)
    causes = ["; ".join([outline.cause_title(each), *outline.cause_lines(each)]) for each in outline.causes(table)]
    return Table(
        **{name: _cut(getattr(table, name)) for name in ("name", "verdict", "before", "after")},
        stats=_cut(table.stats, _LONGEST_TEXT // 3, 20),
        error=_cut(table.error, 4 * _LONGEST_TEXT),
        findings=findings,
        causes=_cut(causes),
        left_out=len(table.findings) - len(findings) + len(causes[_MOST_ITEMS:]),
    )


def _fitting(items: list[Any], room: int) -> list[Any]:
    for count, item in enumerate(items):
        if (room := room - len(item.model_dump_json().encode()) - 1) < 0 and count:
            return items[:count]
    return items


def _cut(value: Any, longest: int = _LONGEST_TEXT, most: int = _MOST_ITEMS) -> Any:
    if isinstance(value, dict):
        return {name: _cut(each, longest, most) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cut(each, longest, most) if isinstance(each, str) else _cut(each, *_OF_A_ROW) for each in value[:most]]
    return clipped(encodable(value), longest) if isinstance(value, str) else value
