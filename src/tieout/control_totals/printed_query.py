"""The query for the other system's team, in its dialect and with its names."""

from dataclasses import replace

from tieout.control_totals import sheet
from tieout.control_totals.columns import Columns, Use, resolved
from tieout.control_totals.functions import Functions
from tieout.control_totals.partial_sums import open_for_totals
from tieout.databases import registry
from tieout.databases.dialect import Dialect
from tieout.databases.sqlite.dialect import SqliteDialect
from tieout.diff.inputs import Input
from tieout.engine import Engine, user_sql
from tieout.engine.sql import commas, literal
from tieout.equality import names
from tieout.model import truth
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Options
from tieout.model.totals import FORMAT, Clause, Request
from tieout.model.types import Family, Side
from tieout.sources.table import Spec

_ROWS_FOR_TYPES = 100_000  # of SQLite, whose columns have only the types of their values


def dialect_names() -> list[str]:
    """The names that --dialect takes."""
    return [each.name for each in registry.backends() if each.dialect and each.dialect().has_totals]


def dialect_named(typed: str) -> Dialect:
    """The dialect that a user names, in any case and with any punctuation, as in "SQL Server"."""
    for backend in registry.matching("".join(filter(str.isalnum, typed.lower()))):
        if backend.dialect and (dialect := backend.dialect()).has_totals:
            return dialect
    raise unknown("dialect", typed, dialect_names())


def _select(named: dict[str, str], source: str, ending: str) -> str:
    listed = ",\n  ".join(f"{sql} as {name}" for name, sql in named.items())
    return f"select\n  {listed}\nfrom {source} t\n{ending}".rstrip()


def _nested(query: str) -> str:
    return f"(\n{query}\n)"


class Query:
    """Our own table shows which columns hold numbers, times and text."""

    def __init__(
        self, spec: Spec, request: Request, dialect: str, options: Options, functions: Functions, engine: Engine
    ) -> None:
        if options.timezone or options.null:
            raise TieoutError("the printed query cannot apply --timezone or --null; give them with --against only")
        self._sums, self._functions, self._where = dialect_named(dialect), functions, options.where
        input = Input(
            Side.BEFORE, replace(spec, target=open_for_totals(spec, engine, _ROWS_FOR_TYPES)), options, engine
        )
        self._request = request = resolved(request, input, options, engine)
        uses = [*map(Use.of, request.groups), *(Use.of(clause, summed=True) for clause in request.sums)]
        uses += [Use.of(request.deleted)] if request.deleted else []
        self._families = [value.type.family for value in Columns(input, uses, options, functions, engine).values]

    def sql(self, tables: list[str]) -> str:
        sums, request, settings = self._sums, self._request, self._request.settings
        families, cells, selected, grouped = iter(self._families), list[str](), [], []
        for clause in request.groups:
            cell, value = (
                self._cell(clause, family := next(families), clause.before, clause.after),
                f"t.c{len(cells) + 1}",
            )
            cells.append(f"coalesce({sums.cast_text(cell)}, '')" if family is Family.TEXT else cell)
            shown, by = sums.text_group(value) if family is Family.TEXT else (value, value)
            selected.append(sums.kept(shown))
            grouped.append(by)
        selected.append(sums.kept(sums.count()))
        for clause in request.sums:
            cell, value = self._cell(clause, family := next(families), clause.before), f"t.c{len(cells) + 1}"
            if family is Family.TIMESTAMP:
                total = sums.time_total(value, settings)
            else:
                cell = self._truth(cell) if family is Family.BOOLEAN and not clause.before else sums.as_number(cell)
                total = sums.number_total(value, settings.float_places)
            cells.append(cell)
            if clause.after and clause.after != FORMAT:
                # SQLite has only doubles, in which a quotient is nearer than a product.
                after = clause.after if isinstance(sums, SqliteDialect) else self._functions.of_sum(clause.after)
                total = self._applied(after, sums.as_number(f"({total})"))
            selected.append(total)
        conditions = "\n  and ".join(self._conditions(next(families, None)))
        named = {f"c{place}": cell for place, cell in enumerate(cells or ["1"], 1)}
        rows = "\nunion all\n".join(
            _select(
                named, ".".join(map(sums.folded_identifier, table.split("."))), f"where {conditions}" * bool(conditions)
            )
            for table in tables
        )
        ending = f"group by {commas(grouped)}" * bool(grouped)
        if inner := sums.inner_aggregates():
            rows, ending = _select(inner, _nested(rows), ending), ""
        answer = dict(zip(map(sums.identifier, sheet.header(request)), selected, strict=True))
        lines = [f"-- First run: {sums.setup}"] * bool(sums.setup)
        lines += [
            "-- Save the answer as CSV, with its header and all its digits.",
            _select(answer, _nested(rows), ending),
        ]
        return "\n".join(lines) + ";\n"

    def _conditions(self, flag_family: Family | None) -> list[str]:
        window, deleted, found = self._request.window, self._request.deleted, []
        if window and (timed := window.column):
            found.append(self._sums.within(self._cell(timed, Family.TIMESTAMP, timed.before, timed.after), window))
        if deleted:
            flag = self._cell(deleted, flag_family or Family.TEXT, deleted.before, deleted.after)
            is_condition = flag_family is Family.BOOLEAN and (deleted.before or deleted.after)
            found.append(f"coalesce({flag if is_condition else self._truth(flag)}, 0) = 0")
        return [*found, f"({self._translated(self._where, None)})"] if self._where else found

    def _cell(self, clause: Clause, family: Family, *functions: str | None) -> str:
        cell, chain = f"t.{self._sums.folded_identifier(clause.source)}", list(filter(None, functions))
        for function in chain:
            cell = self._applied(function, cell)
        # Not every dialect has a condition as a value.
        return f"case when {cell} then 1 when not {cell} then 0 end" if chain and family is Family.BOOLEAN else cell

    def _truth(self, flag: str) -> str:
        word = f"lower(trim({self._sums.cast_text(flag)}))"
        true, false = (commas(map(literal, words)) for words in truth.FLAG)
        return f"case when {word} in ({true}) then 1 when {word} in ({false}) then 0 end"

    def _applied(self, function: str, value: str) -> str:
        return f"({self._translated(self._functions.expression(function), value)})"

    def _translated(self, expression: str, value: str | None) -> str:
        """With `value` in place of `_`, or else with the other system's names for the columns."""
        sources = {clause.target: clause.source for clause in self._request.clauses}

        def column(name: str) -> str:
            return (
                value or f"t.{self._sums.folded_identifier(sources.get(names.find(name, list(sources)) or '', name))}"
            )

        macros = self._functions.macros()
        return user_sql.translated(expression, self._sums.sqlglot, macros=macros, column=column, adapt=self._sums.adapt)
