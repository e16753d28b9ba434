"""The report for a terminal."""

from collections.abc import Iterator

from tieout.model.results import Finding, RunResult, TableResult
from tieout.model.wording import counted, printable
from tieout.reports import Style

_COLOURS = {"pass": "1;32", "info": "2", "review": "1;33", "block": "1;31"}
_MEANINGS = {
    "pass": "No difference that matters was found in what was compared.",
    "review": "Something differs, or was not compared. Look before you go on.",
    "block": "The data is damaged, or could not be checked.",
}
_INDENT = " " * 8


def render(run: RunResult, style: Style) -> str:
    lines = [line for table in run.tables for line in (*_table(table, style), "")]
    return "\n".join([*lines, f"Verdict: {_label(run.verdict, style, 0)}  {_MEANINGS[run.verdict]}", ""])


def _label(severity: str, style: Style, width: int) -> str:
    label = severity.upper().ljust(width)
    return f"\x1b[{_COLOURS[severity]}m{label}\x1b[0m" if style.colour else label


def _table(table: TableResult, style: Style) -> Iterator[str]:
    yield _label(table.verdict, style, 8) + printable(table.name)
    yield from (_INDENT + printable(line) for line in _summary(table))
    shown = [finding for finding in table.findings if style.show_info or _always_shown(finding)]
    for finding in shown:
        yield _INDENT + _label(finding.severity, style, 7) + printable(finding.message)
        yield from (_INDENT + " " * 7 + printable(line) for line in finding.detail)
    if hidden := len(table.findings) - len(shown):
        yield f"{_INDENT}{counted(hidden, 'more note')}; see --show-info"


def _always_shown(finding: Finding) -> bool:
    """Differences and gaps are shown even where they fail nothing. Only remarks on them are held back."""
    remark = finding.check in ("null_rate", "total_shift", "category_values", "row_count")
    return finding.severity != "info" or not (remark or (finding.check == "schema" and "type" not in finding.metrics))


def _summary(table: TableResult) -> Iterator[str]:
    stats = table.stats
    if "rows_before" not in stats:
        return
    key = f", by {', '.join(stats['key'])}" if stats["key_origin"] in ("given", "declared") else ""
    yield (
        f"rows {stats['rows_before']:,} -> {stats['rows_after']:,}; {stats['matched_rows']:,} matched{key}; "
        f"{counted(stats['columns_compared'], 'column')} compared"
    )
    if "checksum_before" in stats:
        yield f"checksum {stats['checksum_before']} -> {stats['checksum_after']}"
