"""Two JSON files that spell their records alike.

`before` is parsed. Of `after`, only the records that are left over are: its other rows are those of `before`.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tieout import sources
from tieout.diff.differences import Candidates
from tieout.diff.pairing import Plan
from tieout.diff.strategies.raw_hashes import leftovers
from tieout.engine import Engine
from tieout.model.types import Side
from tieout.sources.table import Spec, Table

if TYPE_CHECKING:
    from tieout.sources.json_records import Fields, File
    from tieout.sources.json_records.unparsed import Hashes

BEFORE, AFTER = Side


@dataclass(kw_only=True)
class _Twin(Table):
    leftover: Table
    bytes: int

    @property
    def size(self) -> int:
        return self.bytes


def open_both(before: Spec, after: Spec, engine: Engine) -> tuple[Table, Table] | None:
    from tieout.sources.json_records import Fields, File
    from tieout.sources.json_records.unparsed import Hashes

    fields, hashes = Fields(before, engine, numbered=True), Hashes(engine)
    with sources.reading(before, engine):
        first = File(before, engine)
        if not fields.add_file(first.path, hashes.add):
            return None
    fields.notes += first.text.assumptions
    table = fields.table()
    with sources.reading(after, engine):
        file = File(after, engine)
        return _twins(fields, hashes, file, engine) or (table, file.table())


def _twins(fields: "Fields", known: "Hashes", file: "File", engine: Engine) -> tuple[Table, Table] | None:
    from tieout.sources.json_records import in_blocks, is_document, unparsed, wrapper_notes

    path, spec = file.path, file.spec
    try:
        layout = in_blocks.layout_of(path, may_be_wrapped=is_document(spec))
        own = unparsed.hashes_like(known, path, layout, spec.label, engine)
    except (in_blocks.Irregular, UnicodeDecodeError):
        return None
    hashes = {BEFORE: known, AFTER: own}
    counts = {side: hashes[side].count for side in Side}
    if not (places := leftovers.places({side: hashes[side].relation() for side in Side}, counts, engine)):
        return None
    left = f"row in (from {places[BEFORE]})"
    before = _Twin(**vars(fields.table()), leftover=fields.table(left), bytes=path.stat().st_size)
    if copy := own.copy(places[AFTER], path, layout):
        parsed = unparsed.Hashes(engine)
        if not fields.add_file(copy, parsed.add) or parsed.total() != own.total(f"place in (from {places[AFTER]})"):
            return None
    after = fields.table(f"not {left}")
    # The types must be those that `after` would have on its own.
    if after.columns != before.columns or not fields.cells.all_letters_show(f"not {left}"):
        return None
    leftover = fields.table(f"row >= {known.count}")
    notes = [*wrapper_notes(spec, layout.wrapper), *file.text.assumptions]
    return before, replace(before, relation=after.relation, notes=notes, leftover=leftover)


def narrow(plan: Plan, engine: Engine) -> Candidates | None:
    files = {side: i.table for side, i in plan.inputs.items() if isinstance(i.table, _Twin)}
    if not files or any(pair.terms.read_as or pair.columns[BEFORE] != pair.columns[AFTER] for pair in plan.pairs):
        return None
    tables, counts = leftovers.stored(plan, {side: files[side].leftover for side in Side}, engine)
    return leftovers.candidates(plan, tables, counts, engine)
