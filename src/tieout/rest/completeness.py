"""What can be said of a table's completeness from a part of the API's records, and from their pages."""

from dataclasses import replace

from tieout.checks.grading import grade, rounded, share
from tieout.diff import keyed_rows
from tieout.diff.differences import Diff
from tieout.judge import Judgement
from tieout.model.causes import Cause
from tieout.model.options import Options
from tieout.model.results import Finding
from tieout.model.types import Side
from tieout.model.wording import abridged, counted
from tieout.rest.read import Read
from tieout.rest.records import PAGE


def of_part(read: Read, rows: int, judgement: Judgement, options: Options, side: Side) -> Judgement:
    """Restate a judgement for an API that was read only in part, and hold the table's row count against its total.

    The table, on this `side`, has `rows` rows. Only those with the keys that were read have been compared.
    """
    facts = replace(judgement.facts, sample=read.sample or None, skipped=dict(judgement.facts.skipped))
    found, total = judgement.findings, read.total
    records, held = (facts.rows_before, facts.rows_after)[:: 1 if side is Side.AFTER else -1]
    message = f"For the {counted(records, 'record')} that the API gave, the table has {counted(held, 'row')}"
    found = [replace(each, message=message) if each.check == "row_count" else each for each in found]
    others = rows - held
    message = f"Of the table's {counted(rows, 'row')}, {others:,} lie outside what was read, and went uncompared"
    found += [Finding("coverage", "info", message, metrics={"count": others})] * bool(others)

    why = "the API may not have been read in full" if read.doubts else "only a sample of the API was read"
    facts.skipped["new_keys" if side is Side.AFTER else "missing_keys"] = why
    if read.doubts:
        facts.skipped["row_count"] = why
    elif total is None:
        facts.skipped["row_count"] = f"{why}, and it gives no total of the records to be loaded"
    elif facts.filtered or options.expect_row_change:
        facts.skipped["row_count"] = f"{why}, and its total knows nothing of a filter or an expected change of rows"
    elif rows != total:
        apart = share(rows - total, total)
        cause = (
            "an incomplete load or a paging gap" if rows < total else "rows loaded twice, or since deleted in the API"
        )
        message = f"The table has {counted(rows, 'row')}, and the API counts {total:,}; the likely cause is {cause}"
        metrics = {"before": total, "after": rows, "pct": rounded(apart)}
        # No other check sees these rows, so the smallest difference needs review.
        found.append(
            Finding("row_count", grade(apart, 0, options.thresholds.row_change_block_pct), message, None, metrics)
        )
    return replace(judgement, facts=facts, findings=found)


def lost_pages(diff: Diff, api: Side) -> list[Cause]:
    """The API's pages of which the table has no record."""
    if diff.candidates.none or not diff.plan.key:
        return []
    lone = f"(select k from {diff.only[api]} where lone)"
    pages = diff.engine.rows(
        f"select {PAGE}, count(*), bool_and(k in {lone}) from {keyed_rows.hashed(diff.plan, api)} group by 1 order by 1"
    )
    lost = {page: records for page, records, all_gone in pages if all_gone}
    # Pages of one record show nothing, and nor does an empty table.
    if not lost or len(lost) == len(pages) or max(records for _, records, _ in pages) == 1:
        return []
    which = "page" + "s" * (len(lost) > 1) + " " + abridged([f"{page:,}" for page in lost])
    stopped = min(lost) == pages[-len(lost)][0]
    cause = "the load stopped early, or these records came after it" if stopped else "a paging gap in the load"
    rows = sum(lost.values())
    return [Cause("lost_pages", None, rows, f"the table has no record of the API's {which}: {cause}")]
