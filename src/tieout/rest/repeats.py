"""Records that an API gave more than once."""

from collections.abc import Iterator
from dataclasses import dataclass

from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.rest.records import ID, PAGE, Level
from tieout.sources.table import Table, stored


@dataclass(frozen=True)
class Repeats:
    keys: int = 0
    surplus: int = 0  # copies beyond the first
    across_pages: int = 0  # keys that came on several pages
    changed: int = 0  # keys whose copies differ


def take_out(table: Table, records: Level, engine: Engine) -> Repeats:
    """Leave one copy of each key, and none where it is in doubt which is right.

    With no key, only a record that is on several pages counts as repeated, and how many of it exist is in doubt.
    """
    if not table.columns:
        return Repeats()
    cells = {column.name: stored(position) for position, column in enumerate(table.columns)}
    key = commas(cells[name] for name in table.primary_key or cells)
    candidates, count = engine.store(
        "repeats", f"select hash({key}) h from {table.relation} group by h having count(*) > 1"
    )
    if not count:
        return Repeats()
    items = " union all ".join(_items(records)) or f"select 0 as {ID}, 0 as item where false"
    lists = f"(select {ID}, sum(item) as items from ({items}) group by 1)"
    found, count = engine.store(
        "repeats",
        f"select list({ID} order by {ID} desc) ids, min({PAGE}) < max({PAGE}) across,"
        f" count(distinct row({commas(cells.values())}, items)) > 1 changed"
        f" from {table.relation} left join {lists} using ({ID}) where hash({key}) in (from {candidates})"
        f" group by {key} having {'count(*) > 1' if table.primary_key else 'across'}",
    )
    if not count:
        return Repeats()
    dropped = "if(changed, ids, ids[2:])" if table.primary_key else "ids"
    table.relation = f"(from {table.relation} where {ID} not in (select unnest({dropped}) from {found}))"
    return Repeats(count, *engine.row(f"select sum(len(ids) - 1), count_if(across), count_if(changed) from {found}"))


def _items(level: Level, around: str = "") -> Iterator[str]:
    """Queries for the items of every list: each one's record, and a hash of its place and values."""
    for name, items in level.lists.items():
        table = items.table()
        cells = commas([literal(around + name), *items.links[1:], *map(stored, range(len(table.columns)))])
        yield f"select {ID}, md5_number_lower(row({cells})::varchar) as item from {table.relation}"
        yield from _items(items, f"{around}{name}__")
