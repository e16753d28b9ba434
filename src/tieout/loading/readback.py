"""Reading the target table, and finding the rows of the file that it does not hold as they are.

Before a load that gives the rows to write, and after it the proof that they have landed.
"""

from collections.abc import Iterable
from dataclasses import replace

from tieout.databases.filters import in_list, key_list
from tieout.databases.writer import EVERY_ROW, Checksum, Writer
from tieout.diff.compare import compare
from tieout.diff.differences import Diff
from tieout.engine import Engine
from tieout.engine.sql import all_of, any_of, commas, literal, printed
from tieout.loading import canonical, proof
from tieout.model.options import Options, ReadOptions, Thresholds
from tieout.model.types import TEXT, Column, Family, Side
from tieout.sources.table import Spec, Table, stored

BEFORE, AFTER = Side
# Looking rows up by a list of keys pays where the table is this many times the file, and the list is not huge.
_LEAST_TABLE_TO_FILE = 4
_MOST_KEYS_LISTED = 500_000
_NO_CHANGES = "null::struct(name varchar, old varchar, new varchar)[] as changes"
_NO_DIFFERENCES = f"(select 0::bigint as line, '' as state, ['']::varchar[] as reasons, {_NO_CHANGES} limit 0)"


class ReadBack:
    """What the table holds at one moment under the file's keys. Rows under other keys neither count nor hide a loss.

    Each `rows` here is a relation in the engine, with the line and the values of some rows of the file.
    """

    def __init__(
        self, target: Writer, rows: str, engine: Engine, expected_rows: int, checksum: Checksum | None = None
    ) -> None:
        """Read what the target table holds of the file's `rows`, and set `table_rows` to its whole row count.

        `expected_rows`, its likely size, decides how: by checksum, by keys, or whole. With 0 it is only counted.
        """
        self._target, self._columns, self._engine = target, target.columns, engine
        engine.stage(f"Reading {target.label}")
        canonical.install(target.columns, engine)
        self._as_text = target.must_be_read_as_text()
        self._table: Table | None = None
        self._proven: str | None = None  # rows of which a checksum has shown that they are the table
        count = engine.value(f"select count(*) from {rows}") if expected_rows else 0
        if count and count == expected_rows and (checksum or target.checksum(engine)).proves(rows, count):
            self._proven, self.table_rows = rows, int(count)
            return
        few = 0 < count <= _MOST_KEYS_LISTED and count * _LEAST_TABLE_TO_FILE <= expected_rows
        condition = self._key_condition(rows) if few else EVERY_ROW
        table = self._table = self._fetch(condition) if count else None
        whole = table if condition == EVERY_ROW else None
        self.table_rows = engine.value(f"select count(*) from {whole.scan()}") if whole else target.count()

    def differences(self, rows: str) -> str:
        """A relation of the rows that the table does not hold as they are: line, state, reasons and changes.

        The state is 'missing', 'changed', or 'repeated' where the table has the key several times.
        A changed row's changes are a list of name, old and new.
        """
        if rows == self._proven:
            return _NO_DIFFERENCES
        if self._proven:
            self._table, self._proven = self._fetch(EVERY_ROW), None
        if self._table is None:
            return self.all_missing(rows)
        if self._target.key:
            return self._differences_by_key(rows, self._table)
        return self._differences_without_key(rows, self._table)

    def all_missing(self, rows: str) -> str:
        """SQL for a relation like that of `differences`, in which every one of these rows is missing."""
        return f"(select line, {self._missing_columns} from {rows})"

    def lines_with_an_equal_row(self, rows: str) -> str:
        """SQL for the lines of those rows to which some row of the table is equal in all values."""
        return f"(select line from {self._with_copies(rows, self._table or self._fetch(EVERY_ROW))} where copies > 0)"

    @property
    def _missing_columns(self) -> str:
        """SQL for the state, reasons and changes of a missing row."""
        return f"'missing' as state, [{proof.missing_reason(self._target)}] as reasons, {_NO_CHANGES}"

    def _fetch(self, condition: str) -> Table:
        """Copy the table's rows that meet a condition into the engine, under the contract's column names."""
        target, engine = self._target, self._engine
        if self._as_text:
            names, texts = [column.stored.name for column in self._columns], engine.name("texts")
            canonical.copy_texts(target, names, f"{target.table} where {condition}", engine.connection, texts)
            return self._text_table(canonical.text_names(len(names)), texts)
        table = target.read(condition, engine)
        columns = [replace(found, name=own.name) for found, own in zip(table.columns, self._columns, strict=True)]
        return Table(store=table.store, columns=columns, relation=table.scan())

    def _text_table(self, cells: Iterable[str], relation: str) -> Table:
        """A table of text columns under the contract's names, from SQL for each column's cell in a relation."""
        columns = [Column(column.name, TEXT) for column in self._columns]
        return Table(store="load", columns=columns, relation=_selecting(cells, relation))

    def _key_condition(self, rows: str) -> str:
        """The database's SQL for a condition that selects the keys of these rows, and perhaps others.

        It is EVERY_ROW if no key column can be looked up by a list of values.
        """
        target, conditions = self._target, []
        for column in filter(target.can_look_up, target.key):
            keys = key_list(f"select {column.alias} from {rows}", _MOST_KEYS_LISTED, self._engine)
            if keys is not None:
                quote = str if column.family is Family.INTEGER else target.dialect.literal
                conditions.append(in_list(target.quoted(column), keys, quote))
        return " and ".join(conditions) or EVERY_ROW

    def _differences_by_key(self, rows: str, table: Table) -> str:
        """The relation that `differences` returns, found by pairing the file's rows with the table's on the key."""
        diff = self._compare(rows, table)
        if diff.candidates.none:
            return _NO_DIFFERENCES
        key = commas(pair.raw(BEFORE) for pair in diff.plan.key)
        changes = commas(
            f"if({pair.changed},"
            f" {{name: {literal(pair.name)}, old: {pair.printed(AFTER)}, new: {pair.printed(BEFORE)}}}, null)"
            for pair in diff.changed_columns
        )
        cells = {c.name: canonical.file_value(c) if self._as_text else c.alias for c in self._target.key}
        same_key = all_of(f"{cells[pair.name]} = found.{pair.raw(BEFORE)}" for pair in diff.plan.key)
        kept, _ = self._engine.store(
            "differences",
            f"""
            select line, state, reasons, changes
            from {rows} file
            join (
                select {key}, {self._missing_columns}
                from {diff.only[BEFORE]}
                union all
                select {key}, 'changed', null, list_filter([{changes}], lambda c: c is not null)
                from {diff.matched_rows()}
                where {any_of(pair.changed for pair in diff.changed_columns)}
                union all
                select {key}, 'repeated', [{proof.repeated_reason("na")}], null
                from {diff.uneven_rows[BEFORE]} join {diff.copies} using (k)
                where na > 1
            ) found on {same_key}
            qualify row_number() over (partition by line order by state <> 'repeated', state) = 1
            order by line
            """,
        )
        altered = f"list_transform(changes, lambda c: {proof.altered_reason('c.name', 'c.new', 'c.old')})"
        return f"(select * replace (coalesce(reasons, {altered}) as reasons) from {kept})"

    def _differences_without_key(self, rows: str, table: Table) -> str:
        """A relation of the rows that a table without a key lacks, counting copies.

        If the file has three equal rows and the table two, the third is missing.
        """
        lines = f"""(
            select line from {self._with_copies(rows, table)}
            qualify row_number() over (partition by cells order by line) > copies
        )"""
        return self._engine.store("differences", f"from {self.all_missing(lines)} order by line")[0]

    def _with_copies(self, rows: str, table: Table) -> str:
        """SQL for each row's line, its values as `cells`, and how many `copies` of it the table has."""
        texts = [printed(stored(position), column.type) for position, column in enumerate(table.columns)]
        return f"""(
            select line, cells, coalesce(copies, 0) as copies
            from (select line, {canonical.file_row(self._columns)} as cells from {rows})
            left join (
                select {canonical.table_row(self._columns, texts)} as cells, count(*) as copies
                from {table.scan()}
                group by all
            ) using (cells)
        )"""

    def _compare(self, rows: str, table: Table) -> Diff:
        """Run tieout's comparison, with no tolerance, on the file's rows as BEFORE and the table's as AFTER."""
        columns, key = self._columns, tuple(column.name for column in self._target.key)
        if self._as_text:
            cells = (canonical.table_value(stored(position), column) for position, column in enumerate(columns))
            before = Spec.of_table(self._text_table(map(canonical.file_value, columns), rows), "the file")
            after = Spec.of_table(self._text_table(cells, table.scan()), "the table")
            as_text = Options(key=key, types={column.name: Family.TEXT for column in columns})
            return compare(before, after, as_text, self._engine)
        file = Table(
            store="load",
            columns=[Column(column.name, column.type) for column in columns],
            relation=_selecting((column.alias for column in columns), rows),
        )
        # UUID and JSON columns keep a text's meaning and not its spelling, so they are not compared as text.
        normalized = {column.name for column in table.columns if column.type.family in (Family.UUID, Family.NESTED)}
        types = {
            column.name: column.family
            for column in columns
            if column.family in (Family.TEXT, Family.BOOLEAN) and column.name not in normalized
        }
        options = Options(key=key, types=types, thresholds=Thresholds(float_tolerance=0))
        reading = ReadOptions(decimal_mark=".", date_order="dmy")  # for a column of text that holds what was written
        before, after = Spec.of_table(file, "the file", reading), Spec.of_table(table, "the table", reading)
        return compare(before, after, options, self._engine)


def _selecting(cells: Iterable[str], relation: str) -> str:
    """SQL for these cells of a relation, under the names that the relation of a `Table` must have."""
    return f"(select {commas(f'{cell} as {stored(n)}' for n, cell in enumerate(cells))} from {relation})"
