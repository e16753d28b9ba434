"""The grouped sums behind control totals, worked out by a table's server."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

from tieout.databases.fields import Field
from tieout.databases.rows import ServerRows, typed
from tieout.databases.totals_sql import last_place
from tieout.engine.sql import commas
from tieout.equality.sums import EXACTLY
from tieout.model.totals import Settings, Window
from tieout.model.types import NUMBER_TEXT, TEMPORAL, Column, Family, Type
from tieout.sources.remote import GroupedSums, Rows, SumMethod, WindowFilter
from tieout.sources.table import keeping

# Values on which a server's sum must come out right before it is trusted.
_PROBES = {
    Family.INTEGER: ("9007199254740993", "9007199254740993", "-1"),
    Family.DECIMAL: ("9007199254740993.01", "-0.02"),
    Family.FLOAT: ("0.1", "2.5", "-0.125", "1.005", "0.0000005", "-1.0000015"),
    Family.DATE: ("1969-12-31", "2026-07-01"),
    Family.TIMESTAMP: ("1969-12-31 23:59:59.75", "2026-07-01 00:00:00.999999"),
}
_PROBED_TYPES = {Family.INTEGER: Type.of("BIGINT"), Family.DECIMAL: Type.of("DECIMAL(18,2)")}  # for all of a family


class ServerSums(GroupedSums):
    """Sums by the dialect's methods, for each type on which the server has added up test values correctly."""

    def __init__(self, rows: ServerRows) -> None:
        self._rows = rows
        self._trusted: dict[tuple[Type, Settings], bool] = {}

    def methods(self, position: int, type: Type, settings: Settings) -> list[SumMethod]:
        """The ways in which the server can sum a column, the quickest first. Empty if it sums test values wrongly."""
        if not self._is_trusted(type, settings):
            return []
        return self._rows.dialect.sum_methods(self._rows.fields[position].value, type, settings)

    def window(self, position: int, type: Type, window: Window) -> WindowFilter | None:
        """A filter for the rows whose time in a column is within a window.

        None unless the column holds dates or timestamps, and the server sums test values of its type correctly.
        """
        if type.family not in TEMPORAL or not self._is_trusted(type, Settings()):
            return None
        return WindowFilter(self._rows.dialect.in_window(self._rows.fields[position].value, window))

    def grouped(self, by: Sequence[int], aggregates: Mapping[str, str], conditions: Sequence[str]) -> Rows:
        """Run a GROUP BY on the server, over the rows that meet the conditions, and bring its result into the engine.

        Its columns are those at the positions `by`, and then the named aggregates as text.
        """
        rows, dialect = self._rows, self._rows.dialect
        rows.engine.stage(f"Summing in {rows.label}")
        # The aggregates travel as text, at positions past the table's own.
        totals = {
            position: Field(Column(name, NUMBER_TEXT), sql)
            for position, (name, sql) in enumerate(aggregates.items(), len(rows.fields))
        }
        groupings = [self._grouping(rows.fields[position]) for position in by]
        selected = [*(shown for shown, _ in groupings), *(dialect.text(total.value) for total in totals.values())]
        sql = rows.select(commas(f"{cell} as c{number}" for number, cell in enumerate(selected)), *conditions)
        if groupings:
            sql = dialect.grouped(sql, commas(grouped_by for _, grouped_by in groupings))
        raw = rows.run(rows.query(sql, *(f"c{position}" for position in (*by, *totals))))
        rows.widen(by, raw)
        fields = {position: rows.fields[position] for position in by} | totals
        return Rows([field.column for field in fields.values()], keeping(fields, typed(fields, raw)))

    def _grouping(self, field: Field) -> tuple[str, str]:
        """The server's SQL to select a group's value, and to group by it.

        Canonical text is slow to make for each row, so it is made from the group's value.
        """
        shown = grouped_by = field.value
        if field.type.sql == "VARCHAR" and field.type != NUMBER_TEXT:
            shown, grouped_by = self._rows.dialect.text_group(field.value)
        return self._rows.dialect.for_transfer(replace(field, value=shown)), grouped_by

    def _is_trusted(self, type: Type, settings: Settings) -> bool:
        """Whether the server sums test values of this type correctly. It is asked once for each type and settings."""
        type = _PROBED_TYPES.get(type.family, type)
        if (type, settings) not in self._trusted:
            self._trusted[type, settings] = self._passes_probe(type, settings)
        return self._trusted[type, settings]

    def _passes_probe(self, type: Type, settings: Settings) -> bool:
        """Whether every method of summing a type gives the right total of some test values on this server.

        True also if the type has no methods or no test values.
        """
        dialect = self._rows.dialect
        methods = dialect.sum_methods("t.v", type, settings)
        if not (methods and (texts := _PROBES.get(type.family))):
            return True
        values = " union all ".join(f"select {dialect.constant(text, type)} as v" for text in texts)
        asked = commas(dialect.text(sql) for method in methods for sql, _ in method.terms)
        if not (found := self._rows.database.attempt(f"select {asked} from ({values}) t")):
            return False
        answers = iter(found[0])
        with localcontext(EXACTLY):
            expected = sum(_summand(text, type, settings) for text in texts)
            totals = [sum(Decimal(next(answers) or 0) * weight for _, weight in method.terms) for method in methods]
        return all(total == expected for total in totals)


def _summand(text: str, type: Type, settings: Settings) -> Decimal:
    """What a test value adds to a total: a number as the settings round it, or a time's units since their epoch."""
    if type.family not in TEMPORAL:
        return Decimal(text).quantize(last_place(settings.float_places), ROUND_HALF_UP)
    micros = (datetime.fromisoformat(text).replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)) // timedelta.resolution
    return Decimal((micros * 1000 - settings.epoch) // settings.unit)
