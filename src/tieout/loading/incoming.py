"""The file's rows, with their cells as text under the contract's columns."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass

from tieout.diff import formulas
from tieout.engine import Engine
from tieout.engine.sql import commas, matches, printed
from tieout.equality import names
from tieout.equality.shapes import Shape, patterns
from tieout.loading import rejects
from tieout.loading.contract import NUMBERS, Contract
from tieout.model import assumptions
from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError, unknown
from tieout.model.types import NUMERIC, Column, Family
from tieout.model.wording import abridged, counted
from tieout.sources.numbered import Numbered, open_numbered
from tieout.sources.table import Spec, stored


class MissingColumns(TieoutError):
    """The file lacks columns of the contract. Loading them as empty would wipe what the table holds."""

    def __init__(self, label: str, missing: list[str], found: list[str]) -> None:
        self.missing, self.found = missing, found
        super().__init__(f"{label} lacks {commas(missing)}")


class WeakEvidence(TieoutError):
    """The reader had to guess how the file is written, and a load writes nothing on a guess."""

    def __init__(self, guesses: list[Assumption]) -> None:
        self.assumptions = guesses
        super().__init__("; ".join(guess.doubt for guess in guesses))


@dataclass
class Incoming:
    label: str
    source: Numbered
    texts: dict[str, str]  # by the file's names
    cells: dict[str, str]  # by the contract's
    typed_in: dict[str, str]  # the cells that the file holds as text, which alone show how people wrote them
    settled: dict[str, str] | None  # of a rejects file: how the file that it came from was read
    notes: list[str]
    assumptions: list[Assumption]  # the reader's; `rules.judge` adds the decimal marks and date orders

    @property
    def relation(self) -> str:
        relation = self.source.table.relation
        if self.settled is None:
            return relation
        own = len(rejects.OWN_COLUMNS)
        pieces = f"list_transform(pieces[{own + 1}:], lambda c: {formulas.bare_sql('c')})"
        return f"(select * replace (if(len(pieces) > {own}, {pieces}, pieces) as pieces) from {relation})"


def texts_of(source: Numbered) -> dict[str, str]:
    """Each column as text. In a rejects file, that is the text as it was before it was guarded."""
    texts = {column.name: printed(stored(n), column.type) for n, column in enumerate(source.table.columns)}
    if not texts.keys() >= set(rejects.OWN_COLUMNS):
        return texts
    return {formulas.bare(name): formulas.bare_sql(text) for name, text in texts.items()}


def read(spec: Spec, contract: Contract, engine: Engine) -> Incoming:
    source = open_numbered(rejects.as_written(spec), engine)
    table, texts = source.table, texts_of(source)
    positions = {name: position for position, name in enumerate(texts)}
    settled = _settled(texts[rejects.SETTLED], table.relation, engine) if rejects.SETTLED in texts else None
    texts = {name: text for name, text in texts.items() if name not in rejects.OWN_COLUMNS}
    incoming = Incoming(
        spec.label, source, texts, {}, {}, settled, assumptions.messages(table.notes), assumptions.among(table.notes)
    )

    paired = names.pair([name for name, rules in contract.columns.items() if not rules.header], texts)
    unused = dict.fromkeys(texts)
    for name, rules in contract.columns.items():
        header = names.find(rules.header, list(texts)) if rules.header else paired.get(name)
        if header is None and table.absent_is_null and not (texts and contract.requires(name)):
            incoming.notes += [f"no record has the field '{name}'"] * bool(texts)
            incoming.cells[name] = incoming.typed_in[name] = "null::varchar"
            continue
        if header is None:  # loading it as empty would wipe what the table holds
            raise unknown("column", rules.header or name, texts, place=f"{spec.label}, named in the contract")
        if header in table.unreadable:
            raise TieoutError(f"{spec.label}: the column '{header}' holds values that cannot be read")
        unused.pop(header, None)
        is_number = _is_number(table.columns[positions[header]], stored(positions[header]))
        if rules.type in NUMBERS and is_number:
            # A number that the file holds as one is never ambiguous, and one more zero makes that plain.
            ambiguous = matches(texts[header], *patterns(Shape.POINT_OR_GROUP))
            texts[header] = f"if({is_number} and {ambiguous}, {texts[header]} || '0', {texts[header]})"
        incoming.cells[name] = texts[header]
        incoming.typed_in[name] = f"if({is_number}, null, {texts[header]})" if is_number else texts[header]
    if unused:
        incoming.notes.append(f"not in the contract, so not loaded: {abridged(list(unused))}")
    if table.blank_rows:
        incoming.notes.append(f"not counted: {counted(table.blank_rows, 'blank row')}")
    return incoming


def _is_number(column: Column, cell: str) -> str | None:
    if column.type.family is Family.MIXED:
        return f"{cell}[1] in ('i', 'f', 'n')"
    return "true" if column.type.family in NUMERIC else None


def _settled(text: str, relation: str, engine: Engine) -> dict[str, str]:
    """A few rejected rows are no evidence of how their file wrote numbers and dates, so they carry that along."""
    found = engine.rows(f"select distinct {text} from {relation} where {text} is not null limit 2")
    with suppress(ValueError, AttributeError):
        ((said,),) = found
        return {name: choice for name, choice in json.loads(said).items() if choice in (".", ",", "dmy", "mdy")}
    return {}


def checksum(engine: Engine) -> str:
    """Of the files that were read. A table in memory has none, and is known by its batches' checksums alone."""
    digests = []
    for path in sorted(set(engine.inputs)):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else "".join(digests)
