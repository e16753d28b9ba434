"""Holding a file to the row count and the sums that its sender gave, before anything is written.

The sender counted the whole file, so rejected and duplicate rows count here like any other.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Self

from tieout.engine import Engine
from tieout.equality import names
from tieout.equality.sums import EXACTLY
from tieout.loading import evidence, values
from tieout.loading.contract import NUMBERS, Contract, Rules
from tieout.loading.values import Incoming
from tieout.model.errors import TieoutError, unknown
from tieout.model.wording import counted

_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.][0-9]+)?")
_ANY_AMOUNT = Rules(type="decimal", places=18)  # reads an amount that its column would reject as too fine


@dataclass(frozen=True)
class Expected:
    """The sender's control totals. A total's column is named as in the contract, or else as in the file."""

    rows: int | None = None
    totals: Mapping[str, Decimal] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: int | None, totals: Mapping[str, Decimal | int | float | str] | None) -> Self:
        """Validate the control totals that the user gave."""
        if rows is not None and (type(rows) is not int or rows < 0):
            raise TieoutError(f"the expected number of rows is a whole number from 0 on, not {rows!r}")
        return cls(rows, {name: _plain_number(name, total) for name, total in (totals or {}).items()})


@dataclass(frozen=True)
class _Sum:
    """The sum of one column of the file, and the rows that could add nothing to it."""

    total: Decimal
    unreadable: int  # rows whose amount is no number, or which could not be cut into cells
    first_unreadable: int | None  # its line


def check(
    expected: Expected, incoming: Incoming, settled: Mapping[str, str], contract: Contract, engine: Engine
) -> list[str]:
    """Raise unless the file meets every expected total. Returns a note for the report, if any total was expected."""
    met, missed = [], []
    if expected.rows is not None:
        found = counted(incoming.source.rows, "row")
        if incoming.source.rows == expected.rows:
            met.append(found)
        else:
            missed.append(f"it has {found}, not {expected.rows:,}")
    for name, total in expected.totals.items():
        summed = _sum(name, incoming, settled, contract, engine)
        if summed.total == total:
            met.append(f"'{name}' adds up to {total:f}")
            continue
        missed.append(f"'{name}' adds up to {_with_places_of(total, summed.total):f}, not {total:f}")
        if summed.unreadable:
            rows = counted(summed.unreadable, "row")
            missed[-1] += f", without {rows} in which it cannot be read (the first is line {summed.first_unreadable})"
    if missed:
        raise TieoutError(
            f"{incoming.label} does not meet its control totals, so nothing was written: {'; '.join(missed)}"
        )
    return [f"the file meets its control totals: {'; '.join(met)}"] if met else []


def _plain_number(name: str, given: Decimal | int | float | str) -> Decimal:
    """An expected total as a Decimal. Raises unless it is a number, or a text such as -1234.50."""
    text = given.strip() if isinstance(given, str) else f"{Decimal(str(given)):f}" if _is_number(given) else ""
    if not _PLAIN_NUMBER.fullmatch(text):
        raise TieoutError(f"the expected total of '{name}' must be a plain number such as -1234.50, not {given!r}")
    return Decimal(text)


def _is_number(given: object) -> bool:
    return isinstance(given, Decimal | int | float) and not isinstance(given, bool)


def _sum(typed: str, incoming: Incoming, settled: Mapping[str, str], contract: Contract, engine: Engine) -> _Sum:
    """The exact sum over all the file's rows of the column that the user `typed`, and the rows it cannot read.

    The name is looked up in the contract, and then in the file. Raises if neither has it.
    """
    name = names.find(typed, list(contract.columns))
    if name is not None and contract.columns[name].type in NUMBERS:
        cell, rules = incoming.cells[name], contract.columns[name]
        mark = settled.get(name) or rules.decimal_mark
    else:  # such as a hash total of account numbers, or a column that is not loaded
        if name is None and (header := names.find(typed, list(incoming.texts))) is None:
            raise unknown("column", typed, [*contract.columns, *incoming.texts], place="the expected totals")
        cell, rules = incoming.texts[str(header)] if name is None else incoming.cells[name], _ANY_AMOUNT
        mark = evidence.shown_by(cell, rules, incoming.relation, engine)
    engine.stage(f"Adding up {typed}")
    own, finer = (values.parse("cell", each, mark) for each in (rules, _ANY_AMOUNT))
    bare = values.trimmed(cell, contract.null if name is None else contract.null_words(name))
    found = engine.row(f"""
        with cells as (select line, fault, {bare} as cell from {incoming.relation}),
             amounts as (select *, {own.value} as own from cells),
             all_amounts as (select *, if(own is null and cell is not null, {finer.value}, null) as finer from amounts)
        select sum(replace(own::varchar, '.', '')::bignum)::varchar || 'e-{rules.digits[1]}',
               sum(replace(finer::varchar, '.', '')::bignum)::varchar || 'e-{_ANY_AMOUNT.places}',
               count(*) filter (is_unreadable),
               min(line) filter (is_unreadable)
        from (
            select *, fault is not null or (cell is not null and own is null and finer is null) as is_unreadable
            from all_amounts
        )
    """)
    return _Sum(EXACTLY.add(Decimal(found[0] or 0), Decimal(found[1] or 0)), found[2], found[3])


def _with_places_of(expected: Decimal, number: Decimal) -> Decimal:
    """A sum with as many decimal places as the expected one, or more if it needs them."""
    padded = EXACTLY.quantize(number, expected)
    return padded if padded == number else EXACTLY.normalize(number)
