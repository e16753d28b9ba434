"""From two sides' differences to a result's facts, findings and causes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tieout import checks
from tieout.checks import intent
from tieout.diff import declarations, recheck, rows_out
from tieout.diff.compare import compare
from tieout.diff.differences import Diff
from tieout.diff.measure import measure
from tieout.engine import Engine
from tieout.jobs.job import Job
from tieout.model import assumptions
from tieout.model.facts import Facts
from tieout.model.options import Options
from tieout.model.results import Finding, TableResult
from tieout.sources.table import Spec

MOST_ROWS_KEPT = 100_000

# The findings, and the comparison if it has the rows of `after`, which a source check can then use.
Judged = tuple[Diff | None, list[Finding]]


def judge_sides(before: Spec, job: Job, engine: Engine, result: TableResult) -> Judged:
    """Two plain tables."""
    diff = compare(before, job.after, job.options, engine)
    if job.options.recheck is not None:
        recheck.recheck(diff, before, job.after, job.options.recheck)
    found = judge(diff, result)
    result.read_rows = keep_rows(diff, result.facts)
    return diff, found


def judge(diff: Diff, result: TableResult) -> list[Finding]:
    """Also fills in the result's facts and causes."""
    declarations.refuse_idle(diff)
    facts = measure(diff)
    found = graded(diff, facts, diff.options, result)
    if diff.options.causes and not diff.candidates.none:
        from tieout import explain  # equal tables are spared the loading of it

        result.causes = explain.causes(diff, facts)
    return found


def graded(diff: Diff, facts: Facts, options: Options, result: TableResult) -> list[Finding]:
    result.facts, result.stats = facts, checks.stats(facts)
    result.assumptions = assumptions.among(facts.notes)
    return [*checks.findings(facts, options), *intent.hidden_damage(declarations.damage(diff), facts)]


def keep_rows(diff: Diff, facts: Facts | None, lists: Sequence[tuple[Diff, Facts]] = ()) -> Callable[[], Any] | None:
    """Write the differing rows where the user asked, and give a way to read them once the engine is gone."""
    assert facts
    path, items = diff.options.rows_out, [each for each, _ in lists]
    few = facts.differing_rows + sum(each.differing_rows for _, each in lists) <= MOST_ROWS_KEPT
    if path:
        rows_out.write(diff, path, items)
    if diff.options.keep_rows and few:
        rows_out.write(diff, kept := diff.engine.scratch(".parquet"), items)
        return _reader(kept.read_bytes())
    return _reader(path.absolute()) if path and path.suffix.lower() != ".csv" else None


def _reader(parquet: bytes | Path) -> Callable[[], Any]:
    def read() -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        return pq.ParquetFile(pa.BufferReader(parquet) if isinstance(parquet, bytes) else parquet).read()

    return read
