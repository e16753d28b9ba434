"""Settling how each column of text is read, with no more scanning than the outcome needs.

Text that stands against a typed column is surveyed before anything is hashed. Text against text is
first hashed as it is: if the sides are then the same, so is their evidence, and no reading matters.
Otherwise its reading is taken from the suspect rows, and confirmed on all rows wherever a verdict
or a total turns on it.
"""

from collections.abc import Sequence
from dataclasses import replace

from tieout.diff.conditions import open_reading
from tieout.diff.differences import Diff
from tieout.diff.inputs import Input
from tieout.diff.pairing import Plan
from tieout.diff.pairs import Pair, State, valued
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.equality import names, nested
from tieout.equality.inference import Inference, TextColumn
from tieout.equality.text_formats import (
    AMBIGUOUS,
    COMMA_EVIDENCE,
    EITHER_MARK,
    MACHINE_NUMBERS,
    NO_FORMAT,
    NUMBERS,
    POINT_EVIDENCE,
    TIMES,
    ColumnFormat,
    TextFormat,
    holds_only,
)
from tieout.model.types import NUMBER_TEXT, NUMERIC, TEMPORAL, TEXT, Family, Side, Typing

BEFORE, AFTER = Side
_NEEDS_NO_EVIDENCE = TextFormat.ISO | TextFormat.ISO_NANOS | TextFormat.ZONED
Shapes = dict[Side, dict[Pair, TextFormat]]


def settle_against_types(plan: Plan, engine: Engine, *, on_servers: bool = True) -> None:
    """Without `on_servers`, the numbers that stay on a server are not measured."""
    if any(pair.rule.type.family in (Family.NESTED, Family.MIXED) for pair in plan.pairs):
        nested.install(engine)
    typed = [pair for pair in plan.pairs if pair.rule.type.family in NUMERIC | TEMPORAL | {Family.MIXED}]
    for side, input in plan.inputs.items():
        pairs = [pair for pair in typed if pair.columns[side].type.family in (Family.TEXT, Family.MIXED)]
        long = [pair for pair in typed if pair.columns[side].type == NUMBER_TEXT]
        for pair in long:
            pair.readings[side] = replace(MACHINE_NUMBERS, digits=pair.columns[side].digits)
        long = [pair for pair in long if not pair.columns[side].digits]
        if input.rows_stay_remote and long:
            lengths = input.aggregates.number_lengths(input.positions(long)) if on_servers else None
            for pair, digits in zip(long, lengths, strict=True) if lengths else ():
                pair.readings[side] = replace(MACHINE_NUMBERS, digits=digits)
            long = []
        if not (pairs or long):
            continue
        if not input.table.on_server:
            input.table.scan()
        engine.stage(f"Surveying {input.label}")
        inference = _all_rows(input, pairs + long, engine)
        formats = _with_shared_point(input, inference.formats(pairs)) | inference.machine_numbers(long)
        numeric = [
            p for p in formats if p.rule.type.family in NUMERIC and p.columns[side].type.family is not Family.MIXED
        ]
        unmeasured = {pair: formats[pair] for pair in numeric if not formats[pair].digits}
        for pair, format in (formats | inference.with_digits(unmeasured)).items():
            pair.readings[side] = format
    for pair in typed:
        pair.choose_rule()


def _with_shared_point(input: Input, formats: dict[Pair, ColumnFormat]) -> dict[Pair, ColumnFormat]:
    """A side's formats, where a column of cells like 45.125 takes the decimal point from the other columns.

    That needs a comma-separated file, another column that shows a decimal point, such as 3.12, and no comma in
    any of the numbers.
    """
    with_comma = COMMA_EVIDENCE | TextFormat.COMMA_OR_GROUP
    shows_point = any(each.decimal_mark == "." and each.shapes & POINT_EVIDENCE for each in formats.values())
    has_comma = any(each.shapes & with_comma for each in formats.values())
    if input.table.plain_delimiter != "," or has_comma or not shows_point:
        return formats
    return {
        pair: replace(each, decimal_mark=".") if each.mark_is_open and not each.weak_mark else each
        for pair, each in formats.items()
    }


def has_two_spellings(cells: str, pair: Pair, side: Side, engine: Engine) -> bool:
    """Whether a side spells one value in two ways, such as 1.1 and 1.10."""
    raw, value = pair.raw(side), pair.value(side)
    grouped = f"from {valued(cells, [pair], side)} where {value} is not null group by {value}"
    return bool(engine.rows(f"select 1 {grouped} having min({raw}) <> max({raw}) limit 1"))


def _text(pair: Pair, side: Side) -> str:
    raw = pair.text(side)
    text = f"if({raw}[1] = 's', {raw}[2:], null)" if pair.columns[side].type.family is Family.MIXED else raw
    against_untyped = any(column.typing is Typing.UNTYPED for column in pair.columns.values())
    return f"nullif({text}, '')" if against_untyped and pair.columns[side].typing is not Typing.UNTYPED else text


def text_column(input: Input, pair: Pair, text: str) -> TextColumn:
    """One side's column of a pair, for type inference over all the side's rows. `text` is SQL for its cells."""
    if input.table.on_server or pair.columns[input.side].type != TEXT:
        return TextColumn(text)
    (position,) = input.positions([pair])
    return TextColumn(text, pair.raw(input.side), input.specimens.get(position))


def _all_rows(input: Input, pairs: Sequence[Pair], engine: Engine) -> Inference[Pair]:
    """Type inference over all the rows of one side, including those that a filter leaves out."""
    columns = {pair: text_column(input, pair, _text(pair, input.side)) for pair in pairs}
    return Inference(engine, input.rows(pairs, filtered=False), columns, input.spec.read_options)


class TextAgainstText:
    """The pairs in which neither side has a type for numbers, or for dates."""

    def __init__(self, diff: Diff) -> None:
        self._diff, self._engine = diff, diff.engine
        self._pairs = [
            pair
            for pair in diff.plan.pairs
            if not pair.terms.read_as
            and all(c.type.family is Family.TEXT and c.typing is not Typing.TYPED for c in pair.columns.values())
        ]
        self._candidates: dict[Side, Inference[Pair]] = {}  # over each side's candidate rows
        self._candidate_formats: Shapes = {}
        self._confirmed: set[Pair] = set()
        self._spellings_checked: set[Pair] = set()

    def settle(self, *, thoroughly: bool = False) -> None:
        self._engine.stage("Reading numbers and dates in text")
        inputs = self._diff.plan.inputs
        all_rows = self._diff.candidates.everything and not any(input.filters for input in inputs.values())
        self._candidates = {side: self._over_candidates(inputs[side], all_rows=all_rows) for side in Side}
        sampled = {side: inference.sample() for side, inference in self._candidates.items()}
        pairs = [pair for pair in self._pairs if _could_be_by_value(pair, sampled)]
        self._candidate_formats = {side: inference.text_formats(pairs) for side, inference in self._candidates.items()}
        if all_rows:
            self._confirmed = set(pairs)
            self._adopt(pairs, self._candidate_formats, self._candidates)
        else:
            pairs = [pair for pair in pairs if _could_be_by_value(pair, self._candidate_formats)]
            doubtful = [pair for pair in pairs if thoroughly or self._needs_all_rows(pair)]
            # Rows that were not looked at may hold anything.
            guessed = [pair for pair in pairs if pair not in doubtful]
            self._adopt(guessed, self._candidate_formats, self._candidates, unseen=TextFormat.OTHER)
            self._confirm(doubtful)
        self._check_spellings([p for p in pairs if p.is_key and any(s & ~TextFormat.WHOLE for s in self._shapes(p))])

    def identical_text_can_differ(self) -> bool:
        """Whether one text means two things, as 03/04/2026 does in a day-first and a month-first file."""
        for pair in self._pairs:
            before, after = pair.readings.values()
            shared = before.shapes & after.shapes if pair.by_value else NO_FORMAT
            self._refuse_weak_disagreement(pair, shared)
            if shared & TIMES and before.first_year != after.first_year:
                return True
            if shared & EITHER_MARK and {before.decimal_mark, after.decimal_mark} == {".", ","}:
                return True
            orders = {before.date_order, after.date_order}
            if TextFormat.EITHER_FIRST in shared and orders == {"dmy", "mdy"}:
                return True
            if TextFormat.DOTTED in shared and len(orders) == 2 and "mdy" in orders:
                return True
        return False

    def _refuse_weak_disagreement(self, pair: Pair, shared: TextFormat) -> None:
        """Raise if a few cells hint that one side means by the shared shapes what the other does not."""
        readings = pair.readings.values()
        marks = {each.decimal_mark or each.weak_mark for each in readings} if shared & EITHER_MARK else set()
        days = shared & (TextFormat.EITHER_FIRST | TextFormat.DOTTED)
        orders = {each.date_order or each.weak_order for each in readings} if days else set()
        for side, reading in pair.readings.items():
            if (marks == {".", ","} and reading.mark_is_open) or (orders == {"dmy", "mdy"} and reading.order_is_open):
                raise open_reading(self._diff.plan.inputs[side].label, pair.columns[side].name, reading)

    def revise_after_matching(self) -> bool:
        """Confirm each reading that made two spellings equal. True if one fell, and matching must be redone."""
        pairs = [pair for pair in self._diff.changed_columns if pair.by_value]
        if not pairs:
            return False
        flags = commas(f"bool_or({pair.state} in ({State.RESPELT:d}, {State.TOLERATED:d}))" for pair in pairs)
        found = self._engine.row(f"select {flags} from {self._diff.matched}")
        respelt = [pair for pair, flag in zip(pairs, found, strict=True) if flag]
        self._confirm([pair for pair in respelt if pair not in self._confirmed])
        self._check_spellings([pair for pair in respelt if not pair.terms.tolerance])
        return not all(pair.by_value for pair in respelt)

    def _needs_all_rows(self, pair: Pair) -> bool:
        before, after = self._both(self._candidate_formats, pair)
        has_no_total = pair.is_key or (names.id_like(pair.name) and self._diff.options.thresholds.skip_id_like_totals)
        return (before | after) not in _NEEDS_NO_EVIDENCE and not (before | after == TextFormat.WHOLE and has_no_total)

    def _confirm(self, pairs: list[Pair]) -> None:
        """Survey all rows. Those of `after` are those of `before`, less its suspects, and its own."""
        if not pairs:
            return
        self._confirmed.update(pairs)
        inputs, candidate = self._diff.plan.inputs, self._candidate_formats
        self._candidates[AFTER] = self._over_candidates(inputs[AFTER], all_rows=False)  # they may have changed
        inferences = {**self._candidates, BEFORE: _all_rows(inputs[BEFORE], pairs, self._engine)}

        def scanned(side: Side) -> dict[Pair, TextFormat]:
            return inferences[side].text_formats(
                expected=candidate[side],
                give_up=lambda pair, found: not _could_be_by_value(pair, {side: {pair: found}}),
            )

        shapes = {BEFORE: scanned(BEFORE)}
        for pair in pairs:
            self._demote(pair)
        pairs = [pair for pair in pairs if _could_be_by_value(pair, shapes)]
        same_options = inputs[BEFORE].spec.read_options == inputs[AFTER].spec.read_options
        alike = same_options and not any(input.filters for input in inputs.values())
        maybe_gone = {pair: candidate[BEFORE][pair] & ~candidate[AFTER][pair] for pair in pairs}
        if alike and all(_settles_nothing(maybe_gone[pair], shapes[BEFORE][pair]) for pair in pairs):
            shapes[AFTER] = {pair: shapes[BEFORE][pair] | candidate[AFTER][pair] for pair in pairs}
        elif pairs:
            inferences[AFTER] = _all_rows(inputs[AFTER], pairs, self._engine)
            shapes[AFTER] = scanned(AFTER)
        self._adopt(pairs, shapes, inferences)

    def _check_spellings(self, pairs: list[Pair]) -> None:
        """Two spellings of one number on one side, such as versions 1.1 and 1.10, show a column of codes."""
        pairs = [pair for pair in pairs if pair.by_value is Family.DECIMAL and pair not in self._spellings_checked]
        self._spellings_checked.update(pairs)
        for pair in pairs:
            for side in Side:
                cells = self._diff.plan.inputs[side].rows([pair], filtered=False)
                if pair.by_value and has_two_spellings(cells, pair, side, self._engine):
                    self._demote(pair)

    def _adopt(
        self, pairs: list[Pair], shapes: Shapes, inferences: dict[Side, Inference[Pair]], unseen: TextFormat = NO_FORMAT
    ) -> None:
        for pair in pairs:
            before, after = self._both(shapes, pair)
            holds = holds_only(before | after)
            pair.by_value = holds if holds is not Family.TEXT and _could_be_by_value(pair, shapes) else None
            for side, input in self._diff.plan.inputs.items():
                pair.readings[side] = ColumnFormat.of(shapes[side][pair] | unseen, input.spec.read_options)
            if pair.by_value and not unseen:
                self._weigh(pair, inferences)
        numeric = [pair for pair in pairs if pair.by_value is Family.DECIMAL]
        for side, inference in inferences.items():
            for pair, format in inference.with_digits({pair: pair.readings[side] for pair in numeric}).items():
                pair.readings[side] = format
        for pair in pairs:
            pair.choose_rule()

    def _weigh(self, pair: Pair, inferences: dict[Side, Inference[Pair]]) -> None:
        """Drop weak evidence. AFTER needs no scan where it is BEFORE but for candidate rows, and both are strong."""
        before = pair.readings[BEFORE] = inferences[BEFORE].without_weak_evidence(pair, pair.readings[BEFORE])
        after, candidates = pair.readings[AFTER], self._candidates[AFTER]
        if not after.shapes & AMBIGUOUS:
            return
        if inferences[AFTER] is candidates and not self._diff.candidates.everything:
            alike = (before.decimal_mark, before.date_order) == (after.decimal_mark, after.date_order)
            is_strong = not (before.weak_mark or before.weak_order)
            if alike and is_strong and candidates.without_weak_evidence(pair, after) == after:
                return
        all_rows = _all_rows(self._diff.plan.inputs[AFTER], [pair], self._engine)
        pair.readings[AFTER] = all_rows.without_weak_evidence(pair, after)

    def _demote(self, pair: Pair) -> None:
        pair.by_value = None
        pair.choose_rule()

    def _shapes(self, pair: Pair) -> list[TextFormat]:
        return [reading.shapes & NUMBERS for reading in pair.readings.values()]

    def _both(self, shapes: Shapes, pair: Pair) -> list[TextFormat]:
        return [shapes[side][pair] for side in Side]

    def _over_candidates(self, input: Input, *, all_rows: bool) -> Inference[Pair]:
        """Type inference over one side's candidate rows. `all_rows` says that those are all the rows it has."""
        texts = {pair: _text(pair, input.side) for pair in self._pairs}
        columns = {pair: text_column(input, pair, sql) if all_rows else TextColumn(sql) for pair, sql in texts.items()}
        return Inference(self._engine, self._diff.candidates.relations[input.side], columns, input.spec.read_options)


def _could_be_by_value(pair: Pair, shapes: Shapes) -> bool:
    """Whether nothing seen so far speaks against it. Only untyped text can be numbers, or have NULL words."""
    every = NO_FORMAT
    for side, found in shapes.items():
        if pair.columns[side].typing is not Typing.UNTYPED and TextFormat.NULL_WORD in found[pair]:
            return False
        every |= found[pair]
    holds = holds_only(every)
    if holds is Family.DECIMAL:
        return all(column.typing is Typing.UNTYPED for column in pair.columns.values())
    return holds is Family.TIMESTAMP or every in TextFormat.NULL_WORD


def _settles_nothing(doubtful: TextFormat, column: TextFormat) -> bool:
    """Whether a column reads the same with or without the doubtful shapes."""
    return not doubtful or not column & AMBIGUOUS
