"""Rules learned from earlier runs: a change far outside its table's usual range needs review."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from tieout import checks
from tieout.history import store
from tieout.history.measures import Measure, measures
from tieout.history.ranges import LEAST_RUNS, usual_range
from tieout.history.store import Run
from tieout.model.results import CheckStatus, Finding, TableReport

_MOST_RUNS = 56
_MOST_FINDINGS = 3  # one fault moves many measures


def consult(path: Path, tables: Iterable[TableReport], when: datetime) -> None:
    """Compare each table's measures with its earlier runs in the history file, and record this run there.

    Each table gains the status of the check "history", and findings for what is unusual; none is taken away. A table
    with an error or a sample is skipped, and a result reused from an earlier run is not recorded again.
    """
    with store.opened(path) as history:
        for table in tables:
            if table.error or table.sample or not (today := measures(table)):
                table.checks.append(CheckStatus("history", "skipped", "the table was not measured in full"))
                continue
            _judge(table, today, history.latest_runs(table.name, _MOST_RUNS), when)
            if "from_earlier_run" not in table.stats:
                history.record(table.name, table.verdict, Run(when, {each.id: each.value for each in today}))


def _judge(table: TableReport, today: list[Measure], earlier: list[Run], when: datetime) -> None:
    """Add to the table a few findings for today's unusual measures, and the status of the check "history".

    The check is skipped while there are too few earlier runs.
    """
    found = list(_unusual(today, earlier, when))[:_MOST_FINDINGS]
    known = max(sum(measure.id in run.measures for run in earlier) for measure in today)
    too_few = f"there are {known} of the {LEAST_RUNS} earlier runs that it needs" if known < LEAST_RUNS else None
    table.findings = checks.worst_first([*table.findings, *found])
    table.checks.append(checks.status("history", found, too_few))


def _unusual(today: list[Measure], earlier: list[Run], when: datetime) -> Iterator[Finding]:
    """A REVIEW finding for each of today's measures that lies outside the range of the earlier runs."""
    for measure in today:
        series = [(run.when, run.measures[measure.id]) for run in earlier if measure.id in run.measures]
        if len(series) < LEAST_RUNS:
            continue
        low, high = usual_range(series, when)
        if not low <= measure.value <= high:
            metrics = {"measure": measure.kind, "today": measure.value, "low": low, "high": high, "runs": len(series)}
            yield Finding("history", "review", f"Unusual: {measure.against(low, high)}", measure.column, metrics)
