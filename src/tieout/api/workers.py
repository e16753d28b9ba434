"""Checking many tables. Small ones share a few engines and run side by side; a large one gets the machine."""

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tieout.api.job import Job
from tieout.api.tables import check
from tieout.engine import Engine, Progress
from tieout.model.errors import TieoutError
from tieout.model.results import TableResult
from tieout.sources.table import Spec

Outcome = TableResult | TieoutError
SMALL_BYTES = 2 << 20
_MOST_WORKERS = 4  # beyond that they wait for the interpreter


def check_all(jobs: Sequence[Job], progress: Progress | None = None) -> list[Outcome]:
    small = [number for number, job in enumerate(jobs) if _is_small(job)]
    outcomes = _Crew(jobs, small, progress).finish() if len(small) > 1 else {}
    for number, job in enumerate(jobs):
        if number not in outcomes:
            try:
                with Engine(job.options.memory, progress) as engine:
                    outcomes[number] = check(job, engine)
            except Exception as error:
                outcomes[number] = _as_outcome(error)
    return [outcomes[number] for number in range(len(jobs))]


def _is_small(job: Job) -> bool:
    return not (job.options.memory or job.options.rows_out) and all(map(_is_small_file, job.specs))


def _is_small_file(spec: Spec) -> bool:
    try:
        # A query or an API can take any time, however small its file.
        bounded = "query" not in spec.settings and spec.kind != "api"
        return bounded and spec.path.is_file() and spec.path.stat().st_size < SMALL_BYTES
    except (OSError, RuntimeError, TypeError, ValueError):
        return False


def _as_outcome(error: Exception) -> TieoutError:
    if isinstance(error, TieoutError):
        return error
    if os.environ.get("TIEOUT_DEBUG"):
        raise error
    return TieoutError("a fault in tieout itself; TIEOUT_DEBUG=1 shows where", detail=repr(error))


class _Crew:
    def __init__(self, jobs: Sequence[Job], numbers: list[int], progress: Progress | None) -> None:
        self._jobs, self._waiting, self._progress = jobs, deque(numbers), progress
        self._outcomes: dict[int, Outcome] = {}
        self._engines: list[Engine] = []

    def finish(self) -> dict[int, Outcome]:
        total = len(self._waiting)
        if self._progress:
            self._progress.stage = f"Checking {total} tables"
            self._progress.fraction = lambda: len(self._outcomes) / total
        workers = min(_MOST_WORKERS, os.cpu_count() or 1, total)
        with ThreadPoolExecutor(workers) as pool:
            try:
                for worker in [pool.submit(self._work) for _ in range(workers)]:
                    worker.result()
            finally:  # after Ctrl-C, leave at once
                self._waiting.clear()
                for engine in self._engines:
                    engine.interrupt()
        return self._outcomes

    def _next(self) -> int | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def _work(self) -> None:
        while (number := self._next()) is not None:
            try:
                # An engine that met an error is not used again.
                with Engine() as engine:
                    self._engines.append(engine)
                    engine.run("set threads = 1")
                    while number is not None:
                        engine.reset()
                        self._outcomes[number] = check(self._jobs[number], engine)
                        number = self._next()
            except Exception as error:
                if number is None:
                    raise
                self._outcomes[number] = _as_outcome(error)
