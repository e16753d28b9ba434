"""The routes behind the page: upload a file, check it under some answers, then load what was checked.

Each answers at once and works in the background, so the page can show progress and outlive a reload.
"""

from typing import Any

from fastapi import APIRouter, BackgroundTasks, Depends, HTTPException, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict

from tieout.web import parameters, uploads
from tieout.web.jobs import Jobs
from tieout.web.messages import Wording
from tieout.web.parameters import Answers
from tieout.web.questions import Question
from tieout.web.site import Site
from tieout.web.uploads import State, Store, Upload


class UploadView(BaseModel):
    """An upload as the page shows it. Ask again while its state is "checking" or "loading"."""

    id: str
    file: str
    state: State
    check: int
    answers: Answers
    stage: str = ""
    fraction: float | None = None  # of that stage
    report: dict[str, Any] | None = None
    problem: str | None = None
    notice: str | None = None
    questions: list[Question] = []
    lacks_columns: bool = False
    can_load: bool = False
    rejects_url: str | None = None
    attention_url: str | None = None


class Approval(BaseModel):
    """The body of a request to load an upload."""

    model_config = ConfigDict(extra="forbid")

    check: int  # the number of the dry run that the user saw


def view(upload: Upload, site: Site) -> UploadView:
    """An upload as the page shows it. Call this under the store's lock."""
    shown = UploadView(id=upload.id, file=upload.name, state=upload.state, check=upload.check, answers=upload.answers)
    wording, outcome = Wording(site, upload.name), upload.outcome
    if upload.is_busy:
        shown.stage, shown.fraction = wording.message(upload.progress.stage or "Working"), upload.progress.fraction()
        return shown
    shown.problem = outcome.problem and wording.message(outcome.problem)
    shown.notice, shown.questions, shown.lacks_columns = outcome.notice, outcome.questions, outcome.lacks_columns
    if result := outcome.result:
        shown.report, shown.can_load = wording.report(result.to_dict()), _can_load(upload)
        if result.rejected:
            shown.rejects_url = f"/api/uploads/{upload.id}/rejects"
        shown.attention_url = attention_url(upload)
    return shown


def attention_url(upload: Upload) -> str | None:
    """Where to get all rows that need attention, if there are any."""
    result = upload.outcome.result
    has_any = result and (result.rejected or result.conflicts or result.missing or result.altered)
    return f"/api/uploads/{upload.id}/attention" if has_any else None


def _can_load(upload: Upload) -> bool:
    """Whether an upload has a finished dry run with rows to load."""
    result = upload.outcome.result
    return upload.state == "checked" and result is not None and result.loaded > 0


def router(site: Site, store: Store, jobs: Jobs) -> APIRouter:
    """The routes under /api/uploads."""
    api = APIRouter(prefix="/api/uploads")
    no_parameters = [Depends(parameters.only_a_file)]

    @api.post("", status_code=202, dependencies=no_parameters)
    def upload_file(file: UploadFile, background: BackgroundTasks) -> UploadView:
        """Keep a file and start its dry run. Nothing is written to the table."""
        store.check_room()
        with store.adding(uploads.label_of(file.filename)) as upload:
            upload.path = uploads.save(file.file, file.filename, upload.folder, site.max_upload_mb)
        background.add_task(jobs.check, upload)
        return state(upload.id)

    @api.get("/{id}")
    def state(id: str) -> UploadView:
        """The state of an upload, with its progress or its report."""
        with store.lock:
            return view(store.get(id), site)

    @api.post("/{id}/check", status_code=202, dependencies=no_parameters)
    def check(id: str, answers: Answers, background: BackgroundTasks) -> UploadView:
        """Start another dry run, under these answers."""
        with store.lock:
            upload = _require_idle(store.get(id))
            store.check_room()
            upload.state, upload.check, upload.answers = "checking", upload.check + 1, answers
            background.add_task(jobs.check, upload)
            return view(upload, site)

    @api.post("/{id}/load", status_code=202, dependencies=no_parameters)
    def load(id: str, approval: Approval, background: BackgroundTasks) -> UploadView:
        """Start to write what a dry run showed. Asking twice loads once."""
        with store.lock:
            upload = store.get(id)
            if _starts_load(upload, approval):
                upload.state = "loading"
                background.add_task(jobs.load, upload)
            return view(upload, site)

    @api.delete("/{id}", status_code=204)
    def discard(id: str) -> None:
        """Forget an upload that is not loaded."""
        with store.lock:
            store.remove(_require_idle(store.get(id)))

    @api.get("/{id}/rejects", response_class=FileResponse)
    def rejects(id: str) -> FileResponse:
        """The rejected rows, to fix and upload again."""
        return FileResponse(_require_report(store.get(id)).rejects, media_type="text/csv", filename="rejects.csv")

    @api.get("/{id}/attention", response_class=FileResponse)
    def attention(id: str) -> FileResponse:
        """All rows that need attention: the rejects, the conflicts and those that the table would not hold."""
        return FileResponse(_require_report(store.get(id)).attention, media_type="text/csv", filename="attention.csv")

    return api


def _starts_load(upload: Upload, approval: Approval) -> bool:
    """Whether an approval should start a load, which a repeated one does not. Answers 409 for another dry run's."""
    if approval.check != upload.check:
        raise HTTPException(409, "Nothing was written: this file has been checked again since your preview")
    if upload.state in ("checking", "checked") and not _can_load(upload):
        raise HTTPException(409, "This file has no preview with rows to load")
    return upload.state == "checked"


def _require_idle(upload: Upload) -> Upload:
    """Return the upload if it waits for its user, and otherwise answer 409."""
    if upload.state not in ("checked", "failed"):
        raise HTTPException(409, f"This file is already {'loaded' if upload.state == 'loaded' else 'being worked on'}")
    return upload


def _require_report(upload: Upload) -> Upload:
    """Return the upload if it has a finished report, and otherwise answer 404."""
    if upload.is_busy or upload.outcome.result is None:
        raise HTTPException(404, "this upload has no report")
    return upload
