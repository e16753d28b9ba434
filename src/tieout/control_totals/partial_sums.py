"""The part of the work that a database does itself.

It sums what it can, grouped by every other column that is needed. Functions, flags and labels are then worked
out on those groups by DuckDB, so that they mean the same whatever the database. A column that it cannot
sum exactly becomes one more to group by: that is slower, and never wrong.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from tieout import sources
from tieout.databases.sqlite.dialect import SqliteDialect
from tieout.databases.totals_sql import Way
from tieout.diff.inputs import Input
from tieout.diff.single_table import Reader
from tieout.engine import Engine
from tieout.engine.sql import commas, identifier
from tieout.engine.user_sql import column_names
from tieout.equality import names
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.totals import Request, Settings, Window
from tieout.model.types import Family, Type, Typing
from tieout.sources.table import Spec, Table, stored

_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Partials:
    """A table in which a row may stand for many."""

    table: Table
    count: str | None = None  # the column that says for how many
    terms: dict[int, list[tuple[str, Decimal]]] = field(default_factory=dict)  # for a sum, by its place: columns
    windowed: bool = False


class Overflow(Exception):
    """A sum went beyond what the database can hold."""


class Aggregator(ABC):
    """A table in a database that can do some of the summing. `preview` has its columns, and few rows or none."""

    preview: Table

    @abstractmethod
    def ways(self, input: Input, name: str, settings: Settings) -> list[Way]: ...

    @abstractmethod
    def within(self, input: Input, name: str, window: Window) -> tuple[str, str | None] | None:
        """A condition and a doubt, unless the database cannot apply the window."""

    @abstractmethod
    def grouped(self, carried: Sequence[str], aggregates: dict[str, str], conditions: Sequence[str]) -> Table:
        """The carried columns, then the aggregates under their names."""

    def partials(self, input: Input, request: Request, options: Options, engine: Engine) -> Partials:
        def is_plain(name: str, function: str | None) -> bool:
            told = any(names.find(typed, [name]) for typed in options.types)
            return not (function or told or options.timezone or options.null)

        ways = {
            place: self.ways(input, clause.target, request.settings) if is_plain(clause.target, clause.before) else []
            for place, clause in enumerate(request.sums)
        }
        timed = request.window.column if request.window else None
        window = None
        if request.window and timed and is_plain(timed.target, timed.before or timed.after):
            window = self.within(input, timed.target, request.window)
        needed = [clause.target for clause in (*request.groups, *filter(None, [request.deleted]))]
        for condition in filter(None, (options.where, input.spec.where)):
            needed += filter(None, (names.find(name, input.names) for name in column_names(condition, engine)))
        while True:
            carried = [*needed, *(request.sums[place].target for place, left in ways.items() if not left)]
            carried = list(dict.fromkeys([*carried, *([timed.target] if timed and not window else [])]))
            chosen = {place: left[0] for place, left in ways.items() if left}
            try:
                found, failed = self._tried(carried, chosen, window, engine)
            except Overflow:
                failed = {place for place in chosen if ways[place][1:]} or set(chosen)
            else:
                if not failed:
                    return found
            window = None if None in failed else window
            ways = {place: left[place in failed :] for place, left in ways.items()}

    def _tried(
        self, carried: list[str], ways: dict[int, Way], window: tuple[str, str | None] | None, engine: Engine
    ) -> tuple[Partials, set[int | None]]:
        """The partials, and the places of the sums that failed in them. None stands for the window."""
        aggregates: dict[str, str] = {}

        def named(aggregate: str) -> str:
            aggregates[name := f"tieout_total_{len(aggregates)}"] = aggregate
            return name

        count = named("count(*)")
        terms = {place: [(named(sql), weight) for sql, weight in way.terms] for place, way in ways.items()}
        tests: dict[int | None, str | None] = {place: way.doubt for place, way in ways.items()}
        tests[None] = window[1] if window else None
        doubts = {place: named(sql) for place, sql in tests.items() if sql}
        table = self.grouped(carried, aggregates, window[:1] if window else ())
        raised = commas(
            f"bool_or({stored([*carried, *aggregates].index(name))}::bigint <> 0)" for name in doubts.values()
        )
        found = engine.row(f"select {raised} from {table.scan()}") if doubts else ()
        failed = {place for place, flag in zip(doubts, found, strict=True) if flag}
        return Partials(table, count, terms, window is not None), failed


class SqliteAggregator(Aggregator):
    def __init__(self, spec: Spec, engine: Engine, rows: int) -> None:
        self._spec, self._engine, self._sums = spec, engine, SqliteDialect()
        self.preview = self._opened("*", f"limit {rows}")

    def _opened(self, selected: str, ending: str) -> Table:
        from tieout.databases.sqlite import connection as sqlite

        return sqlite.open_table(self._spec, self._engine, lambda source: f"select {selected} from {source} t {ending}")

    def _type(self, input: Input, name: str) -> Type:
        """By the first values. Should a later one be of another type, the sum's doubt shows it."""
        if (column := input.column(name)).type.family is Family.EMPTY:
            first = self._opened(identifier(name), f"where t.{identifier(name)} is not null limit {_SAMPLE_ROWS}")
            input = Input(input.side, replace(input.spec, target=first), Options(), self._engine)
            column = input.column(name)
        if column.type.family is Family.EMPTY or set(column.cell_types) & set("if"):
            return Type.of("DOUBLE")
        reader = Reader(input, [(name, Typing.UNTYPED)], self._engine)
        (family,) = reader.inferred(reader.pairs, {})
        return Type.of("TIMESTAMP") if family is Family.TIMESTAMP else column.type

    def ways(self, input: Input, name: str, settings: Settings) -> list[Way]:
        return self._sums.ways(f"t.{identifier(name)}", self._type(input, name), settings)

    def within(self, input: Input, name: str, window: Window) -> tuple[str, str | None] | None:
        if self._type(input, name).family is not Family.TIMESTAMP:
            return None
        value = f"t.{identifier(name)}"
        return (
            f"coalesce({self._sums.within(value, window)}, {value} <> '')",
            f"count(*) - count({self._sums.seconds(value)})",
        )

    def grouped(self, carried: Sequence[str], aggregates: dict[str, str], conditions: Sequence[str]) -> Table:
        cells = {name: f"t.{identifier(name)}" for name in carried}
        selected = commas(f"{sql} as {identifier(name)}" for name, sql in (cells | aggregates).items())
        ending = "".join(f"where {condition} " for condition in conditions)
        ending += f"group by {commas(self._sums.text_group(cell)[1] for cell in cells.values())}" if cells else ""
        try:
            return self._opened(selected, ending)
        except TieoutError as error:
            raise Overflow if error.detail == "integer overflow" and len(aggregates) > 2 else error from None


def aggregator(spec: Spec, engine: Engine, rows: int = _SAMPLE_ROWS) -> tuple[Table, Aggregator | None]:
    """The table, or where a database can sum it, a preview."""
    if spec.kind == "sqlite":
        in_file = SqliteAggregator(spec, engine, rows)
        return in_file.preview, in_file
    table = sources.open_table(spec, engine, lazily=True)
    if table.on_server:
        from tieout.control_totals.servers import aggregator_of  # it loads Arrow

        if on_server := aggregator_of(table, engine):
            return on_server.preview, on_server
    table.fetch()
    return table, None
