"""Which columns a server can hash, group and compare as the rules would."""

from tieout.databases.dialect import Cell, Form, own_form
from tieout.databases.fields import Field
from tieout.databases.table import DatabaseTable
from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair
from tieout.model.options import Options
from tieout.model.types import EXACT, NUMBER_TEXT, TEMPORAL, ZONED, Family, Side

SAMPLED = frozenset({Form.FIXED, Form.TEXT, Form.DATE, Form.TIMESTAMP, Form.UUID})
_NUMBERS = EXACT | {Family.BOOLEAN}
_TEXTS = frozenset({Family.TEXT, Family.OTHER})


class MustStream(Exception):
    """Its text says why all rows have to travel."""


def field(pair: Pair, input: Input) -> Field:
    assert isinstance(input.table, DatabaseTable)
    return input.table.fields[input.positions([pair])[0]]


def shared(pair: Pair, before: Field, after: Field) -> Form | None:
    """A form in which the same text on both sides proves two cells equal."""
    types = (before.type, after.type)
    families = {type.family for type in types}
    if is_retyped(pair):  # how text is read depends on all of its column
        return own_form(before.type) if before.type == after.type and Family.TEXT not in families else None
    if families <= _NUMBERS:
        places = {(type.digits or (0, 0))[1] for type in types}
        return Form.FIXED if len(places) == 1 and NUMBER_TEXT not in types else Form.NUMBER
    if families <= TEMPORAL:
        if pair.terms.zone and types.count(ZONED) == 1:
            return None
        return Form.DATE if families == {Family.DATE} else Form.TIMESTAMP
    if families <= _TEXTS | {Family.NESTED}:
        return Form.TEXT
    if Family.UUID in families and families <= {Family.UUID, Family.TEXT, Family.BINARY}:
        return Form.UUID
    return own_form(before.type) if len(families) == 1 else None


def is_retyped(pair: Pair) -> bool:
    """Whether the user has said to read it as another type."""
    own = {column.declared or column.type.family for column in pair.columns.values()}
    return pair.terms.read_as is not None and pair.terms.read_as not in own


def is_native(pair: Pair, input: Input, options: Options) -> bool:
    """Whether this side's values, as its server has them, are the very values that the rule compares."""
    own, family = field(pair, input).type, pair.rule.type.family
    if is_retyped(pair) or pair.rule.fold:
        return False
    if own.family in _TEXTS:
        return family in _TEXTS and not options.null
    if own.family in TEMPORAL:
        return family in TEMPORAL and not (pair.terms.zone and len({pair.columns[side].type for side in Side}) > 1)
    if own.family is Family.FLOAT:
        return all(column.type == own for column in pair.columns.values())
    return family in _NUMBERS if own.family in _NUMBERS else family is own.family


def key_cell(pair: Pair, input: Input, options: Options) -> Cell | None:
    """What `Dialect.key_hash` needs to give one hash for all keys that are equal."""
    own = field(pair, input)
    if pair.rule.type.family is Family.UUID and own.type.family in (Family.TEXT, Family.BINARY):
        return None if options.null else (own, Form.UUID)
    return (own, own_form(own.type)) if is_native(pair, input, options) else None
