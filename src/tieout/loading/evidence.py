"""What settles an ambiguous value: the decimal mark, or the order of day and month, that its column shows."""

from collections.abc import Sequence

from tieout.engine import Engine
from tieout.engine.sql import case, commas, matches
from tieout.equality import amounts
from tieout.equality.shapes import COMMA_EVIDENCE, EITHER_MARK, POINT_EVIDENCE, Reading, Shape, patterns
from tieout.loading import values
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
    seen = engine.row(f"select {commas(f'bit_or({_evidence(*column)})' for column in columns)} from {relation}")
    found = [Shape(shapes or 0) for shapes in seen]
    # The full reading takes the engine long to plan, so the columns that need it share one.
    for kinds, full in ((NUMBERS, _of_amount("cell")), (TIMES, _of_time("cell"))):
        if places := [n for n, shapes in enumerate(found) if Shape.OTHER in shapes and columns[n][1].type in kinds]:
            cells = f"unnest({places}) as place, unnest([{commas(columns[place][0] for place in places)}]) as cell"
            for place, shapes in engine.rows(
                f"select place, bit_or({full}) from (select {cells} from {relation})"
                f" where {_evidence('cell', columns[places[0]][1])} = {Shape.OTHER:d} group by place"
            ):
                found[place] |= Shape(shapes or 0)
    readings = [Reading.of(shapes, Spelling()) for shapes in found]
    return [reading.decimal_mark or reading.date_order for reading in readings]


def _shown(cell: str, *kinds: Shape) -> list[Branch]:
    return [(matches(cell, *patterns(kind)), f"{kind:d}") for kind in kinds]


def _of_amount(cell: str) -> str:
    return case(*_shown(amounts.undressed(values.trimmed(cell)), POINT_EVIDENCE, COMMA_EVIDENCE))


def _of_time(cell: str) -> str:
    return case(*_shown(values.with_plain_spaces(values.trimmed(cell)), Shape.DAY_FIRST, Shape.MONTH_FIRST))


def _evidence(text: str, rules: Rules) -> str:
    """A shape that stands for what a cell shows at a glance: OTHER for one that needs the full reading."""
    if rules.type in TIMES:
        return f"if({text} not like '20__-%', {Shape.OTHER:d}, null)"
    return case(
        (f"{text} is null or not (contains({text}, '.') or contains({text}, ','))", "null"),
        (matches(text, *patterns(EITHER_MARK)), "null"),
        *_shown(text, Shape.POINT, Shape.COMMA),
        otherwise=f"{Shape.OTHER:d}",
    )
