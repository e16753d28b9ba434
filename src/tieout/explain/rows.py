"""The causes among whole rows: rows that are missing, new, or there more or less often than before."""

from collections.abc import Iterator

from tieout.diff.differences import Diff
from tieout.diff.keys import first_keys
from tieout.diff.pairs import Pair, cells, key_hash, order_by, row_hash, valued
from tieout.engine.sql import commas
from tieout.equality.rule import Terms
from tieout.explain.cause_rows import SAMPLE_ROWS, Target, whole_rows
from tieout.model.causes import Cause
from tieout.model.facts import Facts
from tieout.model.types import Column, Side
from tieout.model.wording import abridged, counted, listed, shown_key

BEFORE, AFTER = Side
_MOST_NAMED = 3
_FIRST_ROWS = 10_000


def causes(diff: Diff, facts: Facts) -> Iterator[tuple[Cause, Target]]:
    """Each cause of missing, new or repeated rows, with the rows that it explains."""
    if not (facts.removed_rows or facts.added_rows):
        return
    copies = diff.copies if diff.plan.key else _copies_of_rows(diff)
    for side, more in ((BEFORE, "nb > na"), (AFTER, "na > nb")):
        recounted = f"(from {copies} where nb > 0 and na > 0 and {more})"
        unmatched = _identified(diff, diff.only[side], side)
        of_absent_keys, surplus = (
            (facts.missing, facts.lost_copies) if side is BEFORE else (facts.new, facts.extra_copies)
        )
        repeats = surplus.rows
        if of_absent_keys.rows and not diff.plan.key:
            repeats = diff.engine.value(f"select count(*) from {unmatched} where k in (select k from {recounted})")
        if count := of_absent_keys.rows + surplus.rows - repeats:
            rows = (
                f"(from {unmatched} where {'key_absent' if diff.plan.key else f'k not in (select k from {recounted})'})"
            )
            yield _missing_or_new(side, count, diff.candidates.rows[side]), whole_rows(diff, side, rows, count)
        if repeats:
            yield _repeated_keys(diff, facts, side, recounted, repeats)


def _identified(diff: Diff, relation: str, side: Side) -> str:
    """SQL for a relation's rows with `k`: the hash of the key, or of the whole row where there is no key."""
    if diff.plan.key:
        return relation
    pairs = diff.plan.pairs
    return (
        f"(select {key_hash(pairs, side)} as k, {diff.stored_cells(side, pairs)} from {valued(relation, pairs, side)})"
    )


def _copies_of_rows(diff: Diff) -> str:
    """For a table with no key, store the rows that both sides have, but unequally often.

    Returns the name of a temporary table of each row's hash `k`, and its counts before and after, `nb` and `na`.
    """
    both = " union all ".join(
        f"select k, {side is AFTER} as later from {_identified(diff, diff.uneven_rows[side], side)}" for side in Side
    )
    counts = "count(*) filter (not later) as nb, count(*) filter (later) as na"
    query = f"select k, {counts} from ({both}) group by k having nb > 0 and na > 0 and nb <> na"
    return diff.engine.store("copies", query)[0]


def _missing_or_new(side: Side, rows: int, of: int) -> Cause:
    """The cause for so many rows, `of` all on that side, that the other side lacks."""
    kind = "missing" if side is BEFORE else "new"
    subject = "every row is" if rows == of > 1 else counted(rows, "row is", "rows are")
    return Cause(kind, None, rows, f"{subject} {kind}")


def _repeated_keys(diff: Diff, facts: Facts, side: Side, recounted: str, surplus: int) -> tuple[Cause, Target]:
    """The cause for keys that have more rows on this side than on the other, and a `Target` of all their rows.

    `recounted` is a relation of those keys' hashes `k` and counts `nb` and `na`. `surplus` is the number of extra rows.
    """
    rows = f"(from {_identified(diff, diff.uneven_rows[side], side)} where k in (select k from {recounted}))"
    keys, before, after, *ends = diff.engine.row(
        f"select count(*), sum(nb), sum(na), min(nb), max(nb), min(na), max(na) from {recounted}"
    )
    had, has = _span(*ends[:2]), _span(*ends[2:])
    noun = "key" if diff.plan.key else "row"
    count, are_all = before if side is BEFORE else after, (before, after) == (facts.rows_before, facts.rows_after)
    subject = f"every {noun}" if are_all and keys > 1 else counted(keys, noun)
    verb = "has" if keys == 1 or subject.startswith("every") else "have"
    summary = f"{subject} now {verb} {has} {'copy' if has == '1' else 'copies'} instead of {had}"
    summary += f"; {_describe_copies(diff, facts, side, rows, keys, count)}"
    named = _example_keys(diff, side, rows, keys, max(ends))
    cause = Cause("fan_out" if side is AFTER else "lost_copies", None, surplus, summary, named)
    return cause, whole_rows(diff, side, rows, count)


def _span(least: int, most: int) -> str:
    """A number or a range in words: "2", or "2 to 5"."""
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _describe_copies(diff: Diff, facts: Facts, side: Side, rows: str, keys: int, count: int) -> str:
    """Words that say whether the copies of each key are identical, and if not, in which columns they conflict."""
    others = [pair for pair in diff.plan.pairs if not pair.is_key] if diff.plan.key else []
    conflicts, names = 0, list[str]()
    if count > _FIRST_ROWS and keys <= SAMPLE_ROWS:  # the first rows may well show all that there is to show
        conflicts, names = _conflicts(diff, side, f"(from {rows} limit {_FIRST_ROWS})", others)
    if (conflicts, len(names)) != (keys, len(others)):
        conflicts, names = _conflicts(diff, side, rows, others)
    were = "are" if side is AFTER else "were"
    uncompared = facts.added_columns if side is AFTER else facts.removed_columns
    unseen = bool(facts.left_out or uncompared)
    # The uncompared columns of a server's rows would all have to be fetched.
    if uncompared and not conflicts and not diff.plan.inputs[side].rows_stay_remote:
        conflicts, names = _conflicts_in_uncompared(diff, side, rows, uncompared)
        if conflicts:
            which = f"the {'added' if side is AFTER else 'removed'} column{'s' * (len(names) > 1)}"
            whose = "the copies" if conflicts == keys else f"the copies of {conflicts:,}"
            return f"{whose} {'differ' if side is AFTER else 'differed'} in {which} {abridged(names, _MOST_NAMED)}"
        unseen = bool(facts.left_out)
    identical = "identical in the compared columns" if unseen else "identical"
    if not conflicts:
        return f"the copies {were} {identical}"
    some = "" if conflicts == keys else f"{identical} for {counted(keys - conflicts, 'key')}, and for {conflicts:,} "
    return f"the copies {were} {some}conflicting in {abridged(names, _MOST_NAMED)}"


def _conflicts_in_uncompared(diff: Diff, side: Side, rows: str, columns: list[Column]) -> tuple[int, list[str]]:
    """Among columns that only this side has: how many keys' copies conflict, and in which columns.

    This reads the side again, as the differing rows lack those columns.
    """
    key = diff.plan.key or diff.plan.pairs
    first = max(pair.index for pair in diff.plan.pairs) + 1
    pairs = [Pair(index, dict.fromkeys(Side, column), Terms()) for index, column in enumerate(columns, first)]
    copies, _ = diff.engine.store(
        "uncompared",
        f"select {key_hash(key, side)} as k, {commas(pair.raw(side) for pair in pairs)}"
        f" from {valued(diff.plan.inputs[side].rows([*key, *pairs]), key, side)}"
        f" where k in (select k from {rows})",
    )
    return _conflicts(diff, side, copies, pairs, folded=False)


def _conflicts(diff: Diff, side: Side, rows: str, pairs: list[Pair], *, folded: bool = True) -> tuple[int, list[str]]:
    """How many keys in `rows` have copies that differ in `pairs`, and the columns in which the first such keys do.

    Cells are compared by `key_hash`, or without `folded` by `row_hash`.
    """
    if not pairs:
        return 0, []
    hash_of = key_hash if folded else row_hash
    whole, rows = hash_of(pairs, side), valued(rows, pairs, side)
    conflicting, count = diff.engine.store(
        "conflicting", f"select k from {rows} group by k having min({whole}) <> max({whole})"
    )
    if not count:
        return 0, []
    hashes = [hash_of([pair], side) for pair in pairs]
    differs = diff.engine.row(
        f"select bool_or(columns(*)) from (select {commas(f'min({each}) <> max({each})' for each in hashes)}"
        f" from {rows} where k in (from {conflicting} order by k limit {SAMPLE_ROWS}) group by k)"
    )
    return count, [pair.name for pair, found in zip(pairs, differs, strict=True) if found]


def _example_keys(diff: Diff, side: Side, rows: str, keys: int, most_copies: int) -> str | None:
    """The first few keys of these rows as a line, such as "key 1700". None if there is no key to show."""
    key, most = diff.plan.key, min(_MOST_NAMED, diff.options.max_examples)
    if not (key and most):
        return None
    first = first_keys(rows, key, side, most, most_copies)
    found = diff.engine.rows(f"select {cells(key, side)} from {first} order by {order_by(key, side)}")
    return ("key " if keys == 1 else "keys ") + listed([shown_key(row[0]) for row in found], keys)
