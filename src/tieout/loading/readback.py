"""What the database holds under the file's keys, compared with the file's rows by the compare engine."""

from collections.abc import Iterable
from dataclasses import replace

from tieout.databases.load_checksum import Checksum
from tieout.databases.writer import EVERY_ROW, Target
from tieout.diff import key_lists
from tieout.diff.compare import compare
from tieout.diff.differences import Diff
from tieout.engine import Engine
from tieout.engine.sql import all_of, any_of, commas, literal, printed
from tieout.loading import proof
from tieout.loading.canonical import Canonical, copy_texts
from tieout.loading.contract import TEXTS
from tieout.model.options import Options, ReadOptions, Thresholds
from tieout.model.types import TEXT, Column, Family, Side, Type
from tieout.sources.table import Spec, Table, stored

BEFORE, AFTER = Side
# Asking for keys by name pays where the table is this many times the file, and the list is not huge.
_LEAST_EXCESS = 4
_MOST_KEYS_NAMED = 500_000
_NO_CHANGES = "null::struct(name varchar, old varchar, new varchar)[] as changes"
_NO_DIFFERENCES = f"(select 0::bigint as line, '' as state, ['']::varchar[] as reasons, {_NO_CHANGES} limit 0)"


class Held:
    """One reading of the target. Rows under other keys neither count nor hide a loss."""

    def __init__(
        self, target: Target, wanted: str, engine: Engine, expected_rows: int, checksum: Checksum | None = None
    ) -> None:
        """The rows that the table is expected to have only decide how it is read."""
        self._target, self._contract, self._engine = target, target.contract, engine
        engine.stage(f"Reading {target.label}")
        self._canonical, self._as_text = Canonical(target, engine), target.is_read_as_text()
        self._table: Table | None = None
        self._proven: str | None = None  # rows of which a checksum has shown that they are the table
        count = engine.value(f"select count(*) from {wanted}") if expected_rows else 0
        if count and count == expected_rows and (checksum or target.checksum(engine)).proves(wanted, count):
            self._proven, self.table_rows = wanted, int(count)
            return
        few = 0 < count <= _MOST_KEYS_NAMED and count * _LEAST_EXCESS <= expected_rows
        condition = self._naming(wanted) if few else EVERY_ROW
        table = self._table = self._read(condition) if count else None
        whole = table if condition == EVERY_ROW else None
        self.table_rows = engine.value(f"select count(*) from {whole.scan()}") if whole else target.count()

    def _read(self, condition: str) -> Table:
        target, engine = self._target, self._engine
        if self._as_text:
            names, texts = [target.names[name] for name in self._contract.columns], engine.name("texts")
            copy_texts(target, engine.connection, texts, names, f"{target.table} where {condition}")
            return self._text_table((f"c{place}" for place in range(len(names))), texts)
        table = target.read(condition, engine)
        columns = [replace(each, name=name) for each, name in zip(table.columns, self._contract.columns, strict=True)]
        return Table(store=table.store, columns=columns, relation=table.scan())

    def _text_table(self, cells: Iterable[str], rows: str) -> Table:
        relation = f"(select {commas(f'{cell} as {stored(place)}' for place, cell in enumerate(cells))} from {rows})"
        return Table(store="load", columns=[Column(name, TEXT) for name in self._contract.columns], relation=relation)

    def _naming(self, wanted: str) -> str:
        """A condition that holds for at least the wanted keys."""
        target, conditions = self._target, []
        for name in filter(target.finds_by_text, self._contract.key):
            values = f"select {self._contract.value(name)} from {wanted}"
            quote = None if self._contract.columns[name].type == "integer" else target.literal
            conditions.append(key_lists.among(target.column(name), values, quote, _MOST_KEYS_NAMED, self._engine))
        return " and ".join(filter(None, conditions)) or EVERY_ROW

    def differences(self, wanted: str) -> str:
        """The wanted rows that are not held as they are: line, state, reasons and changes.

        The state is missing, changed or copied. A changed row's changes are a list of name, old and new.
        """
        gone = self._missing
        if wanted == self._proven:
            return _NO_DIFFERENCES
        if self._proven:
            self._table, self._proven = self._read(EVERY_ROW), None
        if self._table is None:
            return self.as_missing(wanted)
        if not self._contract.key:
            return self._beyond_those_held(wanted, self._table)
        diff = self._compared(wanted, self._table)
        if diff.candidates.none:
            return _NO_DIFFERENCES
        key = [pair.raw(BEFORE) for pair in diff.plan.key]
        changes = commas(
            f"if({pair.changed},"
            f" {{name: {literal(pair.name)}, old: {pair.printed(AFTER)}, new: {pair.printed(BEFORE)}}}, null)"
            for pair in diff.changed_columns
        )
        found = (
            f"select {commas(key)}, {gone} from {diff.only[BEFORE]}"
            f" union all select {commas(key)}, 'changed', null, list_filter([{changes}], lambda c: c is not null)"
            f" from {diff.matched_rows()} where {any_of(pair.changed for pair in diff.changed_columns)}"
            f" union all select {commas(key)}, 'copied', [{proof.copied('na')}], null"
            f" from {diff.odd[BEFORE]} join {diff.copies} using (k) where na > 1"
        )
        own = self._canonical.written if self._as_text else self._contract.value
        same_key = all_of(f"{own(pair.name)} = f.{pair.raw(BEFORE)}" for pair in diff.plan.key)
        kept, _ = self._engine.store(
            "differences",
            f"select line, state, reasons, changes from {wanted} w join ({found}) f on {same_key}"
            " qualify row_number() over (partition by line order by state <> 'copied', state) = 1 order by line",
        )
        altered = f"list_transform(changes, lambda c: {proof.altered('c.name', 'c.new', 'c.old')})"
        return f"(select * replace (coalesce(reasons, {altered}) as reasons) from {kept})"

    @property
    def _missing(self) -> str:
        return f"'missing' as state, [{literal(proof.no_such_row(self._contract.key))}] as reasons, {_NO_CHANGES}"

    def as_missing(self, rows: str) -> str:
        """These rows as differences, each of them missing."""
        return f"(select line, {self._missing} from {rows})"

    def _beyond_those_held(self, wanted: str, held: Table) -> str:
        """Without a key, the third of three equal rows is missing unless the table has three such rows."""
        lines = f"""(
            select line from {self._with_copies(wanted, held)}
            qualify row_number() over (partition by cells order by line) > copies
        )"""
        return self._engine.store("differences", f"from {self.as_missing(lines)} order by line")[0]

    def _with_copies(self, wanted: str, held: Table) -> str:
        """Each wanted row's line, its values as `cells`, and how many `copies` of it the table has."""
        canonical = self._canonical
        cells = canonical.held_row([printed(stored(n), column.type) for n, column in enumerate(held.columns)])
        return f"""(
            select line, cells, coalesce(copies, 0) as copies
            from (select line, {canonical.written_row()} as cells from {wanted})
            left join (select {cells} as cells, count(*) as copies from {held.scan()} group by all) using (cells)
        )"""

    def equal_rows(self, wanted: str) -> str:
        """The lines of the wanted rows to which some row of the table is equal."""
        return f"(select line from {self._with_copies(wanted, self._table or self._read(EVERY_ROW))} where copies > 0)"

    def _compared(self, wanted: str, held: Table) -> Diff:
        contract = self._contract
        if self._as_text:
            cells = (self._canonical.held(stored(place), name) for place, name in enumerate(contract.columns))
            ours = Spec.of_table(self._text_table(map(self._canonical.written, contract.columns), wanted), "the file")
            theirs = Spec.of_table(self._text_table(cells, held.scan()), "the table")
            as_text = Options(key=contract.key, types=dict.fromkeys(contract.columns, Family.TEXT))
            return compare(ours, theirs, as_text, self._engine)
        written = Table(
            store="load",
            columns=[Column(name, Type.of(rules.sql_type)) for name, rules in contract.columns.items()],
            relation=f"(select {commas(f'{v} as {stored(n)}' for n, v in enumerate(contract.values))} from {wanted})",
        )
        families = {**dict.fromkeys(TEXTS, Family.TEXT), "boolean": Family.BOOLEAN}
        # These hold a text's meaning and not its spelling, as their own rules of equality know.
        respelt = {column.name for column in held.columns if column.type.family in (Family.UUID, Family.NESTED)}
        declared = {name: rules.type for name, rules in contract.columns.items() if name not in respelt}
        options = Options(
            key=contract.key,
            types={name: families[type] for name, type in declared.items() if type in families},
            thresholds=Thresholds(float_tolerance=0),
        )
        read_options = ReadOptions(
            decimal_mark=".", date_order="dmy"
        )  # for a column of text that holds what was written
        before, after = Spec.of_table(written, "the file", read_options), Spec.of_table(held, "the table", read_options)
        return compare(before, after, options, self._engine)
