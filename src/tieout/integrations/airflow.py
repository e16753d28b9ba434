"""An Airflow 3 operator that runs a comparison as a task."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tieout.jobs.results import RunResult, TableResult
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import FAIL_ON
from tieout.reports import masking

try:
    from airflow.sdk import BaseOperator
    from airflow.sdk.exceptions import AirflowFailException
except ImportError as error:
    raise ImportError("the operator needs Airflow 3; install it with: pip install 'tieout[airflow]'") from error


class TieoutOperator(BaseOperator):  # type: ignore[misc]
    """Checks the tables of a `config`, or compares `before` with `after` under the `options` of `tieout.verify`.

    The XComs `verdict`, `report` (JSON) and `markdown` are pushed even when the task fails. A verdict of `fail_on` or
    worse fails it for good; a table that could not be checked fails it with its usual retries.
    """

    template_fields: Sequence[str] = ("config", "tables", "history", "before", "after", "options")

    def __init__(
        self,
        *,
        config: str | None = None,
        tables: Sequence[str] | None = None,
        history: str | None = None,
        before: Any = None,
        after: Any = None,
        options: Mapping[str, Any] | None = None,
        fail_on: str = "review",
        mask: bool = False,
        **operator: Any,
    ) -> None:
        super().__init__(**operator)
        if fail_on not in FAIL_ON:
            raise unknown("fail_on", str(fail_on), FAIL_ON)
        other_form = (tables, history) if config is None else (before, after, options)
        if (config is None and after is None) or any(each is not None for each in other_form):
            raise TieoutError("give either config, with tables and history, or before and after, with options")
        self.config, self.tables, self.history = config, tables, history
        self.before, self.after, self.options = before, after, options
        self.fail_on, self.mask = fail_on, mask

    def execute(self, context: Any) -> str:
        """Run the checks, log the report, push the XComs, and give the verdict. Raises to fail the task."""
        run = masking.masked(self._run()) if self.mask else self._run()
        self.log.info("%s", run.render())
        xcoms = {
            "verdict": run.verdict,
            "report": json.loads(run.render("json")),
            "markdown": run.render("markdown"),
        }
        for key, value in xcoms.items():
            context["ti"].xcom_push(key=key, value=value)
        if errors := [table.error for table in run.tables if table.error]:
            raise TieoutError(errors[0])
        if run.fails_on(self.fail_on):
            raise AirflowFailException(f"Verdict: {run.verdict.upper()}")
        return run.verdict

    def on_kill(self) -> None:
        """Interrupt the running queries, so that their scratch files are removed.

        On SIGTERM, Airflow only calls this method. Its SIGKILL, a little later, would leave those files behind.
        """
        from tieout import engine

        for each in engine.running.copy():
            each.interrupt()

    def _run(self) -> RunResult:
        """Check the config's tables, or compare the two sources. A comparison that cannot run gives a failed table."""
        from tieout.jobs.python import run_config, verify  # Airflow parses DAG files often, and the engine loads slowly

        if self.config is not None:
            return run_config(self.config, self.tables, history=self.history)
        try:
            return RunResult([verify(self.before, self.after, **self.options or {})])
        except TieoutError as error:
            return RunResult([TableResult.failed(self.task_id, None, self.task_id, error)])
