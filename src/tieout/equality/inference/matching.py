"""Finding which text formats occur in a column: among its first rows in Python, and among all of them in SQL."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from tieout.engine import Engine
from tieout.engine.sql import all_of, case, commas, matches
from tieout.equality import numbers, times
from tieout.equality.text_formats import EVERY_FORMAT, NO_FORMAT, PATTERNS, TextFormat, has_format, patterns

SAMPLE_ROWS = 2048
# Formats that wrap another, as (3.25) wraps 3.25, each with a function that gives SQL for the text within.
WRAPPERS = {TextFormat.DECORATED: numbers.undecorated, TextFormat.THEN_ZONE: times.without_zone}
_WITH_PATTERN = EVERY_FORMAT & ~(TextFormat.OTHER | TextFormat.PADDED)
# Every format starts like this. Testing it first spares most words the trial of each pattern.
_could_have_format = re.compile(r"[-.,0-9(−０-９－．，]|(?i:n/?a$|null$|[a-z]{3,9},?  ?[0-9])|\\N$").match


@dataclass(frozen=True)
class Sample:
    """The text formats among a column's first rows."""

    text_formats: TextFormat
    rows: int  # how many were read: over SAMPLE_ROWS if the column may have more

    @property
    def is_complete(self) -> bool:
        """Whether the sample has all the column's formats: it read all rows, and none wraps another, like (3.25)."""
        return self.rows <= SAMPLE_ROWS and not any(wrapper in self.text_formats for wrapper in WRAPPERS)


def sample(engine: Engine, relation: str, texts: Sequence[str]) -> list[Sample]:
    """The text formats in the first rows of each of these SQL expressions over the relation."""
    if not texts:
        return []
    rows = engine.rows(f"select {commas(texts)} from {relation} limit {SAMPLE_ROWS + 1}")
    columns = zip(*rows, strict=True) if rows else [()] * len(texts)
    return [Sample(formats_of(set(cells) - {None}), len(rows)) for cells in columns]


def formats_of(cells: Iterable[str]) -> TextFormat:
    """The text formats of some strings: "12" and " 1.5" give WHOLE | POINT | PADDED."""
    found = NO_FORMAT
    is_known = _matcher(found)
    for cell in cells:
        if is_known(cell):
            continue
        bare = cell.strip(" ")
        format = TextFormat.OTHER
        if _could_have_format(bare):
            format = next((each for each in PATTERNS if _matcher(each)(bare)), TextFormat.OTHER)
        if bare != cell:
            format |= TextFormat.PADDED
        if format not in found:
            found |= format
            is_known = _matcher(found)
    return found


@cache
def _matcher(formats: TextFormat) -> Callable[[str], re.Match[str] | None]:
    """A function that tests whether a string has one of these formats."""
    return re.compile("|".join(patterns(formats)) or "(?!)").fullmatch


def scan(engine: Engine, relation: str, texts: Sequence[str], known: Sequence[TextFormat]) -> list[TextFormat]:
    """Every text format of each of these SQL expressions, including inner ones, such as that of 3.25 in (3.25).

    `known` has the formats that each is already known to have. A cell of such a format costs a single match.
    """
    found = _scan_once(engine, relation, texts, known)
    for wrapper, unwrapped in WRAPPERS.items():
        positions = [n for n, formats in enumerate(found) if wrapper in formats]
        cells = commas(f"{unwrapped(f'trim({texts[n]})')} as t{n}" for n in positions)
        rows = f"(select {cells} from {relation})"
        within = _scan_once(engine, rows, [f"t{n}" for n in positions], [found[n] for n in positions])
        for n, formats in zip(positions, within, strict=True):
            found[n] = formats
    return found


def _scan_once(engine: Engine, relation: str, texts: Sequence[str], known: Sequence[TextFormat]) -> list[TextFormat]:
    """Each SQL expression's `known` formats, plus those of its other cells.

    It does not look inside (3.25) and the like.
    """
    if not texts:
        return []
    tests = list(map(_is_known_sql, texts, known))
    rows = f"{relation} where not {all_of(tests)}"
    # Compiling every pattern takes longer than a scan of some thousand rows. So it is done not at all if every cell
    # has a known format, and else once, for the unknown cells of all columns stacked into one.
    if all(formats in _WITH_PATTERN for formats in known) and not engine.rows(f"select 1 from {rows} limit 1"):
        return list(known)
    unknown = commas(f"if({test}, null, {text})" for test, text in zip(tests, texts, strict=True))
    query = f"""
        select n, bit_or({_format_sql("cell")})
        from (select unnest(range({len(texts)})) as n, unnest([{unknown}]) as cell from {rows})
        where cell is not null
        group by n
    """
    found = dict(engine.rows(query))
    return [formats | TextFormat(found.get(n, 0)) for n, formats in enumerate(known)]


def _is_known_sql(text: str, known: TextFormat) -> str:
    """SQL for whether a cell is NULL or has one of the known formats."""
    return f"({text} is null or {has_format(text, known)})" if patterns(known) else f"({text} is null)"


def _format_sql(text: str) -> str:
    """SQL for a cell's TextFormat, as a number."""
    padded = f"{text} like ' %' or {text} like '% '"
    bare = f"if({padded}, trim({text}), {text})"
    which = case(*((matches(bare, pattern), f"{format:d}") for format, pattern in PATTERNS.items()))
    has_any = matches(bare, *PATTERNS.values())
    return f"if({padded}, {TextFormat.PADDED:d}, 0) | if({has_any}, {which}, {TextFormat.OTHER:d})"
