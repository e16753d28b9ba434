"""The results of a run that is not complete yet, kept so that it can be resumed."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from functools import cache

from platformdirs import user_cache_path
from pydantic import TypeAdapter

from tieout.engine import Engine
from tieout.jobs import fingerprints
from tieout.jobs.job import Job
from tieout.jobs.results import TableResult
from tieout.model import secrets
from tieout.model.errors import TieoutError
from tieout.model.files import replacing
from tieout.model.results import Finding, TableReport
from tieout.reports import masking

_KEPT_SECONDS = 24 * 3600  # rows on a server can change unseen, so a result does not last


@dataclass
class _Record:
    finished: float
    files: list[fingerprints.FileStamp]
    servers: list[str]
    result: TableReport


@cache
def _records() -> TypeAdapter[_Record]:
    return TypeAdapter(_Record)


class Journal:
    """A file for each finished table, named by a hash of tieout's version, the sources and the options.

    It only saves work, so a file that cannot be written or read is done without.
    """

    def __init__(self, jobs: Sequence[Job], *, masked: bool) -> None:
        self._jobs, self._masked = jobs, masked
        self._folder = user_cache_path("tieout", appauthor=False) / "unfinished"
        self._paths = [self._folder / f"{fingerprints.of_job(job, masked=masked)}.json" for job in jobs]
        self._files = [fingerprints.of_files(job) for job in jobs]  # before any of them is read

    def earlier(self) -> dict[int, TableResult]:
        """The results that a recent run left, of tables whose sources are still the same files and servers."""
        records = {number: record for number in range(len(self._jobs)) if (record := self._read(number))}
        if not records:
            return {}
        with Engine() as engine:
            return {
                number: _marked(record)
                for number, record in records.items()
                if record.servers == fingerprints.of_servers(self._jobs[number], engine)
            }

    def _read(self, number: int) -> _Record | None:
        with suppress(OSError, ValueError):
            path = self._paths[number]
            record = _records().validate_json(path.read_bytes())
            recent = all(0 <= time.time() - then <= _KEPT_SECONDS for then in (record.finished, path.stat().st_mtime))
            if recent and record.files == self._files[number] and not record.result.error:
                return record
        return None

    def keep(self, number: int, result: TableResult, engine: Engine) -> None:
        """`engine` is the one that made the result, and still has its connections."""
        servers = fingerprints.of_servers(self._jobs[number], engine)
        if result.error or servers is None:
            return
        report = TableReport(**{each.name: getattr(result, each.name) for each in fields(TableReport)})
        kept = masking.masked_table(report) if self._masked else report
        record = _Record(time.time(), self._files[number], servers, secrets.hide_within(kept))
        with suppress(OSError, TieoutError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(self._paths[number]) as scratch:
                scratch.write_bytes(_records().dump_json(record))

    def clear(self) -> None:
        """Remove this run's files, and any that are too old to resume from."""
        own, oldest = set(self._paths), time.time() - _KEPT_SECONDS
        with suppress(OSError):
            for path in self._folder.iterdir():
                if path in own or path.stat().st_mtime < oldest:
                    path.unlink(missing_ok=True)


def _marked(record: _Record) -> TableResult:
    result = TableResult(**vars(record.result))
    finished = datetime.fromtimestamp(record.finished, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    result.stats["from_earlier_run"] = finished
    result.findings.append(Finding("coverage", "info", f"This result is from an earlier run, at {finished}"))
    return result
