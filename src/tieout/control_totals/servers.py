"""Summing on a database server, through its source's connection."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

from tieout.control_totals.partial_sums import Aggregator
from tieout.databases.fields import Field
from tieout.databases.table import DatabaseTable, Request, fetch, no_rows
from tieout.databases.totals_sql import Way, last_place
from tieout.diff.inputs import Input
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.equality.sums import EXACTLY
from tieout.model.totals import Settings, Window
from tieout.model.types import NUMBER_TEXT, TEMPORAL, Column, Family, Type
from tieout.sources.table import Retyped, Table, keeping

# Values on which a server's sum must come out right before it is trusted.
_PROBES = {
    Family.INTEGER: ("9007199254740993", "9007199254740993", "-1"),
    Family.DECIMAL: ("9007199254740993.01", "-0.02"),
    Family.FLOAT: ("0.1", "2.5", "-0.125", "1.005", "0.0000005", "-1.0000015"),
    Family.DATE: ("1969-12-31", "2026-07-01"),
    Family.TIMESTAMP: ("1969-12-31 23:59:59.75", "2026-07-01 00:00:00.999999"),
}


def aggregator_of(table: Table, engine: Engine) -> Aggregator | None:
    if isinstance(table, DatabaseTable) and table.dialect.has_totals:
        return ServerAggregator(table, engine)
    return None


class ServerAggregator(Aggregator):
    def __init__(self, table: DatabaseTable, engine: Engine) -> None:
        self._table, self._sums, self._engine = table, table.dialect, engine
        self._fields = {field.column.name: field for field in table.fields}
        self._trusted: dict[tuple[Type, Settings], bool] = {}
        self.preview = self._described(no_rows(self._table))

    def _described(self, part: Table) -> Table:
        table = self._table
        return replace(part, notes=table.notes, filtered=table.filtered, unreadable=table.unreadable)

    def ways(self, input: Input, name: str, settings: Settings) -> list[Way]:
        field = self._fields[name]
        if not self._agrees(field.type, settings):
            return []
        return self._sums.ways(field.value, field.type, settings)

    def _agrees(self, type: Type, settings: Settings) -> bool:
        type = {Family.INTEGER: Type.of("BIGINT"), Family.DECIMAL: Type.of("DECIMAL(18,2)")}.get(type.family, type)
        if (type, settings) not in self._trusted:
            self._trusted[type, settings] = self._probed(type, settings)
        return self._trusted[type, settings]

    def _probed(self, type: Type, settings: Settings) -> bool:
        ways = self._sums.ways("t.v", type, settings)
        if not (ways and (texts := _PROBES.get(type.family))):
            return True
        dialect = self._table.dialect
        rows = " union all ".join(f"select {dialect.constant(text, type)} as v" for text in texts)
        asked = commas(dialect.text(sql) for way in ways for sql, _ in way.terms)
        if not (found := self._table.database.attempt(f"select {asked} from ({rows}) t")):
            return False
        answers = iter(found[0])
        with localcontext(EXACTLY):
            expected = sum(_by_hand(text, type, settings) for text in texts)
            totals = [sum(Decimal(next(answers) or 0) * weight for _, weight in way.terms) for way in ways]
        return all(total == expected for total in totals)

    def within(self, input: Input, name: str, window: Window) -> tuple[str, str | None] | None:
        field = self._fields[name]
        trusted = field.type.family in TEMPORAL and self._agrees(field.type, Settings())
        return (self._sums.within(field.value, window), None) if trusted else None

    def grouped(self, carried: Sequence[str], aggregates: dict[str, str], conditions: Sequence[str]) -> Table:
        table, dialect = self._table, self._table.dialect
        positions = [list(self._fields).index(name) for name in carried]
        totals = [Field(Column(name, NUMBER_TEXT), sql) for name, sql in aggregates.items()]
        self._engine.stage(f"Summing in {table.label}")
        while True:
            fields = [table.fields[position] for position in positions]
            cells = list(map(self._grouping, fields))
            selected = [*(shown for shown, _ in cells), *(dialect.text(total.value) for total in totals)]
            sql = table.select(commas(f"{cell} as c{n}" for n, cell in enumerate(selected)), *conditions)
            sql = dialect.grouped(sql, commas(by for _, by in cells)) if cells else sql
            spare = range(len(table.fields), len(table.fields) + len(totals))
            request = Request(table, dict(zip([*positions, *spare], [*fields, *totals], strict=True)), sql)
            with suppress(Retyped):
                relation = fetch([request], self._engine)[0].relation
                columns = [field.column for field in (*fields, *totals)]
                return self._described(
                    Table(store=table.store, columns=columns, relation=keeping(request.fields, relation))
                )

    def _grouping(self, field: Field) -> tuple[str, str]:
        """Its canonical text is slow to make for each row, so that is made from the group's value."""
        shown = by = field.value
        if field.type.sql == "VARCHAR" and field.type != NUMBER_TEXT:
            shown, by = self._sums.text_group(field.value)
        return self._table.dialect.fetched(replace(field, value=shown)), by


def _by_hand(text: str, type: Type, settings: Settings) -> Decimal:
    if type.family not in TEMPORAL:
        return Decimal(text).quantize(last_place(settings.float_places), ROUND_HALF_UP)
    micros = (datetime.fromisoformat(text).replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)) // timedelta.resolution
    return Decimal((micros * 1000 - settings.epoch) // settings.unit)
