"""Figures of a whole table, worked out by its server. Where one cannot be, the columns it needs are fetched."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal

from tieout.databases.connection import Refused
from tieout.databases.dialect import Form
from tieout.databases.fields import Field
from tieout.databases.rows import Query, arrive
from tieout.databases.table import DatabaseTable, no_rows
from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair, valued
from tieout.diff.strategies.on_servers import canonical
from tieout.diff.strategies.on_servers.pushdown import Translator
from tieout.engine import Engine
from tieout.engine.sql import commas, printed
from tieout.equality import sums
from tieout.model.facts import ControlTotals
from tieout.model.options import Options
from tieout.model.types import EXACT, Family
from tieout.sources.table import Retyped, Table


class Server:
    """One side of a comparison, whose rows have stayed on its server. Relations are as `Input.rows` gives them."""

    def __init__(self, input: Input, table: DatabaseTable, options: Options, engine: Engine) -> None:
        self._input, self._table, self._options, self._engine = input, table, options, engine
        self._side, self._dialect = input.side, table.dialect
        self._first: list[tuple[set[Pair], int, str]] = []

    def keep_types(self) -> None:
        self._table.types_are_final = True

    def no_rows(self) -> Table:
        return no_rows(self._table)

    def first(self, pairs: Sequence[Pair], count: int) -> str:
        """Any rows, up to so many."""
        held = next((rows for has, most, rows in self._first if has >= set(pairs) and most >= count), None)
        if not held:
            held = self._rows(pairs, self._request(pairs, tail=f" limit {count:d}"))
            self._first.append((set(pairs), count, held))
        return f"(from {held} limit {count:d})"

    def repeated(self, key: Sequence[Pair]) -> str | None:
        """The rows of each key that stands on several."""
        table, native = self._table, all(map(self._is_native, key))
        names = {pair.columns[self._side].name for pair in key}
        if native and table.key_is_enforced and table.primary_key and names >= set(table.primary_key):
            return self._input.rows(key, filtered=False, table=no_rows(table))
        if not all(canonical.key_cell(pair, self._input, self._options) for pair in key):
            return None
        query = self._grouped(key, " having count(*) > 1")
        if query.sql not in table.answers:
            (table.answers[query.sql],) = arrive([query], self._engine)
        found = table.answers[query.sql]
        if table.widen(self._input.positions(key), found):
            raise Retyped
        if not native and self._engine.value(f"select count(*) from {found}"):
            return None
        return self._typed(key, f"(select *, unnest(range(extra::bigint)) from {found})")

    def counts(self, pair: Pair, most: int) -> dict[str, int] | None:
        """How often each text stands, for up to so many texts."""
        if not self._is_native(pair):
            return None
        query = self._grouped([pair], f" limit {most:d}", f"{self._field(pair).value} is not null")
        return dict(self._engine.rows(f"select #1, extra::bigint from {arrive([query], self._engine)[0]}"))

    def patterns(self, pairs: Sequence[Pair], conditions: list[str], most: int) -> str | None:
        """The rows counted by which conditions on the pairs' values they meet: n, and m0, m1, … as 1 or 0."""
        fields = {name(self._side): self._field(pair) for pair in pairs for name in (pair.value, pair.rest)}
        translator = Translator(self._table, fields, self._options, self._engine)
        if not (all(map(self._is_native, pairs)) and (written := translator.all(conditions))):
            return None
        names = [f"m{number}" for number in range(len(written))]
        met = commas(f"case when {sql} then 1 else 0 end as {name}" for sql, name in zip(written, names, strict=True))
        counted = f"select count(*) as n, {commas(names)} from {self._dialect.once(self._table.select(met))} r"
        sql = f"{self._dialect.grouped(counted, commas(names))} limit {most:d}"
        return f"(select columns(*)::bigint from {arrive([self._table.query(sql, 'n', *names)], self._engine)[0]})"

    def digits(self, pairs: Sequence[Pair]) -> list[tuple[int, int]]:
        """How long each column's numbers are, at most, before and after the point."""
        lengths = []
        for pair in pairs:
            text = self._dialect.canonical(self._field(pair), Form.NUMBER)
            point = f"nullif(position('.' in {text}), 0)"
            lengths += [f"max(coalesce({point} - 1, length({text})))", f"max(length({text}) - {point})"]
        found = [int(each or 0) for each in self._table.database.rows(self._select(lengths), self._table.label)[0]]
        return list(zip(found[::2], found[1::2], strict=True))

    def totals(
        self, pairs: Sequence[Pair], summed: Collection[Pair], ranged: Collection[Pair] = ()
    ) -> dict[Pair, ControlTotals]:
        """The NULLs, total and ends of those pairs that the server can measure, in one scan."""
        pairs = [pair for pair in pairs if self._can_total(pair, summed=pair in summed, ranged=pair in ranged)]
        figures = {
            (pair, name): sql
            for pair in pairs
            for name, sql in self._figures(pair, summed=pair in summed, ranged=pair in ranged).items()
        }
        names = {figure: f"c{number}" for number, figure in enumerate(figures)}
        if not pairs:
            return {}
        try:
            with self._table.database.trying():
                (row,) = arrive([self._table.query(self._select(figures.values()), *names.values())], self._engine)
        except Refused:  # a sum may overflow
            return {}
        cells = [self._cell(pair, name, cell) for (pair, name), cell in names.items()]
        found = dict(zip(names, self._engine.row(f"select {commas(cells)} from {row}"), strict=True))
        results = {}
        for pair in pairs:
            own = {name: value for (each, name), value in found.items() if each is pair}
            if pair in summed and own["total"] is None and own["filled"] != "0" and "outsized" not in own:
                continue  # or overflow into NULL
            total = self._total(pair, own["total"], own.get("outsized", "0") != "0") if pair in summed else None
            results[pair] = ControlTotals(int(own["nulls"]), total, own.get("min"), own.get("max"))
        return results

    def _can_total(self, pair: Pair, *, summed: bool, ranged: bool) -> bool:
        if not (summed or ranged):
            return not (self._options.null or canonical.is_retyped(pair))
        own = self._field(pair).type
        return self._is_native(pair) and not (summed and own.family not in EXACT and own.sql != "DOUBLE")

    def _figures(self, pair: Pair, *, summed: bool, ranged: bool) -> dict[str, str]:
        dialect, field = self._dialect, self._field(pair)
        value, finite = field.value, dialect.finite(field)
        figures = {"nulls": f"count(*) - count({value})"}
        if summed and field.type.family is Family.FLOAT:
            # Rounded half away from zero, as the engine does.
            units, small = f"{value} * 1e{sums.FLOAT_PLACES}", _is_small(value)
            rounded = dialect.whole(f"{dialect.truncated(f'2 * ({units})')} - {dialect.truncated(units)}")
            figures["total"] = dialect.text(dialect.wide_sum(f"case when {small} then {rounded} end"))
            figures["outsized"] = f"count(case when not ({small}) then 1 end)"
        elif summed:
            exact = f"cast({finite} as {field.type.sql})" if field.type.digits else finite
            total = dialect.wide_sum(value) if field.type.family is Family.INTEGER else f"sum({exact})"
            figures["total"] = dialect.text(total)
        if summed:
            figures["filled"] = f"count({value})"
        for end in ("min", "max") if ranged else ():
            figures[end] = dialect.fetched(replace(field, value=f"{end}({finite})"))
        return figures

    def _cell(self, pair: Pair, figure: str, cell: str) -> str:
        field = self._field(pair)
        return printed(field.parsed(cell), field.column.type) if figure in ("min", "max") else f"{cell}::varchar"

    def _total(self, pair: Pair, text: str | None, outsized: bool) -> Decimal:
        if (field := self._field(pair)).type.family is not Family.FLOAT:
            return sums.total([text])
        parts = [f"{text or 0}e-{sums.FLOAT_PLACES}"]
        if outsized:
            rows = valued(
                self._rows([pair], self._request([pair], f"not ({_is_small(field.value)})")), [pair], self._side
            )
            parts += self._engine.value(f"select {sums.aggregate(pair.value(self._side), pair.rule)} from {rows}")
        return sums.total(parts)

    def _grouped(self, pairs: Sequence[Pair], tail: str, *conditions: str) -> Query:
        """Each distinct set of values, with its count as `extra`."""
        dialect, cells, groups = self._dialect, {}, []
        for pair, position in zip(pairs, self._input.positions(pairs), strict=True):
            field = self._field(pair)
            if not self._is_native(pair):
                groups.append(dialect.key_hash([(field, Form.UUID)]))
                cells[f"c{position}"] = dialect.text("null")
            elif field.type.sql == "VARCHAR" and field.type.family is not Family.DECIMAL:
                groups.append(dialect.bytes_of(field.value))
                cells[f"c{position}"] = f"min({field.value})"
            else:
                groups.append(field.value)
                cells[f"c{position}"] = dialect.fetched(field)
        select = self._table.select(
            commas(f"{sql} as {name}" for name, sql in (cells | {"extra": "count(*)"}).items()), *conditions
        )
        return self._table.query(f"{select} group by {commas(groups)}{tail}", *cells, "extra")

    def _select(self, values: Collection[str]) -> str:
        return self._table.select(commas(f"{value} as c{number}" for number, value in enumerate(values)))

    def _request(self, pairs: Sequence[Pair], *conditions: str, tail: str = "") -> Query:
        return self._table.request(self._input.positions(pairs), *conditions, tail=tail)

    def _rows(self, pairs: Sequence[Pair], query: Query) -> str:
        return self._typed(pairs, arrive([query], self._engine)[0])

    def _typed(self, pairs: Sequence[Pair], relation: str) -> str:
        return self._input.rows(
            pairs, filtered=False, table=self._table.stand_in(self._input.positions(pairs), relation)
        )

    def _field(self, pair: Pair) -> Field:
        return canonical.field(pair, self._input)

    def _is_native(self, pair: Pair) -> bool:
        return canonical.is_native(pair, self._input, self._options)


def _is_small(double: str) -> str:
    return f"abs({double}) < 1e6"
