"""What settles an ambiguous value: the decimal mark, or the order of day and month, that its column shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tieout.engine import Engine
from tieout.engine.sql import case, commas, let, matches
from tieout.equality import amounts
from tieout.equality.text_formats import COMMA_EVIDENCE, EITHER_MARK, POINT_EVIDENCE, TextFormat, is_weak, patterns
from tieout.loading import values
from tieout.loading.contract import NUMBERS, TIMES, Contract, Rules
from tieout.loading.incoming import Incoming
from tieout.loading.values import OPEN, Branch
from tieout.model.assumptions import Assumption
from tieout.model.wording import counted

_SHOWN_BY = {".": POINT_EVIDENCE, ",": COMMA_EVIDENCE, "dmy": TextFormat.DAY_FIRST, "mdy": TextFormat.MONTH_FIRST}
_AMERICAN_SPREADSHEET_DAY = "(?:[1-9]/[0-9]{1,2}/[0-9]{4}|[0-9]{2}/[1-9]/[0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2})( .*)?"


@dataclass(frozen=True)
class Evidence:
    """The cells of one column, counted by what they show of its decimal mark or date order."""

    shown: dict[str, int]  # for each mark or order, the cells that can only be read in that way
    ambiguous: int  # 1,234 and 03/04/2026
    dotted: int  # 03.04.2026, which is day first unless its column shows otherwise

    @property
    def choice(self) -> str | None:
        """The mark or order that enough cells show and none contradicts. OPEN if too few show it, or some differ."""
        doubts_dots = "mdy" in self.shown and not is_weak(self.shown["mdy"], self.shown.get("dmy", 0))
        depending = self.ambiguous + self.dotted * doubts_dots
        if len(self.shown) == 1 and not is_weak(sum(self.shown.values()), depending):
            return next(iter(self.shown))
        return OPEN if self.shown and depending else None

    def __str__(self) -> str:
        shown = [f"{counted(cells, 'value shows', 'values show')} '{way}'" for way, cells in self.shown.items()]
        either = self.ambiguous + self.dotted
        return commas(shown + [f"{counted(either, 'value')} could be read either way"] * bool(either))


def settle(names: Sequence[str], incoming: Incoming, contract: Contract, engine: Engine) -> dict[str, str]:
    """The mark or order of each of these columns that has one. What was not stated joins `incoming.assumptions`."""
    settled: dict[str, str] = {}
    unsure = {}
    for name in names:
        rules = contract.columns[name]
        stated = rules.decimal_mark or rules.date_order
        if stated and stated != (incoming.settled or {}).get(name):
            settled[name] = stated
        elif rules.type in NUMBERS + TIMES:
            unsure[name] = incoming.typed_in[name], rules
    for name, seen in zip(unsure, gather(list(unsure.values()), incoming.relation, engine), strict=True):
        choice, why = _chosen(name, seen, incoming, contract.columns[name], engine)
        if choice:
            settled[name] = choice
        if assumption := _assumption(name, contract.columns[name], choice, why, seen, incoming.label):
            incoming.assumptions.append(assumption)
    return settled


def _chosen(name: str, seen: Evidence, incoming: Incoming, rules: Rules, engine: Engine) -> tuple[str | None, str]:
    """A column's choice, and the reason. A rejects file keeps its original's, unless its cells now contradict that."""
    carried = (incoming.settled or {}).get(name)
    if carried is None:
        return seen.choice, str(seen)
    if carried == OPEN:
        return OPEN, f"the original file did not settle it, and here {seen}"
    contradicted = bool(seen.shown.keys() - {carried})
    if carried == "dmy" and not (seen.shown or rules.date_order):  # a date that was typed anew may be month first
        retyped = matches(incoming.typed_in[name], _AMERICAN_SPREADSHEET_DAY)
        contradicted = bool(engine.value(f"select bool_or({retyped}) from {incoming.relation}"))
    if contradicted:
        return OPEN, f"the original file had '{carried}', but a spreadsheet may have rewritten these rejects"
    return carried, "the original file of these rejects was read so"


def _assumption(name: str, rules: Rules, choice: str | None, why: str, seen: Evidence, label: str) -> Assumption | None:
    is_open = choice in (None, OPEN) and bool(seen.ambiguous or (choice and seen.dotted))
    if choice is None and seen.dotted and not is_open:
        choice, why = "dmy", "dates with dots are usually day first"
    if not is_open and choice in (None, OPEN, rules.decimal_mark, rules.date_order):
        return None
    return Assumption(
        subject="date_order" if rules.type in TIMES else "decimal_mark",
        choice=OPEN if is_open else str(choice),
        evidence=why,
        option=f"{'date_order' if rules.type in TIMES else 'decimal_mark'} in the contract",
        source=label,
        column=name,
        weak=is_open,
    )


def gather(columns: Sequence[tuple[str, Rules]], relation: str, engine: Engine) -> list[Evidence]:
    """The evidence of each of these columns of text, given as SQL, in one scan where their cells are plain."""
    if not columns:
        return []
    seen = engine.row(f"select {commas(f'histogram({_at_a_glance(*column)})' for column in columns)} from {relation}")
    found: list[Counter[int]] = [Counter(cells or {}) for cells in seen]
    # The full reading takes the engine long to plan, so the columns that need it share one.
    for kinds, full in ((NUMBERS, _of_amount("cell")), (TIMES, _of_time("cell"))):
        if places := [n for n, cells in enumerate(found) if cells[TextFormat.OTHER] and columns[n][1].type in kinds]:
            cells = f"unnest({places}) as place, unnest([{commas(columns[place][0] for place in places)}]) as cell"
            for place, more in engine.rows(
                f"select place, histogram({full}) from (select {cells} from {relation})"
                f" where {_at_a_glance('cell', columns[places[0]][1])} = {TextFormat.OTHER:d} group by place"
            ):
                found[place].update(more or {})
    return [
        Evidence(
            shown={way: cells[shapes] for way, shapes in _SHOWN_BY.items() if cells[shapes]},
            ambiguous=cells[EITHER_MARK] + cells[TextFormat.EITHER_FIRST],
            dotted=cells[TextFormat.DOTTED],
        )
        for cells in found
    ]


def _shown(cell: str, *kinds: TextFormat) -> list[Branch]:
    return [(matches(cell, *patterns(kind)), f"{kind:d}") for kind in kinds]


def _of_amount(cell: str) -> str:
    bare = amounts.undressed(values.trimmed(cell))
    return let("bare", bare, case(*_shown("bare", POINT_EVIDENCE, COMMA_EVIDENCE, EITHER_MARK)))


def _of_time(cell: str) -> str:
    # A zone behind the time says nothing of the order, and would hide the day's shape.
    day = f"regexp_extract({values.with_plain_spaces(values.trimmed(cell))}, '^[0-9][-0-9/.]*')"
    return let(
        "d",
        day,
        case(*_shown("d", TextFormat.DAY_FIRST, TextFormat.MONTH_FIRST, TextFormat.EITHER_FIRST, TextFormat.DOTTED)),
    )


def _at_a_glance(text: str, rules: Rules) -> str:
    """SQL for the shapes that stand for what a cell shows: OTHER for one that needs the full reading."""
    if rules.type in TIMES:
        return f"if({text} not like '20__-%', {TextFormat.OTHER:d}, null)"
    return case(
        (f"{text} is null or not (contains({text}, '.') or contains({text}, ','))", "null"),
        *_shown(text, EITHER_MARK, POINT_EVIDENCE, COMMA_EVIDENCE),
        otherwise=f"{TextFormat.OTHER:d}",
    )
