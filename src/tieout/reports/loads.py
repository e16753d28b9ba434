"""A load's report, and the list of runs, for a terminal."""

from collections.abc import Iterator, Sequence

from tieout.model.loads import LoadedRow, LoadResult, LoadRun, OverwrittenRow
from tieout.model.wording import abridged, aligned, clipped, counted, printable, shown_key
from tieout.reports import Style
from tieout.reports.text import INDENT, item, label

_LONGEST_LINE = 200
_LONGEST_VALUE = 60
_SHOWN_ASSUMPTIONS = ("encoding", "decimal_mark", "date_order")


def text(result: LoadResult, style: Style) -> str:
    title = f"{result.file} into {result.target}" + " (dry run: nothing was written)" * result.dry_run
    lines = [label(result.verdict, style, len(INDENT)) + printable(title)]
    lines += [INDENT + printable(line) for line in (*_account(result), *_reading(result), *result.notes)]
    if result.updated:
        said = [line for row in result.overwritten for line in _overwritten(row)]
        heading = f"{counted(result.updated, 'row')} {'would be ' * result.dry_run}overwritten"
        heading += f"; {counted(result.nulled, 'value')} {'would become' if result.dry_run else 'became'} NULL"
        lines += item("info", heading, said + _more(result.updated, len(result.overwritten)), style)
    for doubt in result.doubts:
        lines += item("review", doubt.message, (), style)
    for word, count, heading, rows in _groups(result):
        if count:
            said = [line for row in rows for line in _row(row)]
            lines += item(word, heading, said + _more(count, len(rows)), style)
    if result.stopped:
        absent = counted(result.not_written + result.missing + result.altered, "good row")
        said = [
            "That batch was rolled back, and no later one was written. Earlier batches stand.",
            f"Not loaded: {absent}. Look at the table's triggers and rules, then load the file again.",
        ]
        lines += item("block", f"stopped: {result.stopped}", said, style)
    return "\n".join([*lines, "", f"Verdict: {label(result.verdict, style, 0)}  {result.meaning}", ""])


def _more(count: int, shown: int) -> list[str]:
    return [f"and {count - shown:,} more"] * (0 < shown < count)


def _reading(result: LoadResult) -> Iterator[str]:
    """The encoding, decimal marks and date orders that tieout chose, with the columns of each."""
    choices: dict[str, list[str]] = {}
    for each in result.assumptions:
        if each.subject in _SHOWN_ASSUMPTIONS and not each.weak:
            choice = f"'{each.choice}'" if each.subject == "decimal_mark" else each.choice
            choices.setdefault(f"{each.subject.replace('_', ' ')} {choice}", []).extend(filter(None, [each.column]))
    if choices:
        said = (choice + f" ({abridged(columns)})" * bool(columns) for choice, columns in choices.items())
        yield f"read with {', '.join(said)}"


def _overwritten(row: OverwrittenRow) -> Iterator[str]:
    def shown(value: str | None) -> str:
        return "NULL" if value is None else f"'{clipped(value, _LONGEST_VALUE)}'"

    yield f"line {row.line}: {shown_key(row.key)}"
    yield from (f"  {change.column}: {shown(change.old)} -> {shown(change.new)}" for change in row.changes)


def _account(result: LoadResult) -> Iterator[str]:
    loaded = "to load" if result.dry_run else "loaded"
    parts = f"{result.loaded:,} {loaded} + {result.rejected:,} rejected + {result.duplicate:,} duplicate"
    yield f"{counted(result.rows_in, 'row')} in {'=' if result.balanced else '≠'} {parts}"
    written = f"{result.inserted:,} inserted, {result.updated:,} updated, {result.unchanged:,} unchanged"
    yield f"{'would be: ' * result.dry_run}{written}; the table holds {counted(result.table_rows, 'row')}"


def _groups(result: LoadResult) -> Iterator[tuple[str, int, str, list[LoadedRow]]]:
    def rows(outcome: str, *, conflict: bool | None = None) -> list[LoadedRow]:
        return [row for row in result.rows if row.outcome == outcome and conflict in (None, row.conflict)]

    repeats, conflicts = result.duplicate - result.conflicts, result.conflicts
    yield "info", repeats, counted(repeats, "duplicate"), rows("duplicate", conflict=False)
    yield "review", conflicts, f"{counted(conflicts, 'duplicate')} with other values", rows("duplicate", conflict=True)
    yield "review", result.rejected, f"{counted(result.rejected, 'row')} rejected", rows("rejected")
    yield "block", result.missing, f"{counted(result.missing, 'row')} written, but not in the table", rows("missing")
    yield "block", result.altered, f"{counted(result.altered, 'row')} not held as written", rows("altered")


def _row(row: LoadedRow) -> Iterator[str]:
    by_key = row.key and row.outcome != "rejected"
    yield f"line {row.line}: {shown_key(row.key) if by_key else clipped(row.text, _LONGEST_LINE)}"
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
