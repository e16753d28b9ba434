"""What settles an ambiguous value: the decimal mark, or the order of day and month, that its column shows."""

from collections.abc import Sequence

from tieout.engine import Engine
from tieout.engine.sql import case, commas, matches
from tieout.equality.shapes import COMMA_EVIDENCE, EITHER_MARK, POINT_EVIDENCE, Reading, Shape, patterns
from tieout.loading import amounts, values
from tieout.loading.contract import NUMBERS, TIMES, Contract, Rules
from tieout.loading.incoming import Incoming
from tieout.loading.values import Branch
from tieout.model.options import Spelling


def settle(names: Sequence[str], incoming: Incoming, contract: Contract, engine: Engine) -> dict[str, str]:
    """For each of these columns the contract's choice, else the one that its values agree on, if they do."""
    columns = {name: contract.columns[name] for name in names if contract.columns[name].type in NUMBERS + TIMES}
    stated = {name: choice for name, rules in columns.items() if (choice := rules.decimal_mark or rules.date_order)}
    if incoming.settled is not None:
        return incoming.settled | stated
    open = {name: rules for name, rules in columns.items() if name not in stated}
    found = agreed([(incoming.typed_in[name], rules) for name, rules in open.items()], incoming.relation, engine)
    return stated | {name: choice for name, choice in zip(open, found, strict=True) if choice}


def agreed(columns: Sequence[tuple[str, Rules]], relation: str, engine: Engine) -> list[str | None]:
    """For each text, the mark or order that all of its values which show one agree on."""
    if not columns:
        return []
    found = engine.row(f"select {commas(f'bit_or({_evidence(*column)})' for column in columns)} from {relation}")
    readings = [Reading.of(Shape(shapes or 0), Spelling()) for shapes in found]
    return [reading.decimal_mark or reading.date_order for reading in readings]


def _evidence(text: str, rules: Rules) -> str:
    """A shape that stands for what a cell shows. The first branches spare most cells the full reading."""

    def shown(cell: str, *kinds: Shape) -> list[Branch]:
        return [(matches(cell, *patterns(kind)), str(int(kind))) for kind in kinds]

    bare = values.trimmed(text)
    if rules.type in TIMES:
        return case(
            (f"{text} like '20__-%'", "null"),
            *shown(values.with_plain_spaces(bare), Shape.DAY_FIRST, Shape.MONTH_FIRST),
        )
    return case(
        (f"{text} is null or not (contains({text}, '.') or contains({text}, ','))", "null"),
        (matches(text, *patterns(EITHER_MARK)), "null"),
        *shown(text, Shape.POINT, Shape.COMMA),
        *shown(amounts.undressed(bare), POINT_EVIDENCE, COMMA_EVIDENCE),
    )
