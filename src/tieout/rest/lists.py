"""Comparing each list in an API's records with its child table, item by item.

An item's key is its record's key and its position. Only records that both sides have take part, so a record that is
missing is reported once, and not again for each of its lists.
"""

from collections.abc import Iterator
from dataclasses import replace

from tieout.diff import pairing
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
from tieout.rest.list_options import ListOptions
from tieout.rest.loaded_table import INDEX, PARENT, LoadedTable
from tieout.rest.records import ID, Level, position_column
from tieout.sources.table import Spec, Table, stored

_NUMBER = Type.of("BIGINT")


class ListComparer:
    """Compares the lists within an API's records. `diff` and `facts` are those of the records themselves."""

    def __init__(self, diff: Diff, facts: Facts, api: Side, list_options: ListOptions) -> None:
        self._diff, self._engine, self._options, self._facts = diff, diff.engine, list_options, facts
        self._api, self._other = api, api.other
        self.columns: list[ColumnFacts] = []  # of all lists that `check` compared
        self.causes: list[Cause] = []
        self.differing: list[tuple[Diff, Facts]] = []

    def check(self, records: Level, all_rows: str | None) -> list[Finding]:
        """Compare every list of the records with its child table, and return the findings.

        This also fills `columns`, `causes` and `differing`. `all_rows` is SQL for all the loaded table's rows, compared
        or not. Without it, no item can be called an orphan.
        """
        if not records.lists:
            return []
        plan, facts = self._diff.plan, self._facts
        self._key = [pair.columns[self._api] for pair in plan.key] or [Column("record", _NUMBER)]
        linked = any(isinstance(each.layout, LoadedTable) and each.layout.stored for each in records.lists.values())
        self._records, count = self._matched_records() if linked else ("", facts.matched_rows)
        found = list(self._compare_lists(records, "", self._records, [], all_rows))
        if count < facts.matched_rows:
            records_left = counted(facts.matched_rows - count, "record")
            message = f"The lists of {records_left} went uncompared; name a key that is spelt alike on both sides"
            found.append(Finding("coverage", "review", message))
        return found

    def _matched_records(self) -> tuple[str, int]:
        """Store each record that both sides have: its `number` in the API, its `id` in the table, and its key.

        Gives the stored relation and its number of rows.
        """
        plan, api = self._diff.plan, self._api
        cells = [pair.raw(api) for pair in plan.key] or [f"min({ID}) over (partition by k) + 1"]
        # Copies of one key are paired off in any order: all their items are then compared as one multiset.
        copy = "row_number() over (partition by k)" if self._has_copies() else "1"
        key = commas(f"{cell} as key{number}" for number, cell in enumerate(cells))
        from_api, from_table = (pairing.with_key_hashes(plan, side, filtered=True) for side in (api, self._other))
        return self._engine.store(
            "owners",
            f"""
            select a.* exclude (k, copy), t.id
            from (select k, {copy} as copy, {ID} as number, {key} from {from_api}) a
            join (select k, {copy} as copy, {ID} as id from {from_table}) t using (k, copy)
            """,
        )

    def _has_copies(self) -> bool:
        """Whether records can share a key, because there is none or a side repeats one."""
        return not self._facts.key or bool(self._facts.repeats.before or self._facts.repeats.after)

    def _compare_lists(
        self, level: Level, prefix: str, keyed_parents: str, outer_lists: list[str], parents: str | None
    ) -> Iterator[Finding]:
        """The findings for each list of a level, and for the lists within those.

        `keyed_parents` is SQL for the matched parent rows, with their ids and keys. `parents` is SQL for all rows of
        the parent table, if those are known.
        """
        for own_name, items in level.lists.items():
            name, layout = prefix + own_name, items.layout
            assert isinstance(layout, LoadedTable)
            wanted = self._options.compares(name)
            if not wanted:
                yield Finding("coverage", "info", f"Not compared, as asked: the list {name}")
            if layout.stored is None:
                if wanted and items.rows:
                    yield self._no_child_table(name, items, layout)
                continue
            if parents is None:
                lookup.fetch_only(layout.stored, "_dlt_parent_id", f"select id from {keyed_parents}", TEXT)
            from_api, loaded = items.table(), layout.table(items, self._diff.options.timezone)
            list_names = [*outer_lists, name]
            # The table's items, each with its record's key and its position.
            links = f"o.* exclude (id), t.{INDEX} as {position_column(len(list_names))}, t.{ID} as id"
            joined = f"{loaded.relation} t join {keyed_parents} o on t.{PARENT} = o.id"
            if wanted:
                from_api.notes += items.clash_notes(self._options.compares, f"{name}__")
                from_api = self._with_item_keys(
                    from_api, f"{from_api.relation} join {self._records} on {ID} = number", list_names
                )
                from_table = self._with_item_keys(loaded, f"(select t.*, {links} from {joined})", list_names)
                yield from self._compare_items(name, from_api, from_table)
                yield from self._orphans(name, loaded, parents)
            yield from self._compare_lists(
                items, f"{name}__", f"(select {links} from {joined})", list_names, parents and loaded.relation
            )

    def _with_item_keys(self, table: Table, rows: str, list_names: list[str]) -> Table:
        """A list's `rows` as a table whose key is the record's key and the item's position in each list around it."""
        key = {f"key{number}": column for number, column in enumerate(self._key)}
        key |= {position_column(depth): Column(f"{name}[]", _NUMBER) for depth, name in enumerate(list_names, 1)}
        own = {
            stored(n): replace(column, name=f"{list_names[-1]}__{column.name}")
            for n, column in enumerate(table.columns)
        }
        cells = commas(f"{cell} as {stored(position)}" for position, cell in enumerate(key | own))
        return replace(
            table,
            columns=[*key.values(), *own.values()],
            relation=self._engine.store("items", f"select {cells} from {rows}")[0],
            primary_key=tuple(column.name for column in key.values()),
            unreadable={f"{list_names[-1]}__{name}" for name in table.unreadable},
        )

    def _compare_items(self, name: str, from_api: Table, loaded: Table) -> Iterator[Finding]:
        """Compare one list's items from the API with those of its child table, and yield findings that name the list.

        The comparison's columns and causes are added to `columns` and `causes`, and its diff to `differing` if rows
        differ.
        """
        tables = {self._api: from_api, self._other: loaded}
        before, after = (Spec.of_table(tables[side], f"the list {name}") for side in Side)
        diff = compare(before, after, self._options.of_list(name, from_api.primary_key), self._engine)
        part = judge(diff)
        if part.facts.differing_rows:
            self.differing.append((diff, part.facts))
        else:
            self._engine.drop(from_api.relation, loaded.relation)
        self.columns += [replace(column, key=part.facts.key) for column in part.facts.columns if not column.is_key]
        self.causes += [
            c if c.column else replace(c, summary=f"in the list '{name}', {c.summary}") for c in part.causes
        ]
        counts = f"{part.facts.rows_before:,} -> {counted(part.facts.rows_after, 'item')}"
        yield Finding("coverage", "info", f"The list '{name}' was compared with its child table: {counts}")
        for finding in part.findings:
            if finding.check != "row_count":  # the items that came or went are named by their keys
                text = finding.message if finding.column else f"In the list '{name}': {finding.message}"
                yield replace(finding, message=text)
            elif finding.severity == "block" and not part.facts.rows_after:
                yield replace(finding, message=f"The list '{name}' has no item left")

    def _no_child_table(self, name: str, items: Level, layout: LoadedTable) -> Finding:
        """The finding for a list with items but no child table: BLOCK if that table's name is known, else REVIEW."""
        what = f"The list '{name}', with {counted(items.rows, 'item')},"
        if layout.child_name:
            return Finding("schema", "block", f"{what} has no child table {layout.child_name}", name)
        advice = "name dlt's own table, so that its child tables can be found, or ignore the list"
        return Finding("coverage", "review", f"{what} was not compared; {advice}", name)

    def _orphans(self, name: str, loaded: Table, parents: str | None) -> Iterator[Finding]:
        """Yield a REVIEW finding if rows of the child table `loaded` have no parent in the relation `parents`.

        Nothing is checked if `parents` is None.
        """
        query = f"select count(*) from {loaded.relation} c anti join {parents} p on c.{PARENT} = p.{ID}"
        if parents and (count := self._engine.value(query)):
            message = f"In the list '{name}': the child table has {counted(count, 'row')} with no parent"
            yield Finding("new_keys", "review", message, metrics={"count": count})
