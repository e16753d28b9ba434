"""A bit string against a number or a boolean, as PostgreSQL's `bit(8)` against MySQL's, which is a number."""

from dataclasses import replace

from tieout.equality.rule import Operand
from tieout.equality.text_formats import ColumnFormat, TextFormat
from tieout.model.types import NUMERIC, TEXT, Family


def read(cell: Operand, other: Operand) -> Operand:
    """A bit string as the number that it spells in base 2, if it stands against one: `1010` is 10, and `10` is 2.

    One that is empty, or beyond 64 bits, equals no number. Any other cell stays as it is.
    """
    if not (cell.export and cell.export.bits and other.type.family in NUMERIC | {Family.BOOLEAN}):
        return cell
    number = f"coalesce(try_cast('0b' || {cell.sql} as ubigint)::varchar, 'bits ' || {cell.sql})"
    return replace(cell, sql=number, type=TEXT, reading=ColumnFormat(TextFormat.WHOLE, digits=(20, 0)), export=None)
