"""Checking one table: sources in, result out."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from tieout import checks
from tieout.checks import coverage, source_checks
from tieout.diff import recheck
from tieout.diff.inputs import Input
from tieout.engine import Engine, Progress, confinement
from tieout.jobs import choices, judge, same_table
from tieout.jobs.job import Job
from tieout.model import assumptions
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.results import TableResult
from tieout.model.types import Side
from tieout.sources.table import Spec

_Way = Callable[[Spec, Job, Engine, TableResult], judge.Judged]
# A side of these kinds is no plain table, and a module of its own compares it. The first that applies wins.
_OWN_WAYS = {"snapshot": "tieout.jobs.snapshots", "api": "tieout.rest.compare"}


def check_table(before: Any, after: Any, options: Options, progress: Progress | None = None) -> TableResult:
    """Raises TieoutError where there can be no verdict."""
    return check_alone(Job.of(before, after, options), progress)


def check_alone(job: Job, progress: Progress | None) -> TableResult:
    """In an engine of its own."""
    with Engine(job.options.memory, progress) as engine:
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
    if options.sample and _OWN_WAYS.keys() & {spec.kind for spec in job.specs}:
        raise TieoutError("a sample cannot be picked from a snapshot or an API")
    # Opened first, so that no output can replace it.
    source = job.source and Input(Side.BEFORE, job.source, options, engine)
    diff, found = _compared(job.before, job, engine, result) if job.before else (None, [])
    result.checks = checks.statuses(result.facts, options, found)
    traced = None
    if source and options.source:
        from tieout.diff.source_check import trace

        traced = trace(options.source, source, diff or Input(Side.AFTER, job.after, options, engine), options, engine)
        found += source_checks.findings(traced, options)
        result.stats |= source_checks.stats(traced)
        result.assumptions = assumptions.among([*result.assumptions, *traced.notes])
    result.checks = source_checks.statuses(traced, found, result.checks)
    result.findings = checks.worst_first(found)
    engine.check_inputs_unchanged()
    if engine.read_a_secret:
        from tieout.reports.masking import masked_table

        return replace(masked_table(result), read_rows=result.read_rows)
    return result


def _compared(before: Spec, job: Job, engine: Engine, result: TableResult) -> judge.Judged:
    own = next((module for kind, module in _OWN_WAYS.items() if kind in (before.kind, job.after.kind)), None)
    way: _Way = import_module(own).judge_sides if own else judge.judge_sides
    diff, found = way(before, job, engine, result)
    assert result.facts
    found += same_table.findings(before, job.after, result.facts, engine)
    assumed = [*choices.of_key(result.facts, job.options), *choices.of_names(result.facts)]
    if not any(finding.fails for finding in found):  # it can take a second comparison, so only where it decides
        assumed += choices.of_folders(before, job.after, job.options, engine)
    result.assumptions = assumptions.among([*result.assumptions, *assumed])
    return diff, [*found, *coverage.noted(list(assumed))]
