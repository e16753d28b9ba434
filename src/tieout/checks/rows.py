"""Checks on whole rows: the row count, and keys that are missing, new or duplicated."""

from collections.abc import Iterator, Sequence

from tieout.checks import intent
from tieout.checks.grading import bracketed, grade, rounded, share
from tieout.model.facts import Copies, Facts, Group
from tieout.model.options import Options
from tieout.model.results import Finding, Severity
from tieout.model.wording import counted, listed, percent, shown_key


def row_count(facts: Facts, options: Options) -> Iterator[Finding]:
    """A finding if the number of rows changed. An emptied table always blocks."""
    before, after, limits = facts.rows_before, facts.rows_after, options.thresholds
    if before == after:
        return
    moved = share(after - before, before)
    message = (
        f"The table {'gained' if after > before else 'lost'} {counted(abs(after - before), 'row')} ({percent(moved)})"
    )
    severity = grade(moved, limits.row_change_review_pct, limits.row_change_block_pct)
    if not after:
        severity, message = "block", f"The table is empty; it had {counted(before, 'row')}"
    elif intent.covers_rows(facts, options):
        severity = "info"
    if not before:
        message = f"The table was empty, and has {counted(after, 'row')}"
    yield Finding("row_count", severity, message, metrics={"before": before, "after": after, "pct": rounded(moved)})


def missing_keys(facts: Facts, options: Options) -> Iterator[Finding]:
    """A finding if BEFORE has keys that AFTER lacks, graded by their share of BEFORE's keys."""
    if facts.key and (group := facts.missing).keys:
        lost, limits = share(group.keys, facts.keys_before), options.thresholds
        severity = grade(lost, limits.missing_keys_review_pct, limits.missing_keys_block_pct)
        message = f"{counted(group.keys, 'key is', 'keys are')} missing ({percent(lost)})"
        yield _key_finding("missing_keys", severity, message, group, facts, options, pct=rounded(lost))


def new_keys(facts: Facts, options: Options) -> Iterator[Finding]:
    """A finding if AFTER has keys that BEFORE lacks."""
    if facts.key and (group := facts.new).keys:
        yield _key_finding(
            "new_keys", "review", f"{counted(group.keys, 'key is', 'keys are')} new", group, facts, options
        )


def _key_finding(
    check: str, severity: Severity, message: str, group: Group, facts: Facts, options: Options, **more: float
) -> Finding:
    """The finding for a group of missing or new keys. `more` is added to its metrics.

    It is only info if the key was inferred or the change declared.
    """
    if not facts.keyed or intent.covers(group, options):
        severity = "info"
    metrics = {"count": group.keys, **more, "rows": group.rows, "examples": [list(key) for key in group.examples]}
    return Finding(check, severity, message, metrics=metrics, detail=named_keys(facts.key, group))


def named_keys(key: Sequence[str], group: Group) -> tuple[str, ...]:
    """The line that lists a group's example keys, such as `order_id: 1042, 1043`. Empty if it has none."""
    named = listed([shown_key(each) for each in group.examples], group.keys)
    return (f"{_key_name(key)}: {named}",) * bool(group.examples)


def duplicate_keys(facts: Facts, options: Options) -> Iterator[Finding]:
    """Findings for keys that stand on more rows than before, on fewer, or on several on both sides."""
    repeats = facts.repeats

    def finding(severity: Severity, message: str, count: int, examples: Sequence[Copies]) -> Finding:
        metrics = {
            "before": repeats.before,
            "after": repeats.after,
            "count": count,
            "examples": [[*each.key, each.before, each.after] for each in examples],
        }
        named = listed([f"{shown_key(each.key)} ({_copies(each)})" for each in examples], count)
        return Finding(
            "duplicate_keys", severity, message, None, metrics, (f"{_key_name(facts.key)}: {named}",) * bool(examples)
        )

    if repeats.gained:
        message = f"{counted(repeats.gained, 'key has', 'keys have')} more copies than before"
        yield finding("block", message, repeats.gained, repeats.gained_examples)
    if (lost := facts.lost_copies).keys:
        message = f"{counted(lost.keys, 'key has', 'keys have')} fewer copies than before"
        yield finding("info" if intent.covers(lost, options) else "review", message, lost.keys, repeats.lost_examples)
    if repeats.before and not (repeats.gained or lost.keys or repeats.after != repeats.before):
        message = f"{counted(repeats.before, 'key is', 'keys are')} repeated on both sides; all copies were compared"
        yield finding("info", message, repeats.before, repeats.examples)


def _copies(copies: Copies) -> str:
    """A key's number of rows in words, such as "2 copies, was 1"."""
    now = counted(copies.after, "copy", "copies")
    return now if copies.before == copies.after else f"{now}, was {copies.before:,}"


def _key_name(key: Sequence[str]) -> str:
    """A key's column, or its columns in brackets."""
    return key[0] if len(key) == 1 else f"({', '.join(key)})"


def changed_rows(facts: Facts, options: Options) -> Iterator[Finding]:
    """For a table with no given or declared key, a finding if the sides do not hold the same rows equally often.

    Such a table also gets a note that whole rows were compared.
    """
    if facts.keyed:
        return
    how = f"; differences are described by '{facts.key[0]}', which is unique" if facts.key else ""
    yield Finding("keys", "info", f"No key was given, so whole rows were compared{how}")
    only_before, only_after = facts.removed_rows, facts.added_rows
    # Unless a unique column tells them apart, a row that went and a row that came may be one row that changed.
    if not (count := facts.differing_rows if facts.key else max(only_before, only_after)):
        return
    limits, unexpected = options.thresholds, _unexpected_rows(facts, options)
    severity = grade(
        share(unexpected, facts.rows_before), limits.changed_values_review_pct, limits.changed_values_block_pct
    )
    counts = {"changed": facts.changed_rows} if facts.key else {}
    counts |= {"only_before": only_before, "only_after": only_after}
    examples = {} if facts.key else {"before": facts.missing.examples, "after": facts.new.examples}
    yield Finding(
        "changed_rows",
        severity,
        f"{counted(count, 'row differs', 'rows differ')}{bracketed(count, facts.rows_before)}: "
        + ", ".join(f"{rows:,} {name.replace('_', ' ')}" for name, rows in counts.items()),
        metrics={"count": count, "pct": rounded(share(count, facts.rows_before)), **counts}
        | {f"examples_{side}": [list(row) for row in found] for side, found in examples.items()},
        detail=tuple(f"only {side}: {shown_key(row)}" for side, found in examples.items() for row in found),
    )


def _unexpected_rows(facts: Facts, options: Options) -> int:
    """How many rows of a table with no key differ in ways that no declared change excuses."""
    gone, come = (0 if intent.covers(group, options) else group.rows for group in (facts.missing, facts.new))
    # With nothing to tell them by, a row that went and a row that came may be one row that changed.
    perhaps_changed = 0 if facts.key else min(facts.missing.rows, facts.new.rows)
    return facts.unexpectedly_changed_rows + max(gone, come, perhaps_changed)
