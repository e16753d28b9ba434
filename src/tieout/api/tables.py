"""Checking one table: sources in, result out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tieout import checks, explain, sources
from tieout.diff import export
from tieout.diff.compare import compare
from tieout.diff.differences import Diff
from tieout.diff.measure import measure
from tieout.engine import Engine, Progress
from tieout.model.facts import Facts
from tieout.model.options import Options
from tieout.model.results import TableResult

MOST_ROWS_KEPT = 100_000


def check_table(before: Any, after: Any, options: Options, progress: Progress | None = None) -> TableResult:
    """Raises TieoutError where there can be no verdict."""
    old = sources.parse(before, options.spellings[0], options.base_dir)
    new = sources.parse(after, options.spellings[1], options.base_dir)
    if options.rows_out:
        export.check_format(options.rows_out)
    with Engine(options.memory, progress) as engine:
        diff = compare(old, new, options, engine)
        facts = measure(diff)
        causes = explain.causes(diff, facts) if options.causes else []
        read_rows = _keep_rows(diff, facts)
        engine.check_inputs_unchanged()
    found = checks.worst_first(checks.findings(facts, options))
    return TableResult(
        name=options.name or new.label,
        before=old.label,
        after=new.label,
        findings=found,
        checks=checks.statuses(facts, options, found),
        stats=checks.stats(facts),
        causes=causes,
        facts=facts,
        read_rows=read_rows,
    )


def _keep_rows(diff: Diff, facts: Facts) -> Callable[[], Any] | None:
    """Write the differing rows where the user asked, and give a way to read them once the engine is gone."""
    path, few = (
        diff.options.rows_out,
        facts.changed_rows + facts.removed_rows + facts.added_rows <= MOST_ROWS_KEPT,
    )
    if path:
        export.write(diff, path)
    if diff.options.keep_rows and few:
        export.write(diff, kept := diff.engine.scratch(".parquet"))
        return _reader(kept.read_bytes())
    return _reader(path.absolute()) if path and path.suffix.lower() != ".csv" else None


def _reader(parquet: bytes | Path) -> Callable[[], Any]:
    def read() -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        return pq.ParquetFile(pa.BufferReader(parquet) if isinstance(parquet, bytes) else parquet).read()

    return read
