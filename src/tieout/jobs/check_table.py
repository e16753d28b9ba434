"""Checking one table: sources in, result out."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from tieout import checks, judge
from tieout.checks import coverage, source_checks
from tieout.diff import recheck
from tieout.diff.inputs import Input
from tieout.engine import Engine, Progress, confinement
from tieout.jobs import choices, same_table
from tieout.jobs.job import Job
from tieout.jobs.results import TableResult
from tieout.model import assumptions
from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.types import Side
from tieout.sources import registry
from tieout.sources.table import Spec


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
    if options.sample and any(registry.kind(spec.kind).COMPARED_BY for spec in job.specs):
        raise TieoutError("a sample cannot be picked from a snapshot or an API")
    # Opened first, so that no output can replace it.
    source = job.source and Input(Side.BEFORE, job.source, options, engine)
    judgement, assumed = _compare(job.before, job.after, options, engine) if job.before else (None, [])
    facts, found = (judgement.facts, judgement.findings) if judgement else (None, [])
    statuses, stats = checks.statuses(facts, options, found), checks.stats(facts) if facts else {}
    traced = None
    if source and options.source:
        from tieout.diff.source_check import trace

        output = (judgement and judgement.diff) or Input(Side.AFTER, job.after, options, engine)
        traced = trace(options.source, source, output, options, engine)
        found = [*found, *source_checks.findings(traced, options)]
        stats |= source_checks.stats(traced)
        assumed = assumptions.among([*assumed, *traced.notes])
    result = TableResult(
        name=options.name or job.after.label,
        before=job.before.label if job.before else None,
        after=job.after.label,
        findings=checks.worst_first(found),
        checks=source_checks.statuses(traced, found, statuses),
        stats=stats,
        causes=judgement.causes if judgement else [],
        assumptions=assumed,
        facts=facts,
        diff_rows=judgement.read_rows if judgement else None,
    )
    engine.check_inputs_unchanged()
    if engine.read_a_secret:
        from tieout.reports.masking import masked_table

        return replace(masked_table(result), diff_rows=result.diff_rows)
    return result


def _compare(before: Spec, after: Spec, options: Options, engine: Engine) -> tuple[judge.Judgement, list[Assumption]]:
    """Compare two sources in the way that their kinds ask for. Also returns every assumption that was made."""
    kinds = sorted((registry.kind(spec.kind) for spec in (before, after)), key=lambda kind: not kind.HASHES_ONLY)
    module = next((import_module(kind.COMPARED_BY) for kind in kinds if kind.COMPARED_BY), judge)
    judgement: judge.Judgement = module.judge_sides(before, after, options, engine)
    facts = judgement.facts
    found = [*judgement.findings, *same_table.findings(before, after, facts, engine)]
    assumed = [*choices.of_key(facts), *choices.of_names(facts)]
    if not any(finding.fails for finding in found):  # it can take a second comparison, so only where it decides
        assumed += choices.of_folders(before, after, options, engine)
    found += coverage.noted(list(assumed))
    return replace(judgement, findings=found), assumptions.among([*facts.notes, *assumed])
