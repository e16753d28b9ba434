"""Reading the other system's answer, so that its groups and figures can be held against ours."""

from dataclasses import replace
from decimal import Decimal

from tieout.checks.totals import Answer
from tieout.control_totals import exact_sql
from tieout.control_totals.sheet import Figure, Sheet, order
from tieout.control_totals.summing import Tally
from tieout.diff import formulas
from tieout.diff.inputs import Input
from tieout.diff.single_table import STAND_INS, Reader, family_of
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.equality import names
from tieout.equality.sums import EXACTLY
from tieout.equality.text_formats import TextFormat
from tieout.model import truth
from tieout.model.errors import unknown
from tieout.model.options import Options
from tieout.model.totals import FORMAT
from tieout.model.types import NUMERIC, Column, Family, Side, Type, Typing
from tieout.sources.table import Spec

_NULL_WORDS = ("NULL", "null", "\\N", "(null)")  # as database clients print it


def answer(ours: Sheet, spec: Spec, engine: Engine) -> Answer:
    input = Input(Side.BEFORE, spec, Options(), engine)
    width, found = len(ours.families), _paired(ours, input)
    measures = [place for place, name in enumerate(ours.columns[width:]) if name in found]
    families = [*ours.families, *(_family(ours, place) for place in measures)]
    wanted = [found[name] for name in ours.columns if name in found]
    labels = [{group[place] for group in ours.groups} for place in range(width)]
    rows = _labelled(input, wanted, families, engine)
    guarded = [_guarded(known, {row[place] for row in rows}) for place, known in enumerate(labels)]
    theirs = Tally(ours.request)
    for row in rows:
        group = tuple(_label(*each) for each in zip(row, labels, guarded, families, strict=False))
        figures: list[Figure] = [
            Decimal(text) if formulas.is_plain_number(text) else None if text in ("", *_NULL_WORDS) else text
            for text in row[width:]
        ]
        if group in theirs.groups:  # NULL and empty text are one group here, and two in most databases
            figures = [*map(_added, theirs.groups.pop(group), figures)]
        theirs.add(group, figures)
    result = Answer(
        keys=ours.columns[:width],
        groups=len(ours.groups.keys() | theirs.groups.keys()),
        only_theirs=sorted(theirs.groups.keys() - ours.groups.keys(), key=order),
        only_ours=[group for group in ours.groups if group not in theirs.groups],
        lacking=[name for name in ours.columns[width:] if name not in found],
        unused=[name for name in input.names if name not in found.values()],
        notes=ours.notes + input.notes(),
        nothing_selected=ours.filtered and not any(figures[0] for figures in ours.groups.values()),
    )
    for at, place in enumerate(measures):
        result.differing[ours.columns[width + place]] = [
            (group, _shown(other[at]), _shown(own[place]))
            for group, own in ours.groups.items()
            if (other := theirs.groups.get(group)) and not _agree(ours, place, own[place], other[at])
        ]
    engine.check_inputs_unchanged()
    return result


def _paired(ours: Sheet, input: Input) -> dict[str, str]:
    """Their name for each of our columns: the old system's, the new one's, or as it was written to a file."""
    request, found = ours.request, dict[str, str]()
    targets = [*(each.target for each in request.groups), "count", *(each.target for each in request.sums)]
    for spellings in (ours.columns, list(map(formulas.guarded, ours.columns)), targets):
        open = {spelling: name for spelling, name in zip(spellings, ours.columns, strict=True) if name not in found}
        free = [name for name in input.names if name not in found.values()]
        found |= {open[spelling]: theirs for spelling, theirs in names.pair(open, free).items()}
    for name in ours.columns[: len(request.groups)] if found else ours.columns:
        if name not in found:
            raise unknown("column", name, input.names, place=input.label)
    return found


def _family(ours: Sheet, place: int) -> Family:
    return Family.TEXT if any(isinstance(figures[place], str) for figures in ours.groups.values()) else Family.DECIMAL


def _labelled(input: Input, wanted: list[str], families: list[Family], engine: Engine) -> list[tuple[str, ...]]:
    reader = Reader(input, [(name, Typing.UNTYPED) for name in wanted], engine)
    read_as = {
        pair: Family.DECIMAL if family in NUMERIC else family_of(Column("", Type(family, "")))
        for pair, family in zip(reader.pairs, families, strict=True)
    }
    reader.survey([pair for pair, family in read_as.items() if family is Family.DECIMAL])
    for pair, family in read_as.items():
        reading = reader.reading(pair)
        if reader.is_open(pair, family) and TextFormat.COMMA_OR_GROUP not in reading.shapes:
            pair.readings[reader.side] = replace(reading, decimal_mark=".")  # as every database prints 1.234
    as_text = (Family.BINARY, Family.NESTED)
    reader.read_as({pair: STAND_INS[Family.TEXT if family in as_text else family] for pair, family in read_as.items()})
    reader.refuse_guesses()
    return engine.rows(f"select {commas(exact_sql.label(reader.value(pair)) for pair in read_as)} from {reader.rows()}")


def _guarded(ours: set[str], theirs: set[str]) -> dict[str, str]:
    """Our labels by their spelling in a file of ours. A bare formula shows that their answer is no such file."""
    if any(formulas.guarded(label) != label and not label.startswith("'") for label in theirs):
        return {}
    return {formulas.guarded(label): label for label in ours}


def _label(text: str, known: set[str], guarded: dict[str, str], family: Family) -> str:
    if text in known or text in guarded:
        return guarded.get(text, text)
    if family in NUMERIC and (flag := truth.FLAG.read(text)) is not None:  # their boolean, and our 0 or 1
        return str(int(flag))
    if family is Family.BINARY and text not in _NULL_WORDS:
        return text.removeprefix("\\x").removeprefix("0x").upper()
    return "" if text in _NULL_WORDS else text


def _added(one: Figure, other: Figure) -> Figure:
    if isinstance(one, Decimal) and isinstance(other, Decimal):
        return EXACTLY.add(one, other)
    return other if one is None else one if other is None else f"{one} and {other}"


def _agree(ours: Sheet, place: int, own: Figure, theirs: Figure) -> bool:
    """Their figure is ours in full, as a query gives it, or as a file of ours has it."""
    if own == theirs:
        return True
    if not (isinstance(own, Decimal) and isinstance(theirs, Decimal)):
        return isinstance(own, str) and formulas.guarded(own) == theirs
    if ours.request.sums[place - 1].after not in (None, FORMAT):  # engines divide to different lengths
        return ours.written(own, place) == ours.written(theirs, place)
    return theirs == Decimal(ours.written(own, place))


def _shown(figure: Figure) -> str | None:
    return f"{EXACTLY.normalize(figure):f}" if isinstance(figure, Decimal) else None if figure is None else str(figure)
