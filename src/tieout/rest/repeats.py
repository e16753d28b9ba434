"""Finding and dropping the records that an API gave more than once."""

from collections.abc import Iterator
from dataclasses import dataclass

from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.rest.records import ID, PAGE, Level
from tieout.sources.table import Table, stored


@dataclass(frozen=True)
class Repeats:
    """How many records an API repeated. `keys` counts those that came more than once."""

    keys: int = 0
    surplus: int = 0  # copies beyond the first
    across_pages: int = 0  # keys that came on several pages
    changed: int = 0  # keys whose copies differ


def drop_repeats(table: Table, records: Level, engine: Engine) -> Repeats:
    """Change `table` to keep one copy of each repeated key, and none of a key whose copies differ. Gives the counts.

    Without a key, only a record that is on several pages counts as repeated. All its copies are dropped, as it is not
    known how many of it exist.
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
    items = " union all ".join(_item_hash_queries(records)) or f"select 0 as {ID}, 0 as item where false"
    lists = f"(select {ID}, sum(item) as items from ({items}) group by 1)"
    found, count = engine.store(
        "repeats",
        f"""
        select
            list({ID} order by {ID} desc) as ids,
            min({PAGE}) < max({PAGE}) as across,
            count(distinct row({commas(cells.values())}, items)) > 1 as changed
        from {table.relation} left join {lists} using ({ID})
        where hash({key}) in (from {candidates})
        group by {key}
        having {"count(*) > 1" if table.primary_key else "across"}
        """,
    )
    if not count:
        return Repeats()
    dropped = "if(changed, ids, ids[2:])" if table.primary_key else "ids"
    table.relation = f"(from {table.relation} where {ID} not in (select unnest({dropped}) from {found}))"
    return Repeats(count, *engine.row(f"select sum(len(ids) - 1), count_if(across), count_if(changed) from {found}"))


def _item_hash_queries(level: Level, prefix: str = "") -> Iterator[str]:
    """SQL for each list, at any depth, that gives each item's record and a hash of its position and values."""
    for name, items in level.lists.items():
        table = items.table()
        cells = commas([literal(prefix + name), *items.links[1:], *map(stored, range(len(table.columns)))])
        yield f"select {ID}, md5_number_lower(row({cells})::varchar) as item from {table.relation}"
        yield from _item_hash_queries(items, f"{prefix}{name}__")
