"""The tools' work, one call at a time. It ends at the time limit, or once the call is `over`."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tieout import engine
from tieout.config import file
from tieout.config.file import Entry
from tieout.engine import confinement
from tieout.integrations.mcp import admission
from tieout.jobs.results import RunResult
from tieout.jobs.run_config import run_entries
from tieout.model.errors import TieoutError


class Service:
    def __init__(self, folders: Sequence[Path], config: Path | None, seconds: float) -> None:
        self._config = config or file.default()
        self.connections, entries = file.read(self._config) if self._config else ({}, [])
        self._admission = admission.Admission(self.connections, entries)
        self._seconds, self._turn = seconds, threading.Lock()
        confinement.confine(folders, admission.OPENED_KINDS)

    def check(self, written: dict[str, Any], over: threading.Event) -> RunResult:
        run = self._run([file.entry_of(written)], (), over)
        if error := run.tables[0].error:
            raise TieoutError(error)
        return run

    def run_config(self, config: str | None, only: Sequence[str], over: threading.Event) -> RunResult:
        if config and "\0" in config:
            raise TieoutError("'config' must name a file")
        if not (path := confinement.checked(Path(config)) if config else self._config):
            path = confinement.checked(file.found())
        return self._run(file.load(path), only, over)

    def _run(self, entries: list[Entry], only: Sequence[str], over: threading.Event) -> RunResult:
        entries = [replace(each, options=replace(each.options, rows_out=None)) for each in entries]
        with self._turn, _time_limit(self._seconds, over):
            return run_entries(entries, only, admission.harmless, admit=self._admission.admit)


@contextmanager
def _time_limit(seconds: float, over: threading.Event) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        over.wait(seconds)
        while not done.wait(0.1):  # an interruption that falls between two queries is lost
            for each in engine.running.copy():
                each.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except KeyboardInterrupt:
        raise TieoutError(f"the call took over {seconds:g} seconds; use the command line, or --timeout") from None
    finally:
        done.set()
        over.set()
        watcher.join()
