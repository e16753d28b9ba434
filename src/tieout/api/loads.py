"""Loading a file into a table, and listing the loads that a database has had."""

import time
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from tieout import sources
from tieout.engine import Engine, Progress
from tieout.loading import targets
from tieout.loading.ledger import Ledger
from tieout.model.errors import TieoutError
from tieout.model.loads import LoadResult, LoadRun
from tieout.model.options import Spelling

# The awful ten-row sample, and its contract.
SAMPLE_FILE = Path(targets.__file__).parent.parent / "sample" / "payments.csv"
SAMPLE_CONTRACT = SAMPLE_FILE.with_suffix(".yml")


def load(
    file: Any,
    target: str,
    *,
    contract: str | PathLike[str] | Mapping[str, Any],
    dry_run: bool = False,
    rejects: str | PathLike[str] | None = None,
    max_rows: int = 100,
    include_loaded: bool = False,
    batch_rows: int = 100_000,
    name: str | None = None,
    memory: str | None = None,
    progress: Progress | None = None,
) -> LoadResult:
    """Load a file into a table, with every row accounted for. Raises TieoutError if that could not run.

    `target` is "sqlite:DB:TABLE", "duckdb:DB:TABLE" or "postgresql://USER@HOST/DATABASE::TABLE".
    The result lists the first `max_rows` rows of each outcome, the loaded ones only with `include_loaded`.
    `name` is what the result and the ledger call the file.
    """
    from tieout.loading.contract import read
    from tieout.loading.job import Load, Settings
    from tieout.loading.rejects import check_path

    started = time.perf_counter()
    if batch_rows < 1 or max_rows < 0:
        raise TieoutError("batch_rows must be at least 1, and max_rows at least 0")
    table, rules = targets.parse_table(target), read(contract)
    spec = sources.parse(file, rules.spelling)
    if spec.where:
        raise TieoutError("a load accounts for every row of its file, so it takes no 'where'")
    if rejects is not None:
        check_path(Path(rejects), [] if isinstance(contract, Mapping) else [Path(contract)])
    settings = Settings(
        dry_run=dry_run,
        rejects=None if rejects is None else Path(rejects),
        batch_rows=batch_rows,
        max_rows=max_rows,
        include_loaded=include_loaded,
    )
    with Engine(memory, progress, frugal=True) as engine:
        result = Load(replace(spec, label=name or spec.label), table, rules, settings, engine).run()
    result.seconds = round(time.perf_counter() - started, 3)
    return result


def check(target: str, contract: str | PathLike[str] | Mapping[str, Any]) -> tuple[str, int]:
    """Raise unless a contract is valid and fits its target. Gives the target's label, and how many rows it has."""
    from tieout.loading.contract import read

    table, rules = targets.parse_table(target), read(contract)
    with table.opened(writing=False):
        table.bind(rules)
        return table.label, table.count()


def draft_contract(file: Any) -> str:
    """A contract that fits most of a file's rows, as YAML."""
    from tieout.loading.drafting import draft

    with Engine() as engine:
        return draft(sources.parse(file, Spelling()), engine)


def runs(target: str, *, limit: int = 20) -> list[LoadRun]:
    """The latest loads into a table, or into any table if the target names only a database."""
    database = targets.parse(target)
    with database.opened(writing=False):
        ledger = Ledger(database)
        return ledger.runs(database.name, limit) if ledger.exists() else []
