"""What `tieout compare` runs: comparing two sources, which are one table each or hold many."""

import time
from typing import Any

from tieout.engine import Progress
from tieout.jobs.check_table import check_alone
from tieout.jobs.job import Job
from tieout.jobs.results import RunResult
from tieout.model.options import Batch, Options
from tieout.sources import catalog


def check_any(before: Any, after: Any, options: Options, batch: Batch, progress: Progress | None = None) -> RunResult:
    """Compare two tables, or every pair of tables if both sources hold several."""
    started = time.perf_counter()
    job, tables = Job.of(before, after, options), None
    if job.before and catalog.holds_tables(job.before) and catalog.holds_tables(job.after):
        from tieout.jobs import migration

        if planned := migration.plan(job.before, job.after, options):
            tables = migration.check(planned, options, batch, progress)
    return RunResult([check_alone(job, progress)] if tables is None else tables, time.perf_counter() - started)
