"""Choosing the decimal mark or date order of each column of a load, and recording that as an assumption.

The contract decides, or else the original of a rejects file, or else the evidence in the column's own cells.
"""

from collections.abc import Sequence

from tieout.engine import Engine
from tieout.engine.sql import matches
from tieout.equality.inference import evidence
from tieout.equality.inference.evidence import Evidence
from tieout.loading import values
from tieout.loading.contract import NUMBERS, TIMES, Contract, Rules
from tieout.loading.values import OPEN, Incoming
from tieout.model.assumptions import Assumption
from tieout.model.types import Family

_AMERICAN_SPREADSHEET_DAY = "(?:[1-9]/[0-9]{1,2}/[0-9]{4}|[0-9]{2}/[1-9]/[0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2})( .*)?"


def settle(names: Sequence[str], incoming: Incoming, contract: Contract, engine: Engine) -> dict[str, str]:
    """The decimal mark or date order of each named column that has one. Any guess joins `incoming.assumptions`."""
    settled: dict[str, str] = {}
    unsure = {}
    for name in names:
        rules = contract.columns[name]
        stated = rules.decimal_mark or rules.date_order
        if stated and stated != (incoming.settled or {}).get(name):
            settled[name] = stated
        elif rules.type in NUMBERS + TIMES:
            unsure[name] = incoming.typed_in[name], rules
    for name, seen in zip(unsure, _counted(list(unsure.values()), incoming.relation, engine), strict=True):
        choice, why = _chosen(name, seen, incoming, contract.columns[name], engine)
        if choice:
            settled[name] = choice
        if assumption := _assumption(name, contract.columns[name], choice, why, seen, incoming.label):
            incoming.assumptions.append(assumption)
    return settled


def _chosen(name: str, seen: Evidence, incoming: Incoming, rules: Rules, engine: Engine) -> tuple[str | None, str]:
    """A column's decimal mark or date order, and the reason for it.

    The choice is OPEN or None if the cells do not settle it, as in `_choice`. A rejects file keeps the choice of its
    original, unless its cells now contradict that.
    """
    carried = (incoming.settled or {}).get(name)
    if carried is None:
        return _choice(seen), str(seen)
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
    """The assumption to report for a column's decimal mark or date order. It is weak if that is still in doubt.

    None if the contract stated the choice, or no cell needs one.
    """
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


def shown_by(cell: str, rules: Rules, relation: str, engine: Engine) -> str | None:
    """The decimal mark or date order that one column's cells show, OPEN if they disagree, or None if none shows any."""
    return _choice(_counted([(cell, rules)], relation, engine)[0])


def _counted(columns: Sequence[tuple[str, Rules]], relation: str, engine: Engine) -> list[Evidence]:
    """Count the cells that show each decimal mark or date order, in columns given as SQL for their text and rules."""
    typed = [(cell, Family.TIMESTAMP if rules.type in TIMES else Family.DECIMAL) for cell, rules in columns]
    return evidence.count(engine, relation, typed, values.trimmed)


def _choice(seen: Evidence) -> str | None:
    """The decimal mark or date order that the evidence settles.

    Otherwise OPEN if cells depend on evidence that is too weak or contradicts itself, and else None.
    """
    return OPEN if seen.is_inconclusive else seen.choice
