"""Checking one table: sources in, result out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tieout import checks, explain
from tieout.api.job import Job
from tieout.checks import intent, source_checks
from tieout.diff import declarations, export, recheck
from tieout.diff.compare import compare
from tieout.diff.differences import Diff
from tieout.diff.inputs import Input
from tieout.diff.measure import measure
from tieout.engine import Engine, Progress, confinement
from tieout.model.errors import TieoutError
from tieout.model.facts import Facts
from tieout.model.options import Options
from tieout.model.results import Finding, TableResult
from tieout.model.types import Side
from tieout.sources.table import Spec

MOST_ROWS_KEPT = 100_000


def check_table(before: Any, after: Any, options: Options, progress: Progress | None = None) -> TableResult:
    """Raises TieoutError where there can be no verdict."""
    job = Job.of(before, after, options)
    with Engine(options.memory, progress) as engine:
        return check(job, engine)


def check(job: Job, engine: Engine) -> TableResult:
    options = job.options
    engine.show_sql = options.show_sql
    for spec in job.specs:
        confinement.check_kind(spec.kind)
    if options.recheck is not None:
        recheck.refuse_unrepeatable(job.specs)
    result = TableResult(
        name=options.name or job.after.label, before=job.before.label if job.before else None, after=job.after.label
    )
    if options.sample and {"snapshot", "api"} & {spec.kind for spec in job.specs}:
        raise TieoutError("a sample cannot be picked from a snapshot or an API")
    # Opened first, so that no output can replace it.
    source = job.source and Input(Side.BEFORE, job.source, options, engine)
    diff: Diff | None
    if job.before and "snapshot" in (job.before.kind, job.after.kind):
        diff, found = None, _compared_with_snapshot(job.before, job, engine, result)
    elif job.before and (job.before.kind == "api") != (job.after.kind == "api"):
        from tieout.api.rest import check_load

        diff, lists, found = check_load(job, engine, result, _compared)
        result.read_rows = _keep_rows(diff, result.facts, lists)
    else:
        diff = compare(job.before, job.after, options, engine) if job.before else None
        if diff and job.before and options.recheck is not None:
            recheck.recheck(diff, job.before, job.after, options.recheck)
        found = _compared(diff, result) if diff else []
        result.read_rows = _keep_rows(diff, result.facts) if diff else None
    result.checks = checks.statuses(result.facts, options, found)
    traced = None
    if source and options.source:
        from tieout.diff.trace import trace

        traced = trace(options.source, source, diff or Input(Side.AFTER, job.after, options, engine), options, engine)
        found += source_checks.findings(traced, options)
        result.stats |= source_checks.stats(traced)
    result.checks = source_checks.statuses(traced, found, result.checks)
    result.findings = checks.worst_first(found)
    engine.check_inputs_unchanged()
    if engine.read_a_secret:
        from tieout.reports.masking import masked_table

        return replace(masked_table(result), read_rows=result.read_rows)
    return result


def _compared(diff: Diff, result: TableResult) -> list[Finding]:
    declarations.refuse_idle(diff)
    result.facts = facts = measure(diff)
    result.stats = checks.stats(facts)
    found = [*checks.findings(facts, diff.options), *intent.hidden_damage(declarations.damage(diff), facts)]
    result.causes = explain.causes(diff, facts) if diff.options.causes else []
    return found


def _compared_with_snapshot(before: Spec, job: Job, engine: Engine, result: TableResult) -> list[Finding]:
    from tieout.controls.snapshots.baseline import Baseline

    baseline = Baseline(before, job.after, job.options, engine)
    facts, result.causes = baseline.measure()
    result.facts, result.stats, result.read_rows = facts, checks.stats(facts), _keep_rows(baseline.diff, facts)
    return [*checks.findings(facts, job.options), *intent.hidden_damage(declarations.damage(baseline.diff), facts)]


def _keep_rows(diff: Diff, facts: Facts | None, lists: Sequence[tuple[Diff, Facts]] = ()) -> Callable[[], Any] | None:
    """Write the differing rows where the user asked, and give a way to read them once the engine is gone."""
    assert facts
    path, items = diff.options.rows_out, [each for each, _ in lists]
    few = facts.differing_rows + sum(each.differing_rows for _, each in lists) <= MOST_ROWS_KEPT
    if path:
        export.write(diff, path, items)
    if diff.options.keep_rows and few:
        export.write(diff, kept := diff.engine.scratch(".parquet"), items)
        return _reader(kept.read_bytes())
    return _reader(path.absolute()) if path and path.suffix.lower() != ".csv" else None


def _reader(parquet: bytes | Path) -> Callable[[], Any]:
    def read() -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        return pq.ParquetFile(pa.BufferReader(parquet) if isinstance(parquet, bytes) else parquet).read()

    return read
