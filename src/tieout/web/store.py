"""The uploads that the server remembers, and when it forgets them."""

import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fastapi import HTTPException

from tieout.engine import Progress
from tieout.loading.contract import Contract
from tieout.model.loads import LoadResult
from tieout.web.parameters import Answers
from tieout.web.questions import Question

WAITING_KEPT = 10  # uploads that are not loaded yet
WAITING_SECONDS = 3600  # since such an upload was last checked
RESULTS_KEPT = 20  # the latest loads, and also the latest that had rejects

# After "failed", some rows may be written. Both it and "checked" wait for the user.
State = Literal["checking", "checked", "loading", "loaded", "failed"]


@dataclass(kw_only=True)
class Outcome:
    """What came of one dry run or load."""

    result: LoadResult | None = None
    problem: str | None = None  # why there is no result
    notice: str | None = None
    questions: list[Question] = field(default_factory=list)
    lacks_columns: bool = False
    contract: Contract | None = None  # as it stood then, which is the one that the load will use


@dataclass(kw_only=True)
class Upload:
    id: str
    name: str
    folder: Path
    path: Path = Path()  # of the file, which is removed once it is loaded
    state: State = "checking"
    check: int = 1  # counts the dry runs, so that a request to load can name the one that its user saw
    answers: Answers = field(default_factory=Answers)
    outcome: Outcome = field(default_factory=Outcome)
    progress: Progress = field(default_factory=Progress)
    settled_at: float = field(default_factory=time.monotonic)

    @property
    def is_busy(self) -> bool:
        return self.state in ("checking", "loading")

    @property
    def rejects(self) -> Path:
        return self.folder / "rejects.csv"

    @property
    def attention(self) -> Path:
        return self.folder / "attention.csv"


class Store:
    """Each upload has a folder that only the server's user can read, and an id that cannot be guessed."""

    def __init__(self, folder: Path) -> None:
        self.lock = threading.RLock()  # held to read or change an upload's state
        self._folder = folder
        self._uploads: dict[str, Upload] = {}

    @contextmanager
    def adding(self, name: str) -> Iterator[Upload]:
        """A new upload, which is forgotten again if the block fails."""
        id = secrets.token_hex(16)
        upload = Upload(id=id, name=name, folder=self._folder / id)
        upload.folder.mkdir(mode=0o700)
        with self.lock:
            self._uploads[id] = upload
        try:
            yield upload
        except BaseException:
            self.remove(upload)
            raise

    def check_room(self) -> None:
        with self.lock:
            if sum(upload.is_busy for upload in self._uploads.values()) >= WAITING_KEPT:
                raise HTTPException(429, "the server is busy with other files; try again in a few minutes")

    def get(self, id: str) -> Upload:
        if (upload := self._uploads.get(id)) is None:
            raise HTTPException(404, "the server no longer has this upload; choose the file again")
        return upload

    def of_run(self, run: str) -> Upload | None:
        with self.lock:
            results = ((upload, upload.outcome.result) for upload in self._newest_first("loaded"))
            return next((upload for upload, result in results if result and result.run == run), None)

    def settle(self, upload: Upload, state: State, outcome: Outcome) -> None:
        """Record that the work on an upload has ended."""
        with self.lock:
            upload.state, upload.outcome, upload.settled_at = state, outcome, time.monotonic()
            if state == "loaded":
                upload.path.unlink(missing_ok=True)
            self.tidy()

    def remove(self, upload: Upload) -> None:
        with self.lock:
            self._uploads.pop(upload.id, None)
        shutil.rmtree(upload.folder, ignore_errors=True)

    def tidy(self) -> None:
        """Forget the uploads that have waited too long, and the oldest beyond the limits."""
        with self.lock:
            waiting, loaded = self._newest_first("checked", "failed"), self._newest_first("loaded")
            fresh = [upload for upload in waiting if time.monotonic() - upload.settled_at < WAITING_SECONDS]
            with_rejects = [upload for upload in loaded if upload.outcome.result and upload.outcome.result.rejected]
            kept = {each.id for each in (*fresh[:WAITING_KEPT], *loaded[:RESULTS_KEPT], *with_rejects[:RESULTS_KEPT])}
            for upload in (*waiting, *loaded):
                if upload.id not in kept:
                    self.remove(upload)

    def _newest_first(self, *states: State) -> list[Upload]:
        found = (upload for upload in self._uploads.values() if upload.state in states)
        return sorted(found, key=lambda upload: upload.settled_at, reverse=True)
