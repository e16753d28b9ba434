"""Finding a request's columns in a table, and reading each as what it holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tieout.control_totals.functions import Functions
from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair
from tieout.diff.single_table import STAND_INS, Reader, Value, family_of
from tieout.engine import Engine
from tieout.equality import names, nested
from tieout.equality.text_formats import NUMBERS, TIMES, TextFormat
from tieout.model.assumptions import among
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Options
from tieout.model.totals import Clause, Request
from tieout.model.types import NUMERIC, ZONED, Family, Typing

SUMMABLE = NUMERIC | {Family.TIMESTAMP, Family.BOOLEAN}


def resolved(request: Request, input: Input, options: Options, engine: Engine) -> Request:
    """The request with each clause's `target` as the table spells it, and the window's column named.

    A table that lacks a target's name but has all the sources' is the old system's own.
    """

    def literally(clause: Clause) -> Clause:
        """A column's own name may hold a colon or brackets."""
        return clause if names.find(clause.written, input.names) is None else Clause.plain(clause.written)

    _supply(input, [clause.target for clause in request.clauses])
    request = _mapped(request, literally)
    old_names = {clause.target: clause.source for clause in request.clauses if clause.source != clause.target}
    new_names = {source: target for target, source in old_names.items()}

    def linked(clause: Clause) -> Clause:
        """A window or a flag that gives one name has the other from the clause that gives both."""
        if clause.source != clause.target or clause in (*request.groups, *request.sums):
            return clause
        target = clause.target if clause.target in old_names else new_names.get(clause.target, clause.target)
        return replace(clause, source=old_names.get(target, clause.source), target=target)

    request = _mapped(request, linked)
    is_new, is_old = (
        all(names.find(getattr(clause, end), input.names) for clause in request.clauses) for end in ("target", "source")
    )

    def found(clause: Clause) -> Clause:
        typed = clause.source if is_old and not is_new else clause.target
        if (name := names.find(typed, input.names)) is None or name in input.table.unreadable:
            raise unknown("column", typed, set(input.names) - input.table.unreadable, place=input.label)
        return replace(clause, target=name)

    request = _mapped(request, found)
    if request.window and not request.window.column:
        name = _only_timestamp(input, options, engine)
        source = next((clause.source for clause in request.clauses if clause.target == name), name)
        request = replace(request, window=replace(request.window, column=Clause(name, source, name)))
    return request


def _supply(input: Input, wanted: list[str]) -> None:
    """JSON without records has no columns, and may be taken to have any."""
    if not input.column_count:
        input.supply_absent(input, wanted or ["value"])


def _mapped(request: Request, change: Callable[[Clause], Clause]) -> Request:
    window = request.window
    return replace(
        request,
        groups=tuple(map(change, request.groups)),
        sums=tuple(map(change, request.sums)),
        window=replace(window, column=change(window.column)) if window and window.column else window,
        deleted=request.deleted and change(request.deleted),
    )


def _only_timestamp(input: Input, options: Options, engine: Engine) -> str:
    reader = Reader(input, [(name, Typing.UNTYPED) for name in input.names], engine)
    families = reader.inferred(reader.pairs, options.types)
    times = [reader.column(p) for p, family in zip(reader.pairs, families, strict=True) if family is Family.TIMESTAMP]
    times = [column for column in times if column.type.family is not Family.DATE] or times
    if len(times) != 1:
        has = ", ".join(column.name for column in times) or "none"
        raise TieoutError(f"name the window's column in front of its start; of timestamps, {input.label} has {has}")
    return times[0].name


@dataclass(frozen=True)
class Use:
    """A column, and the functions to apply to it. With `summed`, it must come out as a number or a time."""

    name: str
    functions: tuple[str, ...] = ()
    summed: bool = False

    @classmethod
    def of(cls, clause: Clause, *, summed: bool = False) -> "Use":
        chain = (clause.before,) if summed else (clause.before, clause.after)
        return cls(clause.target, tuple(filter(None, chain)), summed)


class Columns:
    """`values` has a value for each use, in `relation`. `cells` has them before their functions."""

    def __init__(
        self, input: Input, uses: Sequence[Use], options: Options, functions: Functions, engine: Engine
    ) -> None:
        _supply(input, [use.name for use in uses])
        # Empty text is NULL. Among typed text that is only grouped by, the labels see to that at less cost.
        typed = [not use.summed and input.column(use.name).typing is Typing.TYPED for use in uses]
        wanted = [(use.name, Typing.TYPED if own else Typing.UNTYPED) for use, own in zip(uses, typed, strict=True)]
        self._reader = reader = Reader(input, wanted, engine)
        used, untold = dict(zip(reader.pairs, uses, strict=True)), reader.untold(options.types)
        bare = [pair for pair, use in used.items() if use.summed and not use.functions]
        reader.survey(bare)
        families = dict(zip(used, reader.inferred(reader.pairs, options.types), strict=True))
        for pair in untold:
            families[pair] = self._family(pair, families[pair], summed=pair in bare)
        for zone, pairs in ((None, [p for p in used if not used[p].summed]), (options.timezone, bare)):
            stand_ins = STAND_INS | {Family.TIMESTAMP: ZONED} if zone else STAND_INS
            reader.read_as({pair: stand_ins[families[pair]] for pair in pairs}, zone)
        reader.read_as({p: STAND_INS[families[p]] for p in used if used[p].summed and p not in bare})
        reader.refuse_guesses()
        reader.demote_codes([pair for pair in untold if not used[pair].summed])
        self.relation = reader.rows()
        self.cells = [self._cell(pair) for pair in used]
        self.values = list(self.cells)
        for place, use in enumerate(uses):
            for function in use.functions:
                self.values[place] = functions.applied(function, self.values[place], self.relation, use.name)
            if use.summed and (family := self.values[place].type.family) not in SUMMABLE:
                raise TieoutError(f"{input.label}: '{use.name}' is {family}, and only numbers and times can be summed")

    def refuse_doubtful_century(self, name: str) -> None:
        """Raise if a column has two-digit years that could be past or future. For a window, which picks rows by it."""
        for guess in among(self._reader.assumptions()):
            if guess.weak and (guess.subject, guess.column) == ("century", name):
                raise TieoutError(f"{guess.doubt}. The rows that the window selects depend on it")

    def _family(self, pair: Pair, inferred: Family, *, summed: bool) -> Family:
        reader = self._reader
        column, shapes = reader.column(pair), reader.reading(pair).shapes
        if summed and column.type.family in NUMERIC | {Family.EMPTY}:  # even where it is declared a boolean
            return Family.FLOAT if column.type.family is Family.FLOAT else Family.DECIMAL
        if inferred is not Family.TEXT or not reader.is_text(pair):
            return inferred
        if summed and (shapes & (NUMBERS | TIMES) or shapes in TextFormat.NULL_WORD):
            return Family.TIMESTAMP if shapes & TIMES else Family.DECIMAL  # a cell that is neither is named later
        untyped = column.typing is Typing.UNTYPED
        return Family.BOOLEAN if untyped and shapes == TextFormat.OTHER and reader.spells_truth(pair) else inferred

    def _cell(self, pair: Pair) -> Value:
        value = self._reader.value(pair)
        if family_of(column := self._reader.column(pair)) is Family.NESTED is value.type.family:
            return Value(nested.canonical(value.sql, (column.type,)), value.type)
        return value
