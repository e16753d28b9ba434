"""What each server computes for a row: its hash, and its place among the rows."""

from dataclasses import dataclass

from tieout.databases import probes
from tieout.databases.dialect import DIGESTS, Cell, Form, own_form
from tieout.databases.fields import Field
from tieout.databases.table import DatabaseTable
from tieout.diff.pairing import Plan
from tieout.diff.strategies.on_servers import canonical
from tieout.diff.strategies.on_servers.canonical import MustStream
from tieout.model.options import Options
from tieout.model.types import Family, Side

Tables = dict[Side, DatabaseTable]


@dataclass(frozen=True)
class Hashes:
    """In the server's SQL, each a whole number. Rows with equal keys have one place. With no key, it is the hash."""

    table: DatabaseTable
    row: str
    place: str


def hashes(plan: Plan, tables: Tables, options: Options) -> dict[Side, Hashes]:
    cells: dict[Side, list[Cell]] = {side: [] for side in Side}
    for pair in plan.pairs:
        fields = {side: canonical.field(pair, plan.inputs[side]) for side in Side}
        if not (form := canonical.shared(pair, *fields.values())):
            raise MustStream(f"column '{pair.name}' cannot be hashed alike on both sides")
        for side in Side:
            cells[side].append((fields[side], form))
    rows = _own_hashes(tables, cells) or _portable_hashes(tables, cells)
    # A server may give NULL for a row that is too long for it. That must not pass for agreement.
    rows = {side: f"coalesce({rows[side]}, {number})" for number, side in enumerate(Side, 1)}
    places = _places(plan, tables, options) if plan.key else rows
    return {side: Hashes(tables[side], rows[side], places[side]) for side in Side}


def _own_hashes(tables: Tables, cells: dict[Side, list[Cell]]) -> dict[Side, str] | None:
    before, after = (table.database for table in tables.values())
    if before.store != after.store:
        return None
    alike = [b.type == a.type and form is own_form(b.type) for (b, form), (a, _) in zip(*cells.values(), strict=True)]
    used = {form for _, form in cells[Side.BEFORE]}
    if not (answers := probes.own_hashes(before, used)) or answers != probes.own_hashes(after, used):
        return None

    def hash(side: Side) -> str:
        own: list[tuple[Field, Form | None]] = [
            (field, None if same else form) for (field, form), same in zip(cells[side], alike, strict=True)
        ]
        return str(tables[side].dialect.own_row_hash(own))

    return {side: hash(side) for side in Side}


def _portable_hashes(tables: Tables, cells: dict[Side, list[Cell]]) -> dict[Side, str]:
    """By the first digest that both servers have. Their tables keep it, for the hashes of keys."""
    used = {form for _, form in cells[Side.BEFORE]}

    def is_right(side: Side, digest: str) -> bool:
        return probes.writes(tables[side].database, used, digest)

    if not (digest := next((each for each in DIGESTS if all(is_right(side, each) for side in Side)), None)):
        side = next(side for side in Side if not is_right(side, DIGESTS[0]))
        raise MustStream(f"the server of '{side.word}' did not hash the test values as expected")
    for table in tables.values():
        table.dialect = table.dialect.hashing_by(digest)
    return {side: table.dialect.row_hash(cells[side]) for side, table in tables.items()}


def _places(plan: Plan, tables: Tables, options: Options) -> dict[Side, str]:
    """Any of the key's columns will do, as whatever shares a place is fetched together."""
    by_pair = [[canonical.key_cell(pair, plan.inputs[side], options) for side in Side] for pair in plan.key]
    usable = [(before, after) for before, after in by_pair if before and after]
    if not usable:
        raise MustStream("the key cannot be hashed alike on both sides")
    keys = dict(zip(Side, zip(*usable, strict=True), strict=True))
    types = [field.type for field, _ in usable[0]]
    if len(usable) == 1 and all(
        type.family is Family.INTEGER and type.sql not in ("UBIGINT", "HUGEINT") for type in types
    ):
        return {side: _itself(tables[side], keys[side][0][0]) for side in Side}
    return {side: tables[side].dialect.key_hash(keys[side]) for side in Side}


def _itself(table: DatabaseTable, number: Field) -> str:
    """Left bare where it cannot be NULL, so that its index finds it."""
    never_null = table.key_is_enforced and number.column.name in table.primary_key
    return number.value if never_null else f"coalesce({number.value}, 0)"
