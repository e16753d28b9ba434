"""Assertions for tests."""

from dataclasses import replace
from typing import Any

from tieout import checks
from tieout.jobs.python import verify
from tieout.jobs.results import TableResult
from tieout.model.results import Finding


def assert_same(before: Any, after: Any, *, mask: bool = False, **options: Any) -> TableResult:
    """Fail with the text report unless the verdict is PASS. The options are those of `tieout.verify`.

    A column that only `after` has fails too, unless `ignore` or `cols` leaves it out.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    result = verify(before, after, **options)
    result.findings = checks.worst_first(map(_fail_added_column, result.findings))
    result.checks = [
        checks.status(each.check, result.findings) if each.check == "schema" and each.status == "passed" else each
        for each in result.checks
    ]
    if result.verdict != "pass":
        raise AssertionError("the tables are not the same\n\n" + result.render(mask=mask).rstrip("\n"))
    return result


def _fail_added_column(finding: Finding) -> Finding:
    # Only the finding of a column without a partner gives one type, and that of a removed column fails already.
    if finding.check == "schema" and "type" in finding.metrics and not finding.fails:
        return replace(finding, severity="review", message=f"{finding.message}; if that is meant, name it in ignore")
    return finding
