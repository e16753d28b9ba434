"""Checking a table against the API that it was loaded from.

The table is opened first, so that the API's records can be laid out like it. Both then go through
the usual comparison, and so does each list with its child table.
"""

from dataclasses import replace

from tieout import judge
from tieout.diff.compare import compare
from tieout.engine import Engine
from tieout.equality import names
from tieout.model.options import Options
from tieout.model.types import Side
from tieout.rest import completeness, dlt_names, lookup
from tieout.rest.lists import Lists
from tieout.rest.loaded import Loaded
from tieout.rest.read import Read
from tieout.rest.routing import Routing
from tieout.sources.table import Spec

_MEMORY_MB = 200  # the API sets the pace, so spilling early costs little


def judge_sides(before: Spec, after: Spec, options: Options, engine: Engine) -> judge.Judgement:
    """Compare an API with a table that was loaded from it. Two APIs are compared as plain tables."""
    if before.kind == after.kind:
        return judge.judge_sides(before, after, options, engine)
    engine.start_with_memory(_MEMORY_MB)
    specs = {Side.BEFORE: before, Side.AFTER: after}
    api, other = sorted(Side, key=lambda side: specs[side].kind != "api")
    loaded = Loaded(specs[other], engine)
    assert loaded.stored
    key = options.key or loaded.stored.primary_key
    read = Read(specs[api], loaded, engine, lambda columns: _found(key, columns))
    loaded.add_absent_lists(read.records)

    columns = list(loaded.parts(read.records))
    routing = Routing(options, read.records, [*(column.name for column in read.table.columns), *columns])
    options = routing.of_records(read.table.primary_key if _found(read.table.primary_key, columns) else ())
    read.table.notes += read.records.clashes(routing.compares)

    loaded.stored = lookup.by_bookkeeping(loaded.stored, specs[other], options, engine)
    on_server = lookup.ask_for_sample(loaded.stored, read.table, options) if read.sample else None
    table = loaded.table(read.records, options.timezone)
    all_rows = table.relation if on_server is None and not table.filtered else None
    specs = {api: replace(specs[api], target=read.table), other: replace(specs[other], target=table)}
    partial = bool(read.sample or read.doubts)
    rows = lookup.keep_same_keys(specs, api, options, engine, needs_key=bool(read.sample)) if partial else 0

    diff = compare(specs[Side.BEFORE], specs[Side.AFTER], options, engine)
    records = judge.judge(diff)
    if partial:
        records = completeness.of_part(read, on_server or rows, records, options, other)
    lost_pages = completeness.lost_pages(diff, api) if options.causes else []
    lists = Lists(diff, records.facts, api, routing)
    list_findings = lists.check(read.records, all_rows)
    return judge.Judgement(
        replace(records.facts, columns=[*records.facts.columns, *lists.columns]),
        [*records.findings, *list_findings],
        [*records.causes, *lost_pages, *lists.causes],
        diff,
        judge.keep_rows(diff, records.facts, lists.differing),
    )


def _found(typed: tuple[str, ...], columns: list[str]) -> list[str]:
    """All of these columns, or none."""
    found = [names.find(each, columns) or names.find(dlt_names.of_field(each), columns) for each in typed]
    return [] if None in found else list(filter(None, found))
