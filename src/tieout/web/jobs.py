"""Running an upload's dry run and its load, one at a time."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tieout.engine import Progress
from tieout.jobs import loads
from tieout.loading import contract as contracts
from tieout.loading.contract import Contract
from tieout.loading.incoming import MissingColumns, WeakEvidence
from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError
from tieout.model.loads import LoadResult, PlanChanged
from tieout.model.wording import abridged, counted
from tieout.web import questions
from tieout.web.site import Site
from tieout.web.uploads import Outcome, Store, Upload

STOPPING = "the server is stopping; upload the file again to finish its load"
_TABLE_CHANGED = (
    "The table changed after your preview, so nothing was written. Look at this new preview before you load it."
)
_log = logging.getLogger(__name__)


class Jobs:
    """Runs the dry runs and loads of one server's uploads, and records each outcome in the store."""

    def __init__(self, site: Site, store: Store) -> None:
        self._site, self._store = site, store
        self._one_at_a_time = threading.Lock()  # loads into one table take turns anyway, and so only one holds memory

    def run(
        self, upload: Upload, contract: Contract, *, dry_run: bool, plan: str | None = None, max_rows: int = 100
    ) -> LoadResult:
        """Load an upload with its user's answers, or make a dry run of that, once no other upload is running.

        Writes the upload's rejects and attention files. Raises TieoutError if it could not run.
        """
        upload.progress = progress = Progress()
        progress.stage = "Waiting for another file"
        with self._one_at_a_time:
            progress.stage = "Starting"
            return loads.load(
                upload.path,
                self._site.target,
                contract=contract.model_dump(exclude_unset=True),
                dry_run=dry_run,
                plan=plan,
                rejects=upload.rejects,
                attention=upload.attention,
                max_rows=max_rows,
                include_loaded=True,
                name=upload.name,
                progress=progress,
                **upload.answers.keywords(contract),
            )

    def check(self, upload: Upload, notice: str | None = None) -> None:
        """Make the page's preview of an upload, a dry run with its questions, and store it in the state "checked".

        An error becomes the outcome's problem. There is no dry run while a workbook's sheet is still to be chosen.
        """
        outcome = Outcome(notice=notice)
        with _recording_errors(outcome):
            outcome.questions = questions.about_sheets(questions.sheets_of(upload.path), upload.answers)
            if not any(question.open for question in outcome.questions):
                self._dry_run(upload, outcome)
        self._store.finish(upload, "checked", outcome)

    def _dry_run(self, upload: Upload, outcome: Outcome) -> None:
        """Make a dry run of an upload, and put its result or problem, and the questions to ask, in `outcome`."""
        guesses: list[Assumption] = []
        outcome.contract = contracts.read(self._site.contract)
        try:
            outcome.result = self.run(upload, outcome.contract, dry_run=True)
            guesses = outcome.result.assumptions
        except MissingColumns as error:
            lacking = f"{counted(len(error.missing), 'column')}: {', '.join(error.missing)}"
            outcome.problem = f"{upload.name} lacks {lacking}. The columns that it has are: {abridged(error.found, 30)}"
            outcome.lacks_columns = True
        except WeakEvidence as error:
            guesses, outcome.problem = error.assumptions, str(error)
        except TieoutError as error:
            outcome.problem = str(error)
        reading = list(questions.about_reading(upload.path, guesses, upload.answers))
        if any(question.open for question in reading):
            outcome.problem = None  # the questions say it better
        rows = outcome.result.rows if outcome.result else []
        outcome.questions += [*reading, *questions.about_columns(guesses, rows, upload.answers)]
        if outcome.result is None:  # as when a control total is missed for want of one of these answers
            answered = {(question.subject, question.column) for question in outcome.questions}
            earlier = (question for question in upload.outcome.questions if question.column and question.open)
            outcome.questions += [each for each in earlier if (each.subject, each.column) not in answered]

    def load(self, upload: Upload) -> None:
        """Write what the upload's preview showed, and store the outcome in the state "loaded" or "failed".

        If the table has changed since the preview, a new preview is made instead.
        """
        preview = upload.outcome
        assert preview.result is not None
        assert preview.contract is not None
        outcome = Outcome(questions=preview.questions)
        with _recording_errors(outcome):
            try:
                outcome.result = self.run(upload, preview.contract, dry_run=False, plan=preview.result.plan)
            except PlanChanged:
                with self._store.lock:
                    upload.state, upload.check = "checking", upload.check + 1
                self.check(upload, _TABLE_CHANGED)
                return
        self._store.finish(upload, "loaded" if outcome.result else "failed", outcome)


@contextmanager
def _recording_errors(outcome: Outcome) -> Iterator[None]:
    """Record any error of the block as the outcome's problem. It is for background work, which no request waits for."""
    try:
        yield
    except TieoutError as error:
        outcome.problem = str(error)
    except OSError as error:
        outcome.problem = f"the server cannot work on the upload: {error.strerror}"
    except KeyboardInterrupt:
        outcome.problem = STOPPING
    except Exception:
        _log.exception("an upload failed")
        outcome.problem = "tieout itself has a fault, which the server's log shows"
