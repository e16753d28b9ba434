"""The results of a run that is not complete yet, kept so that it can be resumed."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import TypeAdapter

import tieout
from tieout.api.job import Job
from tieout.model.errors import TieoutError
from tieout.model.files import replacing
from tieout.model.results import Finding, TableResult
from tieout.model.secrets import redact
from tieout.reports import masking
from tieout.sources import registry
from tieout.sources.table import Spec

_KEPT_SECONDS = 7 * 86400
_Stamp = tuple[str, int, int]  # a file's name, size and time


@dataclass
class _Record:
    finished: str
    stamps: list[_Stamp]
    result: TableResult


@cache
def _records() -> TypeAdapter[_Record]:
    return TypeAdapter(_Record)


class Journal:
    """A file for each finished table, named by a hash of tieout's version, the sources and the options.

    It only saves work, so a file that cannot be written or read is done without.
    """

    def __init__(self, jobs: Sequence[Job], *, masked: bool) -> None:
        self._folder, self._masked = user_cache_path("tieout", appauthor=False) / "unfinished", masked
        self._paths = [self._folder / f"{_fingerprint(job, masked)}.json" for job in jobs]
        self._stamps = [[stamp for spec in job.specs for stamp in _stamps(spec)] for job in jobs]

    def earlier(self) -> dict[int, TableResult]:
        """The results that an earlier run left, of tables whose files have not changed since."""
        found = {}
        for number, path in enumerate(self._paths):
            with suppress(OSError, ValueError):
                record = _records().validate_json(path.read_bytes())
                if record.stamps == self._stamps[number]:
                    found[number] = result = record.result
                    result.stats["from_earlier_run"] = record.finished
                    note = f"This result is from an earlier run, at {record.finished}"
                    result.findings.append(Finding("coverage", "info", note))
        return found

    def keep(self, number: int, result: TableResult) -> None:
        kept = masking.masked_table(result) if self._masked else replace(result, read_rows=None)
        record = _Record(datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"), self._stamps[number], kept)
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


def _fingerprint(job: Job, masked: bool) -> str:
    # A password may be mended between the runs, and is not hashed into a file's name.
    specs = [replace(spec, target=redact(str(spec.target))) for spec in job.specs]
    facts = (tieout.__version__, str(Path.cwd()), masked, specs, job.options)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _stamps(spec: Spec) -> list[_Stamp]:
    stamps = []
    with suppress(OSError, ValueError):  # its table will say what is wrong with it
        for path in filter(Path.exists, registry.kind(spec.kind).paths_of(spec)):
            if (status := path.stat()).st_size:  # a reader may leave an empty log
                stamps.append((ascii(str(path)), status.st_size, status.st_mtime_ns))
    return stamps
