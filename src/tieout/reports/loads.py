"""A load's report, and the list of runs, for a terminal."""

from collections.abc import Iterator, Sequence

from tieout.model.loads import LoadedRow, LoadResult, LoadRun
from tieout.model.wording import aligned, clipped, counted, printable, shown_key
from tieout.reports import Style
from tieout.reports.text import INDENT, item, label

_LONGEST_LINE = 200


def text(result: LoadResult, style: Style) -> str:
    title = f"{result.file} into {result.target}" + " (dry run: nothing was written)" * result.dry_run
    lines = [label(result.verdict, style, len(INDENT)) + printable(title)]
    lines += [INDENT + printable(line) for line in (*_account(result), *result.notes)]
    for word, count, heading, rows in _groups(result):
        if count:
            said = [line for row in rows for line in _row(row)]
            said += [f"and {count - len(rows):,} more"] * (0 < len(rows) < count)
            lines += item(word, heading, said, style)
    return "\n".join([*lines, "", f"Verdict: {label(result.verdict, style, 0)}  {result.meaning}", ""])


def _account(result: LoadResult) -> Iterator[str]:
    loaded = "to load" if result.dry_run else "loaded"
    parts = f"{result.loaded:,} {loaded} + {result.rejected:,} rejected + {result.duplicate:,} duplicate"
    yield f"{counted(result.rows_in, 'row')} in {'=' if result.balanced else '≠'} {parts}"
    written = f"{result.inserted:,} inserted, {result.updated:,} updated, {result.unchanged:,} unchanged"
    yield f"{'would be: ' * result.dry_run}{written}; the table holds {counted(result.table_rows, 'row')}"


def _groups(result: LoadResult) -> Iterator[tuple[str, int, str, list[LoadedRow]]]:
    def rows(outcome: str, *, conflict: bool = False) -> list[LoadedRow]:
        return [row for row in result.rows if (row.outcome, row.conflict) == (outcome, conflict)]

    repeats, conflicts = result.duplicate - result.conflicts, result.conflicts
    yield "info", repeats, counted(repeats, "duplicate"), rows("duplicate")
    yield "review", conflicts, f"{counted(conflicts, 'duplicate')} with other values", rows("duplicate", conflict=True)
    yield "review", result.rejected, f"{counted(result.rejected, 'row')} rejected", rows("rejected")
    yield "block", result.missing, f"{counted(result.missing, 'row')} written, but not in the table", rows("missing")
    yield "block", result.altered, f"{counted(result.altered, 'row')} not held as written", rows("altered")


def _row(row: LoadedRow) -> Iterator[str]:
    yield f"line {row.line}: {clipped(row.text, _LONGEST_LINE) if row.outcome == 'rejected' else shown_key(row.key)}"
    yield from (f"  {reason}" for reason in row.reasons)


def runs(found: Sequence[LoadRun]) -> str:
    if not found:
        return "No runs yet.\n"
    words = ["started (UTC)", "run", "table", "file", "verdict"]
    table = [[*words, "rows in", "loaded", "rejected", "duplicate", "inserted", "updated"]]
    for run in found:
        counts = (run.rows_in, run.loaded, run.rejected, run.duplicate, run.inserted, run.updated)
        verdict = run.verdict.upper() if run.verdict else "unfinished"
        said = [run.started_at[:19].replace("T", " "), run.run, run.table_name, run.file, verdict]
        table.append([*said, *("" if count is None else f"{count:,}" for count in counts)])
    return "\n".join([*aligned(table, right=range(len(words), len(table[0]))), ""])
