"""From a table, or from a database's partial sums, to the totals of each group."""

from collections import Counter
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext
from typing import Any

from tieout.control_totals import exact_sql
from tieout.control_totals.columns import Columns, Use, resolved
from tieout.control_totals.functions import Functions
from tieout.control_totals.partial_sums import PartialSums, open_for_totals, partial_sums
from tieout.databases.totals_sql import ONE
from tieout.diff import guesses
from tieout.diff.inputs import Input
from tieout.diff.single_table import Value, filtered
from tieout.engine import Engine
from tieout.engine.sql import any_of, commas
from tieout.equality import names
from tieout.equality.sums import EXACTLY
from tieout.model import truth
from tieout.model.errors import TieoutError
from tieout.model.facts import Note
from tieout.model.options import Options
from tieout.model.totals import Request
from tieout.model.types import Family, Side
from tieout.model.wording import counted
from tieout.sources.table import Spec

Group = tuple[str, ...]  # its labels


@dataclass
class Tally:
    """For each group: its number of rows, and then each sum, which is None where it had no value."""

    request: Request
    families: list[Family] = field(default_factory=list)  # of the groups' columns
    groups: dict[Group, list[Any]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    filtered: bool = False

    def add(self, group: Group, figures: list[Any]) -> None:
        if (known := self.groups.setdefault(group, figures)) is not figures:
            known[:] = [b if a is None else a if b is None else a + b for a, b in zip(known, figures, strict=True)]


def tally(specs: list[Spec], request: Request, options: Options, functions: Functions, engine: Engine) -> Tally:
    found = Tally(request)
    for spec in specs:
        input = Input(Side.BEFORE, replace(spec, target=open_for_totals(spec, engine)), options, engine)
        found.request = resolved(request, input, options, engine)
        for clause in found.request.clauses:  # an unknown function is named before any work is done
            for function in filter(None, (clause.before, clause.after)):
                functions.expression(function)
        types = {input.find(name, "type"): family for name, family in options.types.items()}
        partials = partial_sums(input, found.request, options, engine)
        input = Input(Side.BEFORE, replace(spec, target=partials.table), options, engine)
        own = replace(options, types={name: family for name, family in types.items() if names.find(name, input.names)})
        with localcontext(EXACTLY):
            _Summing(filtered(input, own.where, own.timezone, engine), partials, found, own, functions, engine).run()
        found.notes += guesses.for_totals(input)
        found.filtered |= input.filtered or bool(request.window or request.deleted)
    if not (request.groups or found.groups):
        found.add((), [0, *[None] * len(request.sums)])
    engine.check_inputs_unchanged()
    return found


class _Summing:
    def __init__(
        self, input: Input, partials: PartialSums, tally: Tally, options: Options, functions: Functions, engine: Engine
    ) -> None:
        self._label, self._tally, self._engine, self._partials = input.label, tally, engine, partials
        request, window = tally.request, None if partials.windowed else tally.request.window
        keys = [Use.of(clause) for clause in (*request.groups, *filter(None, [request.deleted]))]
        keys += [Use(partials.count)] if partials.count else []
        sums = [
            [(Use(name, summed=True), weight) for name, weight in partials.terms[place]]
            if place in partials.terms
            else [(Use.of(clause, summed=True), ONE)]
            for place, clause in enumerate(request.sums)
        ]
        timed = [replace(Use.of(window.column), summed=True)] if window and window.column else []
        uses = list(dict.fromkeys([*keys, *(use for terms in sums for use, _ in terms), *timed]))
        columns = Columns(input, uses, options, functions, engine)
        values, cells = dict(zip(uses, columns.values, strict=True)), dict(zip(uses, columns.cells, strict=True))

        self._relation, self._keys = columns.relation, [values[use] for use in keys]
        tally.families = [value.type.family for value in self._keys[: len(request.groups)]]
        if window and timed:
            columns.refuse_doubtful_century(timed[0].name)
            self._relation += f" where {self._within(values[timed[0]], timed[0].name)}"
        self._terms = [
            (place, weight, exact_sql.ways(values[use], request.settings))
            for place, terms in enumerate(sums)
            for use, weight in terms
        ]
        summed = {use for terms in sums for use, _ in terms}
        self._coarse = {
            use.name: test for use in summed if (test := exact_sql.coarse(cells[use], values[use], request.settings))
        }
        # What is not a value must be noticed: in a sum, and ahead of a function or a window, which would hide it.
        self._checks = [(use.name, *found, True) for use in summed if (found := exact_sql.unsummed(values[use]))]
        hidden = [
            (use.name, exact_sql.unreadable(cell), cell.rest, False)
            for use, cell in cells.items()
            if cell.rest and (use.functions or use in timed)
        ]
        self._checks += hidden
        self._suspicious = any_of(
            [
                *(exact_sql.any_unsummed(values[use]) for use in summed),
                *(f"bool_or({test})" for _, test, _, _ in hidden),
            ]
        )

    def _within(self, value: Value, name: str) -> str:
        if value.type.family is not Family.TIMESTAMP and self._engine.rows(
            f"select 1 from {self._relation} where not ({value.is_null}) limit 1"
        ):
            raise TieoutError(f"{self._label}: the window's column '{name}' does not hold times")
        window = self._tally.request.window
        return exact_sql.within(value, window) if window and value.type.family is Family.TIMESTAMP else "false"

    def run(self) -> None:
        rows = self._grouped()
        request, width = self._tally.request, len(self._keys)
        weights = [
            (place + 1, weight * own, bool(self._partials.count) and place not in self._partials.terms)
            for place, weight, ways in self._terms
            for _, own in ways[0].terms
        ]
        odd: Counter[str] = Counter()
        for row in rows:
            if request.deleted and self._is_deleted(row[len(request.groups)], request.deleted.target):
                continue
            copies = int(row[width - 1]) if self._partials.count else 1
            figures: list[Any] = [row[width] * copies, *[None] * len(request.sums)]
            for (place, weight, per_copy), text in zip(weights, row[width + 1 :], strict=False):
                if text is not None:
                    part = Decimal(text) * (weight * copies if per_copy else weight)
                    figures[place] = part if figures[place] is None else figures[place] + part
            if copies:
                self._tally.add(row[: len(request.groups)], figures)
            for (name, _, _, in_sum), (count, unreadable) in zip(self._checks, row[-1] or (), strict=False):
                if unreadable is not None or (count and not in_sum):
                    advice = "--null names a word that stands for NULL"
                    raise TieoutError(
                        f"{self._label}: a cell of '{name}' is no number or time; {advice}", detail=unreadable
                    )
                odd[name] += count * copies
        self._note_what_is_unseen(odd)

    def _note_what_is_unseen(self, odd: Counter[str]) -> None:
        for name, count in sorted((+odd).items()):
            left_out = f"{counted(count, 'value')} of '{name}' {'is' if count == 1 else 'are'} NaN or infinite"
            self._tally.notes.append(Note(f"{self._label}: {left_out}, and in no sum", unchecked=True))
        for name, test in sorted(self._coarse.items()):
            if self._engine.rows(f"select 1 from (from {self._relation}) where {test} limit 1"):
                lossy = f"the function before the sum of '{name}' gives a float, which cannot hold all a cell's digits"
                self._tally.notes.append(
                    Note(f"{self._label}: {lossy}, so a difference could go unseen", unchecked=True)
                )

    def _grouped(self) -> list[tuple[Any, ...]]:
        """The keys' labels, the count, each term, the doubts, and what the checks found if they found anything."""
        self._engine.stage(f"Summing {self._label}")
        keys = [Value(f"k{n}", key.type, key.rest and f"r{n}") for n, key in enumerate(self._keys)]
        by = {each.sql: key.sql for each, key in zip(keys, self._keys, strict=True)}
        by |= {each.rest: key.rest for each, key in zip(keys, self._keys, strict=True) if each.rest and key.rest}
        checked = ""  # they are slow, and wanted only where some cell is suspicious
        while True:
            terms = [sql for *_, ways in self._terms for sql, _ in ways[0].terms]
            doubts = commas(
                [*(ways[0].failed or "false" for *_, ways in self._terms), "false" if checked else self._suspicious]
            )
            inner = [f"{sql} as {name}" for name, sql in by.items()]
            inner += ["count(*) as n", *(f"{sql} as t{n}" for n, sql in enumerate(terms))]
            outer = [*map(exact_sql.label, keys), "n", *(f"t{n}::varchar" for n in range(len(terms)))]
            outer += ["if(list_bool_or(doubts), doubts, null)", "checks"]
            inner += [f"[{doubts}]::boolean[] as doubts", f"[{checked}] as checks"]
            grouping = f"group by {commas(map(str, range(1, len(by) + 1)))}" if by else ""
            rows = self._engine.rows(
                f"select {commas(outer)} from (select {commas(inner)} from {self._relation} {grouping})"
            )
            failed = {place for row in rows if row[-2] for place, flag in enumerate(row[-2]) if flag}
            if not failed:
                return rows
            if len(self._terms) in failed:
                checked = commas(
                    f"(count(*) filter ({test}), min({text}) filter ({test} and not {exact_sql.is_not_finite(text)}))"
                    for _, test, text, _ in self._checks
                )
            self._terms = [(place, weight, ways[n in failed :]) for n, (place, weight, ways) in enumerate(self._terms)]

    def _is_deleted(self, flag: str, name: str) -> bool:
        if (deleted := truth.FLAG.read(flag)) is None and flag.strip():
            advice = f"say which rows to leave out, as in {name}{{_ is not null}}"
            raise TieoutError(f"{self._label}: '{name}' is not a flag of true and false; {advice}", detail=flag)
        return bool(deleted)
