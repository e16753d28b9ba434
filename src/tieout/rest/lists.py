"""Each list in the records against its child table, item by item.

An item's key is its record's key and its position. Only records that both sides have take part,
so a record that is missing is reported once, and not again for each of its lists.
"""

from collections.abc import Iterator
from dataclasses import replace

from tieout.diff import keyed_rows
from tieout.diff.compare import compare
from tieout.diff.differences import Diff
from tieout.engine.sql import commas
from tieout.judge import judge
from tieout.model.causes import Cause
from tieout.model.facts import ColumnFacts, Facts
from tieout.model.results import Finding
from tieout.model.types import TEXT, Column, Side, Type
from tieout.model.wording import counted
from tieout.rest import lookup
from tieout.rest.loaded import INDEX, PARENT, Loaded
from tieout.rest.records import ID, Level, place
from tieout.rest.routing import Routing
from tieout.sources.table import Spec, Table, stored

_NUMBER = Type.of("BIGINT")


class Lists:
    """Compares the lists within an API's records. `diff` and `facts` are those of the records themselves."""

    def __init__(self, diff: Diff, facts: Facts, api: Side, routing: Routing) -> None:
        self._diff, self._engine, self._routing, self._facts = diff, diff.engine, routing, facts
        self._api, self._other = api, api.other
        self.columns: list[ColumnFacts] = []  # of all lists that `check` compared
        self.causes: list[Cause] = []
        self.differing: list[tuple[Diff, Facts]] = []

    def check(self, records: Level, all_rows: str | None) -> list[Finding]:
        """`all_rows` are those of the table, compared or not. Without them, no item can be called an orphan."""
        if not records.lists:
            return []
        plan, facts = self._diff.plan, self._facts
        self._key = [pair.columns[self._api] for pair in plan.key] or [Column("record", _NUMBER)]
        linked = any(isinstance(each.layout, Loaded) and each.layout.stored for each in records.lists.values())
        self._records, count = self._owners() if linked else ("", facts.matched_rows)
        found = list(self._below(records, "", self._records, [], all_rows))
        if count < facts.matched_rows:
            records_left = counted(facts.matched_rows - count, "record")
            message = f"The lists of {records_left} went uncompared; name a key that is spelt alike on both sides"
            found.append(Finding("coverage", "review", message))
        return found

    def _owners(self) -> tuple[str, int]:
        """For each shared record: the API's number for it, the table's id, and its key."""
        plan, api = self._diff.plan, self._api
        cells = [pair.raw(api) for pair in plan.key] or [f"min({ID}) over (partition by k) + 1"]
        # Copies of one key are paired off in any order: all their items are then compared as one multiset.
        copy = "row_number() over (partition by k)" if self._has_copies() else "1"
        key = commas(f"{cell} as key{number}" for number, cell in enumerate(cells))
        given, held = (keyed_rows.hashed(plan, side, filtered=True) for side in (api, self._other))
        return self._engine.store(
            "owners",
            f"select a.* exclude (k, copy), t.id from (select k, {copy} as copy, {ID} as number, {key} from {given}) a"
            f" join (select k, {copy} as copy, {ID} as id from {held}) t using (k, copy)",
        )

    def _has_copies(self) -> bool:
        return not self._facts.key or bool(self._facts.repeats.before or self._facts.repeats.after)

    def _below(
        self, level: Level, prefix: str, owners: str, around: list[str], parents: str | None
    ) -> Iterator[Finding]:
        for own_name, items in level.lists.items():
            name, layout = prefix + own_name, items.layout
            assert isinstance(layout, Loaded)
            wanted = self._routing.compares(name)
            if not wanted:
                yield Finding("coverage", "info", f"Not compared, as asked: the list {name}")
            if layout.stored is None:
                yield from [self._without_table(name, items, layout)] * bool(wanted and items.rows)
                continue
            if parents is None:
                lookup.ask_for(layout.stored, "_dlt_parent_id", f"select id from {owners}", TEXT)
            given, loaded = items.table(), layout.table(items, self._diff.options.timezone)
            trail = [*around, name]
            # The table's items, each with its record's key and its position.
            links = f"o.* exclude (id), t.{INDEX} as {place(len(trail))}, t.{ID} as id"
            joined = f"{loaded.relation} t join {owners} o on t.{PARENT} = o.id"
            if wanted:
                given.notes += items.clashes(self._routing.compares, f"{name}__")
                given = self._keyed(given, f"{given.relation} join {self._records} on {ID} = number", trail)
                held = self._keyed(loaded, f"(select t.*, {links} from {joined})", trail)
                yield from self._compared(name, given, held)
                yield from self._orphans(name, loaded, parents)
            yield from self._below(
                items, f"{name}__", f"(select {links} from {joined})", trail, parents and loaded.relation
            )

    def _keyed(self, table: Table, rows: str, trail: list[str]) -> Table:
        key = {f"key{number}": column for number, column in enumerate(self._key)}
        key |= {place(depth): Column(f"{name}[]", _NUMBER) for depth, name in enumerate(trail, 1)}
        own = {stored(n): replace(column, name=f"{trail[-1]}__{column.name}") for n, column in enumerate(table.columns)}
        cells = commas(f"{cell} as {stored(position)}" for position, cell in enumerate(key | own))
        return replace(
            table,
            columns=[*key.values(), *own.values()],
            relation=self._engine.store("items", f"select {cells} from {rows}")[0],
            primary_key=tuple(column.name for column in key.values()),
            unreadable={f"{trail[-1]}__{name}" for name in table.unreadable},
        )

    def _compared(self, name: str, given: Table, loaded: Table) -> Iterator[Finding]:
        tables = {self._api: given, self._other: loaded}
        before, after = (Spec.of_table(tables[side], f"the list {name}") for side in Side)
        diff = compare(before, after, self._routing.of_list(name, given.primary_key), self._engine)
        part = judge(diff)
        if part.facts.differing_rows:
            self.differing.append((diff, part.facts))
        else:
            self._engine.drop(given.relation, loaded.relation)
        self.columns += [replace(column, key=part.facts.key) for column in part.facts.columns if not column.is_key]
        self.causes += [
            c if c.column else replace(c, summary=f"in the list '{name}', {c.summary}") for c in part.causes
        ]
        counts = f"{part.facts.rows_before:,} -> {counted(part.facts.rows_after, 'item')}"
        yield Finding("coverage", "info", f"The list '{name}' was compared with its child table: {counts}")
        for finding in part.findings:
            if finding.check != "row_count":  # the items that came or went are named by their keys
                told = finding.message if finding.column else f"In the list '{name}': {finding.message}"
                yield replace(finding, message=told)
            elif finding.severity == "block" and not part.facts.rows_after:
                yield replace(finding, message=f"The list '{name}' has no item left")

    def _without_table(self, name: str, items: Level, layout: Loaded) -> Finding:
        what = f"The list '{name}', with {counted(items.rows, 'item')},"
        if layout.child_name:
            return Finding("schema", "block", f"{what} has no child table {layout.child_name}", name)
        advice = "name dlt's own table, so that its child tables can be found, or ignore the list"
        return Finding("coverage", "review", f"{what} was not compared; {advice}", name)

    def _orphans(self, name: str, loaded: Table, parents: str | None) -> Iterator[Finding]:
        query = f"select count(*) from {loaded.relation} c anti join {parents} p on c.{PARENT} = p.{ID}"
        if parents and (count := self._engine.value(query)):
            message = f"In the list '{name}': the child table has {counted(count, 'row')} with no parent"
            yield Finding("new_keys", "review", message, metrics={"count": count})
