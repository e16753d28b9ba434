"""Reading the keys that differ a second time, to tell a replica's lag from loss."""

import time
from dataclasses import replace

from tieout.diff import key_lists
from tieout.diff.compare import compare
from tieout.diff.differences import Diff
from tieout.diff.match import match
from tieout.diff.pairs import cells
from tieout.engine import Engine
from tieout.engine.sql import any_of, commas, identifier, literal, parquet
from tieout.model.errors import TieoutError
from tieout.model.facts import Note
from tieout.model.options import Options
from tieout.model.types import Family, Side
from tieout.model.wording import counted
from tieout.sources import registry
from tieout.sources.table import Spec

BEFORE, AFTER = Side
MOST_KEYS_LISTED = 1000  # beyond that, the second reading is of the whole table
# An ALTER or TRUNCATE waits for the first reading's snapshot, and the second would wait behind it for ever.
LOCK_SECONDS = 10


def refuse_unrepeatable(specs: list[Spec]) -> None:
    for spec in specs:
        if registry.kind(spec.kind).READ_ONCE or (registry.reads_files(spec.kind) and spec.path.is_fifo()):
            raise TieoutError(f"'recheck' reads both sides twice, and cannot do that with {spec.label}")


def recheck(diff: Diff, before: Spec, after: Spec, seconds: float) -> None:
    """Take the keys that are equal after the wait out of the differences.

    The sources are as the user gave them: an input's own spec has lost any filter that its server applied.
    """
    if diff.suspects.none:
        return
    notes, engine = diff.plan.inputs[AFTER].table.notes, diff.engine
    if not diff.plan.keyed:
        notes.append(Note("Nothing was rechecked: without a key, a row cannot be found again"))
        return
    first, _ = engine.store("first", _differing(diff))
    if not (count := engine.value(f"select count(distinct k) from {first}")):
        return
    options = _second_options(diff, first)
    until = time.monotonic() + seconds
    engine.stage(f"Waiting to recheck {counted(count, 'key')}", lambda: 1 - (until - time.monotonic()) / (seconds or 1))
    time.sleep(seconds)
    engine.stage(f"Rechecking {counted(count, 'key')}")
    still = _still_differing(diff, before, after, options)
    lagging, late = engine.store("lagging", f"select k from {first} group by k having not bool_or(key in ({still}))")
    if late:
        _leave_out(diff, lagging)
    outcome = f"{late:,} had caught up and count as equal, {count - late:,} had not"
    notes.append(Note(f"Rechecked {counted(count, 'differing key')} after {seconds:g} s: {outcome}"))


def _differing(diff: Diff) -> str:
    """Each differing key: its k, and as `key` and `lead` how a side that has it spells it and its first column."""
    changed = f"select k from {diff.matched} where {any_of(pair.changed for pair in diff.live)}"
    unmatched = " union all ".join(f"select k from {diff.only[side]}" for side in Side)
    key = diff.plan.key
    return " union ".join(
        f"select k, to_json({cells(key, side)})::varchar as key, {key[0].printed(side)} as lead"
        f" from {diff.suspect_rows(side)} where k in ({changed} union all {unmatched})"
        for side in Side
    )


def _second_options(diff: Diff, first: str) -> Options:
    """Where the key's first column allows, a filter that lets a server go straight to the rows."""
    key = tuple(pair.name for pair in diff.plan.key)
    options = replace(diff.options, key=key, control_totals=False, checksums=False, rows_out=None, keep_rows=False)
    lead = diff.plan.key[0]
    family = lead.rule.type.family
    plain = all(column.type.family is family for column in lead.columns.values()) and not lead.rule.fold
    on_servers = all(input.table.on_server for input in diff.plan.inputs.values())
    if not (on_servers and plain and family in (Family.INTEGER, Family.TEXT)) or options.null or options.types:
        return options
    quote = literal if family is Family.TEXT else None
    among = key_lists.among(identifier(lead.name), f"select lead from {first}", quote, MOST_KEYS_LISTED, diff.engine)
    if not among:
        return options
    return replace(options, where=f"({options.where}\n) and {among}" if options.where else among)


def _still_differing(diff: Diff, before: Spec, after: Spec, options: Options) -> str:
    """A query for the keys that differ now. It takes new connections, as the open ones see the old snapshot."""
    with Engine(options.memory) as engine:
        engine.show_sql = options.show_sql
        for spec in (before, after):
            registry.kind(spec.kind).limit_lock_waits(spec, engine, LOCK_SECONDS)
        second = compare(before, after, options, engine)
        if not _spell_keys_alike(diff, second):
            raise TieoutError("the columns, or the key's type, changed while waiting to recheck; run again")
        if second.suspects.none:
            return "select '' limit 0"
        found = diff.engine.scratch(".parquet")
        engine.run(f"copy (select key from ({_differing(second)})) to {literal(str(found))}")
    return f"from {parquet(found)}"


def _spell_keys_alike(first: Diff, second: Diff) -> bool:
    """Otherwise a key that still differs could be taken for one that is gone."""
    if [pair.name for pair in first.plan.pairs] != [pair.name for pair in second.plan.pairs]:
        return False
    types = [
        (old.columns[side].type, new.columns[side].type)
        for old, new in zip(first.plan.key, second.plan.key, strict=True)
        for side in Side
    ]
    return all(old == new or Family.EMPTY in (old.family, new.family) for old, new in types)


def _leave_out(diff: Diff, lagging: str) -> None:
    """As if `after` had had the rows of `before` under these keys."""
    suspects, relations = diff.suspects, {}
    kept = f"k in (select k from {diff.matched} union select k from {diff.copies}) and k not in (from {lagging})"
    for side, sign in zip(Side, (1, -1), strict=True):
        rows, columns = diff.suspect_rows(side), [pair.raw(side) for pair in diff.plan.pairs]
        suspects.rows[AFTER] += sign * diff.engine.value(f"select count(*) from {rows} where k in (from {lagging})")
        selected = commas([*columns, *diff.plan.inputs[side].marks])
        relations[side], _ = diff.engine.store("suspects", f"select {selected} from {rows} where {kept}")
    suspects.relations, suspects.everything = relations, False
    match(diff)
