"""Finding out what a column of text holds."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from tieout.engine import Engine
from tieout.engine.sql import all_of, case, commas, matches
from tieout.equality import numbers, times
from tieout.equality.text_formats import (
    COMMA_EVIDENCE,
    EITHER_MARK,
    EVERY_FORMAT,
    EXPONENTS,
    MOST_DEPENDING_PER_SETTLING,
    NO_FORMAT,
    NUMBERS,
    PATTERNS,
    POINT_EVIDENCE,
    TIMES,
    ColumnFormat,
    TextFormat,
    is_weak,
    patterns,
    shown_mark,
    shown_order,
)
from tieout.model.options import ReadOptions
from tieout.model.types import Family

_SAMPLE_ROWS = 2048
_PATTERNED = EVERY_FORMAT & ~(TextFormat.OTHER | TextFormat.PADDED)
_SAME_EITHER_WAY = "(?:" + "|".join(f"0?{n}[-/.]0?{n}" for n in range(1, 13)) + ")[-/.].*"  # such as 01/01/1900
_WITHIN = {
    TextFormat.DRESSED: numbers.undressed,
    TextFormat.THEN_ZONE: times.without_zone,
}  # whose insides have shapes too


def sample(engine: Engine, relation: str, texts: Sequence[str]) -> tuple[list[TextFormat], bool]:
    """The shapes among each text's first rows, and whether those are all its shapes."""
    if not texts:
        return [], True
    rows = engine.rows(f"select {commas(texts)} from {relation} limit {_SAMPLE_ROWS + 1}")
    columns = zip(*rows, strict=True) if rows else [()] * len(texts)
    seen = [formats_of(set(cells) - {None}) for cells in columns]
    return seen, len(rows) <= _SAMPLE_ROWS and not any(outer in shapes for outer in _WITHIN for shapes in seen)


def scan(engine: Engine, relation: str, texts: Sequence[str], seen: Sequence[TextFormat]) -> list[TextFormat]:
    """Every shape of each text. A cell of a shape that was `seen` before costs a single match."""
    found = _scan(engine, relation, texts, seen)
    for outer, inner in _WITHIN.items():
        places = [place for place, shapes in enumerate(found) if outer in shapes]
        cells = commas(f"{inner(f'trim({texts[place]})')} as t{place}" for place in places)
        rows = f"(select {cells} from {relation})"
        within = _scan(engine, rows, [f"t{n}" for n in places], [found[n] for n in places])
        for place, shapes in zip(places, within, strict=True):
            found[place] = shapes
    return found


def _scan(engine: Engine, relation: str, texts: Sequence[str], seen: Sequence[TextFormat]) -> list[TextFormat]:
    if not texts:
        return []
    # Compiling every pattern takes longer than a scan of some thousand rows: it is done once, or not at all.
    known = list(map(_is_known, texts, seen))
    rows = f"{relation} where not {all_of(known)}"
    if all(shapes in _PATTERNED for shapes in seen) and not engine.rows(f"select 1 from {rows} limit 1"):
        return list(seen)
    strange = commas(f"if({test}, null, {text})" for test, text in zip(known, texts, strict=True))
    cells = f"(select unnest(range({len(texts)})) as place, unnest([{strange}]) as cell from {rows})"
    found = dict(engine.rows(f"select place, bit_or({_shape('cell')}) from {cells} where cell is not null group by 1"))
    return [shapes | TextFormat(found.get(place, 0)) for place, shapes in enumerate(seen)]


def survey(engine: Engine, relation: str, texts: Sequence[str]) -> list[TextFormat]:
    seen, complete = sample(engine, relation, texts)
    return seen if complete else scan(engine, relation, texts, seen)


def weighed(engine: Engine, rows: str, text: str, reading: ColumnFormat, read_options: ReadOptions) -> ColumnFormat:
    """The reading, less a decimal mark or date order that too few of the cells show. What the user said then counts.

    `rows` must be the column's own rows, and not specimens of them.
    """
    shapes = reading.shapes
    if not shapes & (EITHER_MARK | TextFormat.EITHER_FIRST | TextFormat.DOTTED):
        return reading
    if TextFormat.PADDED in shapes:
        text = f"trim({text})"
    for outer, inner in _WITHIN.items():
        text = inner(text) if outer in shapes else text

    mark, order = shown_mark(shapes), shown_order(shapes)
    if mark and mark != read_options.decimal_mark and shapes & EITHER_MARK:
        settles = matches(text, *patterns(shapes & (POINT_EVIDENCE | COMMA_EVIDENCE)))
        if _too_few(engine, rows, settles, matches(text, *patterns(shapes & EITHER_MARK))):
            reading = replace(reading, decimal_mark=read_options.decimal_mark, weak_mark=mark)
    either = shapes & (
        TextFormat.EITHER_FIRST | (TextFormat.DOTTED if "mdy" in (order, read_options.date_order) else NO_FORMAT)
    )
    if order and order != read_options.date_order and either:
        settles = matches(text, *patterns(shapes & (TextFormat.DAY_FIRST | TextFormat.MONTH_FIRST)))
        depends = f"{matches(text, *patterns(either))} and not {matches(text, _SAME_EITHER_WAY)}"
        if _too_few(engine, rows, settles, depends):
            reading = replace(reading, date_order=read_options.date_order, weak_order=order)
    return reading


def _too_few(engine: Engine, rows: str, settles: str, depends: str) -> bool:
    """Most columns have enough evidence for all their rows in the first few, and the count stops there."""
    enough = engine.value(f"select count(*) from {rows}") // MOST_DEPENDING_PER_SETTLING + 1
    settling = engine.value(f"select count(*) from (select 1 from {rows} where {settles} limit {enough})")
    return settling < enough and is_weak(settling, engine.value(f"select count(*) from {rows} where {depends}"))


def with_digits(
    engine: Engine, relation: str, texts: Sequence[str], readings: Sequence[ColumnFormat]
) -> list[ColumnFormat]:
    """The readings, with the length of each text's longest number."""
    if not texts:
        return []
    found = engine.row(f"select {commas(map(most_digits, texts, readings))} from {relation}")
    return [replace(reading, digits=(d[0], d[1])) for reading, d in zip(readings, found, strict=True)]


def most_digits(text: str, reading: ColumnFormat) -> str:
    """An aggregate: the most digits before the mark, and after it."""
    number = numbers.plain(f"trim({text})" if TextFormat.PADDED in reading.shapes else text, reading)
    whole, places = numbers.digits_of(number, exponents=bool(reading.shapes & EXPONENTS))
    return f"[coalesce(max({whole}), 0), coalesce(max({places}), 0)]"


def holds_only(shapes: TextFormat) -> Family:
    """Whether a column holds nothing but numbers, nothing but times, or anything else."""
    values = shapes & ~TextFormat.NULL_WORD
    if values and values in NUMBERS:
        return Family.DECIMAL
    return Family.TIMESTAMP if values and values in TIMES else Family.TEXT


def _is_known(text: str, seen: TextFormat) -> str:
    return f"({text} is null" + (f" or {matches(text, *patterns(seen))})" if patterns(seen) else ")")


def _shape(text: str) -> str:
    """Its Shape, as a number."""
    padded = f"{text} like ' %' or {text} like '% '"
    bare = f"if({padded}, trim({text}), {text})"
    each = case(*((matches(bare, pattern), f"{shape:d}") for shape, pattern in PATTERNS.items()))
    known = matches(bare, *PATTERNS.values())
    return f"if({padded}, {TextFormat.PADDED:d}, 0) | if({known}, {each}, {TextFormat.OTHER:d})"


def formats_of(cells: Iterable[str]) -> TextFormat:
    found = NO_FORMAT
    known = _compiled(found)
    for cell in cells:
        if known(cell):
            continue
        bare = cell.strip(" ")
        shape = TextFormat.OTHER
        if _could_have_shape(bare):
            shape = next((shape for shape in PATTERNS if _compiled(shape)(bare)), TextFormat.OTHER)
        if bare != cell:
            shape |= TextFormat.PADDED
        if shape not in found:
            found |= shape
            known = _compiled(found)
    return found


# Every shape starts so. It spares most words the trial of each pattern.
_could_have_shape = re.compile(r"[-.,0-9(−０-９－．，]|(?i:n/?a$|null$|[a-z]{3,9},?  ?[0-9])|\\N$").match


@cache
def _compiled(shapes: TextFormat) -> Callable[[str], re.Match[str] | None]:
    return re.compile("|".join(patterns(shapes)) or "(?!)").fullmatch
