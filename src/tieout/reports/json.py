"""The report for programs. docs/report.schema.json describes it."""

import json

from tieout.model.results import RunReport
from tieout.reports import Style


def render(run: RunReport, style: Style) -> str:
    """A run's report as a JSON document."""
    return json.dumps(run.to_dict(), indent=2, allow_nan=False) + "\n"
