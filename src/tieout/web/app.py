"""The routes. The server alone chooses the target and the contract."""

import os
import re
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, UploadFile
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

import tieout
from tieout.api import loads
from tieout.model import limits
from tieout.model.errors import TieoutError
from tieout.model.files import scratch_folder
from tieout.model.loads import LoadResult, LoadRun
from tieout.model.results import Verdict
from tieout.model.wording import clipped
from tieout.web import uploads
from tieout.web.guard import Guard

_REJECTS_KEPT = 20
_LONGEST_NAME = 200
_DEMO_LABEL = "the demo database"


@dataclass(frozen=True, kw_only=True)
class Site:
    target: str
    contract: Path
    folder: Path  # for uploads and rejects
    demo: bool = False
    token: str | None = None
    max_upload_mb: int = limits.UPLOAD_MB


class Table(BaseModel):
    target: str
    rows: int
    demo: bool
    max_upload_mb: int


@dataclass(kw_only=True)
class Load(LoadResult):
    """What `tieout load --format json` prints, and where its rejects are."""

    tieout: str
    verdict: Verdict = "pass"
    balanced: bool = True
    meaning: str = ""
    rejects_url: str | None = None


def create_app(site: Site) -> FastAPI:
    """Raises TieoutError unless the contract is valid and fits the target."""
    loads.check(site.target, site.contract)
    app = FastAPI(
        title="tieout",
        version=tieout.__version__,
        docs_url=None,  # these two pages come from a CDN
        redoc_url=None,
        max_body_size=site.max_upload_mb << 20,
    )
    app.add_middleware(Guard, token=site.token)
    app.include_router(_api(site), dependencies=[Depends(HTTPBearer())] if site.token else [])
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))

    @app.exception_handler(TieoutError)
    def could_not_run(request: Request, error: TieoutError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(400)
    async def unreadable(request: Request, error: HTTPException) -> JSONResponse:
        """The framework keeps a large upload in a file, and takes a full disk for the client's mistake."""
        if isinstance(error.__cause__, OSError):
            error = _no_room(error.__cause__)
        return JSONResponse({"detail": error.detail}, error.status_code)

    return app


def _no_room(error: OSError) -> HTTPException:
    return HTTPException(507, f"the server cannot store the upload: {error.strerror}")


@contextmanager
def _answering(scratch: Path, label: str) -> Iterator[None]:
    """An upload is called by its own name, and not by the place where it is kept."""
    try:
        yield
    except TieoutError as error:
        kept = re.compile(re.escape(f"{scratch}{os.sep}") + r"(upload(?:\.\w+)+)?")
        raise TieoutError(kept.sub(lambda found: label if found[1] else "", str(error))) from None
    except OSError as error:
        raise _no_room(error) from error
    except KeyboardInterrupt:
        raise HTTPException(503, "the server is stopping; upload the file again to finish its load") from None


def _api(site: Site) -> APIRouter:
    api = APIRouter(prefix="/api")
    turn = threading.Lock()  # loads into one table take turns anyway, and so only one holds memory
    rejects: OrderedDict[str, Path] = OrderedDict()

    @api.get("/table")
    def table() -> Table:
        """The target, and the database's own count of its rows."""
        label, rows = loads.check(site.target, site.contract)
        return Table(
            target=_DEMO_LABEL if site.demo else label, rows=rows, demo=site.demo, max_upload_mb=site.max_upload_mb
        )

    @api.post("/loads", response_model=Load, responses={413: {"description": f"Over {site.max_upload_mb} MB"}})
    def load(
        file: UploadFile, dry_run: bool = False, max_rows: Annotated[int, Query(ge=0, le=10_000)] = 100
    ) -> JSONResponse:
        """Load a file. The status is 200 for every verdict, and 422 where the load could not run."""
        name = file.filename or "upload"
        label = clipped(name, _LONGEST_NAME)
        with turn, scratch_folder(within=site.folder) as scratch, _answering(scratch, label):
            path, rejected = uploads.save(file.file, name, scratch, site.max_upload_mb), scratch / "rejects.csv"
            result = loads.load(
                path,
                site.target,
                contract=site.contract,
                dry_run=dry_run,
                rejects=rejected,
                max_rows=max_rows,
                include_loaded=True,
                name=label,
            )
            if result.run and result.rejected:
                rejects[result.run] = rejected.replace(site.folder / f"{result.run}.csv")
            while len(rejects) > _REJECTS_KEPT:
                rejects.popitem(last=False)[1].unlink()
        url = f"/api/runs/{result.run}/rejects" if result.run in rejects else None
        return JSONResponse(
            result.to_dict() | {"rejects_url": url, "target": _DEMO_LABEL if site.demo else result.target}
        )

    @api.get("/runs")
    def runs(limit: Annotated[int, Query(ge=1, le=1000)] = 20) -> list[LoadRun]:
        """The latest loads into the target, from its ledger."""
        return loads.runs(site.target, limit=limit)

    @api.get("/runs/{run}/rejects", response_class=FileResponse)
    def rejected_rows(run: str) -> FileResponse:
        """A run's rejected rows, to fix and load again."""
        if not (path := rejects.get(run)):
            raise HTTPException(404, f"the server keeps the rejects of its own last {_REJECTS_KEPT} loads only")
        return FileResponse(path, media_type="text/csv", filename="rejects.csv")

    if site.demo:

        @api.get("/sample", response_class=FileResponse)
        def sample() -> FileResponse:
            """An awful file of ten rows."""
            return FileResponse(loads.SAMPLE_FILE, media_type="text/csv", filename=loads.SAMPLE_FILE.name)

    return api
