"""The SQL that tieout sends to a server. A dialect states only where its own differs.

Each kind of value has one canonical text, which every dialect must give. Two values with the same
text are equal, so a hash of the texts can stand for a row on any server. `probes` has examples,
and tries them on each server before any hash is trusted.
"""

from collections.abc import Sequence
from copy import copy
from enum import Enum, auto
from typing import Self

from tieout.databases.fields import Field
from tieout.engine.sql import commas, identifier
from tieout.model.types import EXACT, Family, Type

MODULUS = (1 << 61) - 1  # of checksums, so that one fits in 64 bits
DIGESTS = ("md5", "sha256")  # the quicker first; MySQL has no MD5 from version 9.6
_RUN = 32  # so many places in a row share a bucket, as rows that differ are often neighbours


class Form(Enum):
    """What both columns of a pair are written as."""

    FIXED = auto()  # exact numbers with the same places on both sides, and booleans: -0.30, 1
    NUMBER = auto()  # exact numbers without needless zeros: -0.3
    FLOAT = auto()  # the shortest text that reads back as the double: 0.0000001, 1e21
    TEXT = auto()  # the characters themselves
    DATE = auto()  # 2024-01-31
    TIMESTAMP = auto()  # in UTC, without needless zeros: 2024-01-31 09:00:00.5
    TIME = auto()  # 09:00:00.5
    UUID = auto()  # in lower case, with hyphens
    BINARY = auto()  # the digest of the bytes


_OWN_FORMS = {
    Family.FLOAT: Form.FLOAT,
    Family.DATE: Form.DATE,
    Family.TIMESTAMP: Form.TIMESTAMP,
    Family.TIME: Form.TIME,
    Family.UUID: Form.UUID,
    Family.BINARY: Form.BINARY,
    **dict.fromkeys(EXACT | {Family.BOOLEAN}, Form.FIXED),
}
FREE = (Form.TEXT, Form.UUID)  # may be any text, as what stands against a UUID need not be one
Cell = tuple[Field, Form]


def own_form(type: Type) -> Form:
    return _OWN_FORMS.get(type.family, Form.TEXT)


class Dialect:
    text_type, whole_type, small_type = "varchar", "bigint", "integer"
    digest = DIGESTS[0]
    native: frozenset[Family] = frozenset()  # what its driver hands over exactly, besides bytes

    # Names and constants

    def identifier(self, name: str) -> str:
        return identifier(name)

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def constant(self, text: str, type: Type) -> str:
        """A value of one of the engine's types, from the engine's text for it."""
        if type.family in (Family.INTEGER, Family.BOOLEAN):
            return f"({text})"
        if type.sql == "VARCHAR":
            return self.literal(text)
        return f"cast({self.literal(text.removesuffix('+00'))} as {self.type_name(type)})"

    def type_name(self, type: Type) -> str:
        return type.sql

    # Canonical text

    def canonical(self, field: Field, form: Form) -> str:
        value, family = field.value, field.type.family
        if family is Family.BOOLEAN:
            return self.text(f"cast({value} as {self.small_type})")
        if form is Form.NUMBER and family is Family.DECIMAL:
            return self.number_text(field)
        if form is Form.TIMESTAMP and family is Family.DATE:
            return self.midnight_text(value)
        if form in (Form.TIMESTAMP, Form.TIME):
            return self.clock_text(field)
        if form is Form.UUID and family is not Family.UUID:
            return f"lower({value if family is Family.TEXT else self._hyphenated(self.hex(value))})"
        ways = {Form.FLOAT: self.float_text, Form.BINARY: self.digested, Form.TEXT: str}
        return ways.get(form, self.text)(value)

    def text(self, value: str) -> str:
        return f"cast({value} as {self.text_type})"

    def number_text(self, field: Field) -> str:
        return self._trimmed(self.text(field.value))

    def float_text(self, value: str) -> str:
        return self.text(value)

    def clock_text(self, field: Field) -> str:
        """Of a timestamp or a time."""
        return self._trimmed(self.text(field.value))

    def midnight_text(self, date: str) -> str:
        return self.concat(self.text(date), "' 00:00:00'")

    def _trimmed(self, text: str) -> str:
        bare = self.without_last(".", self.without_last("0", text))
        return f"case when position('.' in {text}) > 0 then {bare} else {text} end"

    def without_last(self, characters: str, text: str) -> str:
        return f"trim(trailing '{characters}' from {text})"

    def _hyphenated(self, digits: str) -> str:
        parts = [f"substr({digits}, {span})" for span in ("1, 8", "9, 4", "13, 4", "17, 4", "21")]
        return self.concat(*[piece for part in parts for piece in ("'-'", part)][1:])

    def concat(self, *texts: str) -> str:
        """NULL if any of them is."""
        return f"({' || '.join(texts)})"

    def hex(self, binary: str) -> str:
        return f"hex({binary})"

    def bytes_of(self, text: str) -> str:
        """Text that compares, sorts and groups by its code points, whatever its collation."""
        return text

    def byte_length(self, text: str) -> str:
        """In UTF-8."""
        return f"octet_length({text})"

    # Hashes

    def hashing_by(self, digest: str) -> Self:
        (other := copy(self)).digest = digest
        return other

    def digested(self, binary: str) -> str:
        """In hex digits of lower case."""
        return f"md5({binary})" if self.digest == "md5" else f"sha2({binary}, 256)"

    def hash(self, text: str) -> str:
        """The first 15 hex digits of the digest of a text's UTF-8, as a whole number."""
        raise NotImplementedError

    def row_text(self, cells: Sequence[Cell]) -> str:
        """Cells between commas, with nothing for NULL. Free text follows its length, so no two rows read alike."""
        pieces = []
        for field, form in cells:
            as_it_prints = form in (Form.FIXED, Form.DATE) and field.type.family in EXACT | {Family.DATE}
            text = self.piece(field.value) if as_it_prints else self.canonical(field, form)
            pieces += [self.piece(self.byte_length(text)), text] if form in FREE else [text]
        return self.joined(pieces)

    def piece(self, value: str) -> str:
        """An exact number or a date, as `joined` takes it."""
        return self.text(value)

    def joined(self, texts: Sequence[str]) -> str:
        return "concat_ws(',', {})".format(commas(f"coalesce({text}, '')" for text in texts))

    def row_hash(self, cells: Sequence[Cell]) -> str:
        return self.hash(self.row_text(cells))

    def own_row_hash(self, cells: Sequence[tuple[Field, Form | None]]) -> str | None:
        """A faster hash, if there is one, for two servers of this dialect. No form means one type on both sides."""
        return None

    def key_hash(self, cells: Sequence[Cell]) -> str:
        """The same for keys that are equal. diff/sampling.py has the engine's twin of it."""
        return self.hash(self.joined([self._key_text(*cell) for cell in cells]))

    def _key_text(self, field: Field, form: Form) -> str:
        if form in (Form.DATE, Form.TIMESTAMP):
            moment = f"replace({self.canonical(field, own_form(field.type))}, ' BC', '')"
            return "substr({}, 1, 19)".format(self.concat(moment, "' 00:00:00'"))
        text = self.canonical(field, Form.NUMBER if form is Form.FIXED else form)
        return f"replace(trim({text}), '-', '')" if form is Form.UUID else text

    # Queries

    def fetched(self, field: Field) -> str:
        """A cell as it travels: in a type that the driver hands over exactly, or as its canonical text."""
        form = own_form(field.type)
        if form in (Form.BINARY, Form.TEXT) or field.type.family in self.native:
            return field.value
        return self.canonical(field, form)

    def whole(self, number: str) -> str:
        return f"cast({number} as {self.whole_type})"

    def quotient(self, whole: str, by: int) -> str:
        """Rounded towards zero."""
        return f"{whole} div {by}"

    def bucket(self, place: str, buckets: int) -> str:
        return f"cast(abs(mod({self.quotient(place, _RUN)}, {buckets})) as {self.small_type})"

    def checksum(self, hash: str) -> str:
        return self.whole(f"mod({self.wide_sum(hash)}, {MODULUS})")

    def once(self, select: str) -> str:
        """A subquery whose values are worked out once, however often they are used."""
        return f"({select})"

    def among(self, whole: str, numbers: Sequence[int]) -> str:
        return f"{whole} in ({commas(map(str, numbers))})"

    def grouped(self, select: str, by: str) -> str:
        """In any order."""
        return f"{select} group by {by}"

    def wide_sum(self, whole: str) -> str:
        """A sum that is exact beyond 64 bits."""
        return f"sum(cast({whole} as decimal(38, 0)))"

    def finite(self, field: Field) -> str:
        """A value, or NULL in place of one that the engine's type lacks, such as a decimal NaN."""
        return field.value

    def truncated(self, double: str) -> str:
        return f"trunc({double})"
