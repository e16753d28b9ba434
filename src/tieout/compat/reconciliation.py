"""api-warehouse's functions `reconcile` and `render_validation`: comparing two profiles, and showing that as a page."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tieout.compat.profiles import Record, opened, profile_records
from tieout.engine import Engine
from tieout.jobs.check_table import check
from tieout.jobs.job import Job
from tieout.jobs.results import RunResult, TableResult
from tieout.model.options import Options
from tieout.model.results import CheckStatus, Finding
from tieout.reports import outline

Check = dict[str, str]
Side = Mapping[str, Any] | Iterable[Mapping[str, Any]]
_STATS = {"numeric": ("sum", "min", "max"), "timestamp": ("min", "max"), "text": ("distinct_count", "top"), "empty": ()}
_CAUSES = {
    "row_count": "an incomplete load or a paging gap",
    "null_count": "values lost or filled in on the way",
    "numeric": "a transformation or rounding",
    "timestamp": "time zones",
    "text": "text that was replaced or cut",
}
_ROWS = "rows.values"


def reconcile(source: Side, loaded: Side) -> dict[str, Any]:
    """Compare two profiles, or two lists of records. Returns {ok, checks: [{name, kind, status, detail}]}.

    The last check compares the records themselves. It is skipped for a profile that was stored and read back.
    """
    before, after = (side if isinstance(side, Mapping) else profile_records(side) for side in (source, loaded))
    checks = [_equality_check("row_count", "row_count", before["row_count"], after["row_count"])]
    for name in before["columns"] | after["columns"]:
        if name in before["columns"] or not name.startswith("_dlt_"):
            checks += _column_checks(name, before["columns"].get(name), after["columns"].get(name))
    checks.append(_rows_check(before, after))
    return {"ok": all(each["status"] != "fail" for each in checks), "checks": checks}


def _check(name: str, kind: str, status: str, detail: str) -> Check:
    return {"name": name, "kind": kind, "status": status, "detail": detail}


def _equality_check(name: str, kind: str, before: Any, after: Any) -> Check:
    """A check that passes if a figure is the same in both profiles, and otherwise names the likely cause."""
    detail = f"source {before}, loaded {after}"
    if before == after or (before != before and after != after):  # NaN
        return _check(name, kind, "pass", detail)
    return _check(name, kind, "fail", f"{detail}; the likely cause is {_CAUSES[kind]}")


def _column_checks(name: str, before: Mapping[str, Any] | None, after: Mapping[str, Any] | None) -> Iterator[Check]:
    """The checks of one column's figures. They are skipped if a side lacks it, or the two types differ."""
    if before is None or after is None:
        yield _check(f"{name}.column", "column", "skipped", f"only the {'source' if before else 'loaded'} side has it")
        return
    kinds = before["type"], after["type"]
    if kinds[0] != kinds[1] and "empty" not in kinds:
        yield _check(f"{name}.type", "column", "skipped", "{} in the source cannot be compared with {}".format(*kinds))
        return
    yield _equality_check(f"{name}.null_count", "null_count", before["null_count"], after["null_count"])
    for stat in _STATS[kinds[0]] if kinds[0] == kinds[1] else ():
        yield _equality_check(f"{name}.{stat}", kinds[0], before[stat], after[stat])


def _rows_check(before: Mapping[str, Any], after: Mapping[str, Any]) -> Check:
    """The check that compares the records behind two profiles, row by row, in the columns that both have.

    It also fails if the loaded side lacks a column that has values other than lists. Otherwise it is skipped if a
    profile has no records, or no column is shared.
    """
    sides: list[list[Record] | None] = [getattr(side, "records", None) for side in (before, after)]
    # dlt makes no column for a field that is always null, and puts lists into tables of their own.
    unloaded = [
        name for name, column in before["columns"].items() if name not in after["columns"] and column["type"] != "empty"
    ]
    lists = [
        name for name in unloaded if sides[0] and all(isinstance(each.get(name), list | None) for each in sides[0])
    ]
    if lost := [name for name in unloaded if name not in lists]:
        return _check(_ROWS, "rows", "fail", f"the loaded side lacks the values of: {', '.join(lost)}")
    if sides[0] is None or sides[1] is None:
        return _check(_ROWS, "rows", "skipped", "a profile came without its records, so only figures were compared")
    if not (shared := tuple(name for name in before["columns"] if name in after["columns"])):
        return _check(_ROWS, "rows", "skipped", "the sides have no column in common")
    with Engine() as engine:
        job = Job(opened(sides[0], "source", engine), opened(sides[1], "loaded", engine), None, Options(cols=shared))
        result = check(job, engine)
    if result.verdict == "pass":
        return _check(_ROWS, "rows", "pass", "the records are the same in the columns that both sides have")
    reasons = [
        ": ".join((each.message, *each.detail[:1])) for each in result.findings if each.check.startswith("changed")
    ]
    return _check(
        _ROWS,
        "rows",
        "fail",
        "; ".join([*reasons, *map(outline.cause_title, result.causes)]) or outline.headline(result),
    )


def render_validation(result: Mapping[str, Any] | TableResult | RunResult) -> str:
    """One HTML page that fetches nothing, for what `reconcile` or `verify` gave."""
    if not isinstance(result, Mapping):
        return result.render("html")
    table = TableResult(name="validation", before="source", after="loaded")
    for each in result["checks"]:
        name, detail = each["name"], each["detail"]
        if each["status"] == "fail":
            table.findings.append(Finding(name, "block", f"{name}: {detail}"))
            table.checks.append(CheckStatus(name, "failed"))
        else:
            table.checks.append(CheckStatus(name, "passed" if each["status"] == "pass" else "skipped", detail))
    return table.render("html")
