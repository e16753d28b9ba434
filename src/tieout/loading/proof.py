"""Writing one batch, and proving before its commit that the table holds it and that no other row has changed.

There are three proofs. Each batch gets the cheapest that can vouch for it:

counted   The catalog shows nothing that could alter a row, and the database counts the rows that were sent.
watched   The table has triggers. The database names the rows that were written, and those are compared.
scanned   The whole table is compared before and after. This also finds out what went wrong.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from tieout.databases.writer import Target
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.loading.canonical import Canonical, copy_texts
from tieout.model.wording import counted


class Meddled(Exception):
    """The database did something else than it was told, and the batch was rolled back. The message says what."""

    def __init__(self, what: str, rows: pa.Table) -> None:
        super().__init__(what)
        self.rows = rows  # line, state and reasons of the batch's own rows that were not held as written


class _Unproven(Exception):
    """The cheaper proof cannot vouch for this batch."""


class Prover:
    def __init__(self, target: Target, engine: Engine) -> None:
        self._target, self._contract, self._engine = target, target.contract, engine
        self._canonical = Canonical(target, engine)
        self._own_columns = [target.names[name] for name in self._contract.columns]
        self._must_scan = False

    def commit(self, rows: pa.Table, record: Callable[[], None]) -> None:
        """Write rows by their `is_new`, in one transaction with whatever `record` writes. Raises Meddled."""
        target = self._target
        if not self._must_scan:
            with suppress(_Unproven), target.transaction():
                record()
                self._write_cheaply(rows)
                return
            self._must_scan = True
        with target.transaction():
            record()
            self._write_scanned(rows)

    def _split(self, rows: pa.Table) -> tuple[pa.Table, pa.Table]:
        """The values of the new rows, and of the changed ones."""
        values = rows.select(self._contract.values)
        if pc.all(rows["is_new"]).as_py():
            return values, values[:0]
        return values.filter(rows["is_new"]), values.filter(pc.invert(rows["is_new"]))

    def _write_cheaply(self, rows: pa.Table) -> None:
        target = self._target
        if not target.may_alter_rows():
            if not target.write(*self._split(rows)):
                raise _Unproven
            return
        if not (written := target.write_watched(*self._split(rows))):
            raise _Unproven
        with self._comparing(rows) as sql:
            copy_texts(target, sql, "written", self._own_columns, written)
            held = self._canonical.held_row([f"c{place}" for place in range(len(self._own_columns))])
            differing = f"select {self._canonical.written_row()} from batch except all select {held} from written"
            counts = sql.execute(f"select count(*), (select count(*) from written) from ({differing})").fetchall()
        if counts != [(0, len(rows))]:
            raise _Unproven

    def _write_scanned(self, rows: pa.Table) -> None:
        target = self._target
        others = [name for name, _, _ in target.describe(target.name) if name not in self._own_columns]
        with self._comparing(rows) as sql:
            copy_texts(target, sql, "earlier", self._own_columns + others, target.table)
            target.write(*self._split(rows))
            copy_texts(target, sql, "later", self._own_columns + others, target.table)
            self._name_rows(sql)
            failed = sql.sql(self._failed_rows()).to_arrow_table()
            ((changed, gone, came),) = sql.execute(_OTHER_ROWS).fetchall()
        done = {"removed": gone - changed, "changed": changed, "added": came - changed}
        said = [f"{verb} {counted(count, 'other row')}" for verb, count in done.items() if count]
        said += [f"did not hold {counted(len(failed), 'row')} as written"] * bool(len(failed))
        if not said and target.hides_rows():
            said = ["wrote to rows that row-level security hides, or may have"]
        if said:
            raise Meddled(" and ".join(said), failed)

    def _name_rows(self, sql: DuckDBPyConnection) -> None:
        """Make the tables sent, gone, came and held, in which `id` tells the rows apart and `cells` has their values.

        `held` is where the batch's rows must be. Without a key, an id is a row's values and its number among equals.
        """
        names = list(self._contract.columns)
        held = self._canonical.held_row([f"c{place}" for place in range(len(names))])
        id = f"[{commas(f'cells[{names.index(name) + 1}]' for name in self._contract.key)}]"
        if not self._contract.key:
            id = "list_append(cells, (row_number() over (partition by cells order by line))::varchar)"

        def named(rows: str) -> str:
            return f"select *, {id} as id from (select 0 as line, {held} as cells from ({rows}))"

        sql.execute(f"""
            create temp table sent as
                select *, {id} as id from (select line, is_new, {self._canonical.written_row()} as cells from batch);
            create temp table gone as {named("from earlier except all from later")};
            create temp table came as {named("from later except all from earlier")};
            create temp view held as {named("from later") if self._contract.key else "from came"};
        """)

    def _failed_rows(self) -> str:
        changes = commas(
            f"if(cells[{n}] is distinct from found[{n}], {altered(literal(name), f'cells[{n}]', f'found[{n}]')}, null)"
            for n, name in enumerate(self._contract.columns, 1)
        )
        return f"""
            select line, case copies when 0 then 'missing' when 1 then 'changed' else 'copied' end as state,
                   case copies
                       when 0 then [{literal(no_such_row(self._contract.key))}]
                       when 1 then list_filter([{changes}], lambda change: change is not null)
                       else [{copied("copies")}]
                   end as reasons
            from (
                select sent.line, sent.cells, count(held.id) as copies, first(held.cells) as found
                from sent left join held using (id) group by all
            )
            where copies <> 1 or cells is distinct from found
        """

    @contextmanager
    def _comparing(self, rows: pa.Table) -> Iterator[DuckDBPyConnection]:
        """A connection to the engine that knows the batch. The engine's own is busy cutting the next one."""
        with closing(self._engine.connection.cursor()) as sql:
            sql.execute("set TimeZone = 'UTC'; set Calendar = 'gregorian'")
            sql.register("batch", rows)
            yield sql


# Of the rows that are not the batch's: how many were changed, how many are gone as they were, and how many came.
_OTHER_ROWS = """
    with other_gone as (select id from gone anti join (from sent where not is_new) using (id)),
         other_came as (select id from came anti join sent using (id))
    select (select count(*) from (from other_gone intersect all from other_came)),
           (select count(*) from other_gone),
           (select count(*) from other_came)
"""


def no_such_row(key: tuple[str, ...]) -> str:
    return f"the database has no row with {'this key' if key else 'these values'}"


def copied(count: str) -> str:
    """SQL for the reason that the table has a key several times."""
    return f"'the database has ' || {count} || ' rows with this key'"


def altered(column: str, written: str, held: str) -> str:
    """SQL for the reason that the table holds another value than was written."""
    written, held = (f"coalesce('''' || {text} || '''', 'NULL')" for text in (written, held))
    return f"{column} || ': written as ' || {written} || ', but the database holds ' || {held}"
