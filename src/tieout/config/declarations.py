"""The long forms: expected changes, tolerances and source checks."""

# ruff: noqa: RUF012  # pydantic copies defaults

import re
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from tieout.config.strict import Amount, Count, Measure, Names, Percent, Strict, Text, as_list, or_short, validated
from tieout.model import arguments, options, truth
from tieout.model.options import SourceCheckName

_SECONDS = {"ns": "1e-9", "us": "1e-6", "ms": "1e-3", "s": "1", "m": "60", "min": "60", "h": "3600", "d": "86400"}
_DURATION = rf"^([0-9]+(?:\.[0-9]+)?) ?({'|'.join(_SECONDS)})$"


class ExpectedChange(Strict):
    """A change that one column is meant to undergo."""

    column: str
    where: Text | None = None
    """The rows that may change: a SQL condition on the row as it was before."""
    max_rows: Count | None = None
    max_rows_pct: Percent | None = None
    """Of the matched rows."""
    max_total_shift: Amount | None = None
    """How far the column's total may move, either way."""
    max_total_shift_pct: Measure | None = None
    max_null_rise_pts: Percent | None = None
    """How many points the share of NULL or empty values may rise."""
    required: bool = False
    """Block unless the change happened."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.required and 0 in (self.max_rows, self.max_rows_pct):
            raise ValueError("a change is required, but no row may change")
        return self


class ExpectedRowChange(Strict):
    """Rows that are meant to come or go."""

    where: Text | None = None
    """The rows that may come or go: a SQL condition."""
    max_removed: Count | None = None
    max_removed_pct: Percent | None = None
    """Of the rows before."""
    max_added: Count | None = None
    max_added_pct: Measure | None = None
    max_total_shift_pct: Measure | None = None
    """How far those rows may move the total of any column."""
    required: bool = False
    """Block unless rows came or went."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        none_may_go = 0 in (self.max_removed, self.max_removed_pct)
        if self.required and none_may_go and 0 in (self.max_added, self.max_added_pct):
            raise ValueError("a change is required, but no row may come or go")
        return self


def _seconds(given: Any) -> Decimal:
    if isinstance(given, timedelta):
        return Decimal(given // timedelta(microseconds=1)) / 10**6
    if not (isinstance(given, str) and (spelt := re.match(_DURATION, given))):
        raise ValueError(f"should be a number and a unit, such as 5s; the units are {', '.join(_SECONDS)}")
    return Decimal(spelt[1]) * Decimal(_SECONDS[spelt[2]])


class Tolerance(Strict):
    """How far two values may lie apart and still be equal."""

    absolute: Amount | None = None
    relative: Annotated[Measure, Field(lt=1)] | None = None
    """A fraction of the value before: 0.01 is 1%."""
    time: Annotated[Amount, or_short(_seconds, Annotated[str, Field(pattern=_DURATION)])] | None = None
    """Such as 500ms, 5s, 2min, 1h or 1d."""
    ignore_case: bool = False
    ignore_padding: bool = False
    """Ignore white space at both ends."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value is None or value is False for _, value in self):
            raise ValueError(f"should set one of {', '.join(type(self).model_fields)}")
        return self


def _by_output_name(given: Any) -> Any:
    return given if isinstance(given, Mapping) else {name: name for name in arguments.names(given)}


class SourceCheck(Strict):
    """The raw input that the table was built from."""

    data: Any
    key: Names = ()
    """The source's names for the table's key, in the same order."""
    columns: Annotated[dict[str, str], or_short(_by_output_name, dict[str, str] | list[str] | str)] = {}
    """output: source, or a list of shared names. By default, every column that both have."""
    checks: Annotated[
        tuple[Annotated[SourceCheckName, BeforeValidator(arguments.source_check)], ...],
        Field(min_length=1),
        or_short(as_list, list[SourceCheckName] | SourceCheckName),
    ] = ()
    """By default conflict, or all four where there is no `before`."""
    where: Text | None = None
    """The source rows that count: a SQL condition."""


def _changes(given: Any) -> Any:
    listed = as_list(given)
    if not isinstance(listed, list | tuple):
        return listed
    return [{"column": each} if isinstance(each, str) else each for each in listed]


def _row_change(given: Any) -> Any:
    if isinstance(given, Mapping) and given:
        return given
    if (expected := truth.SWITCH.read(str(given))) is None:
        raise ValueError("should be true, false, or a mapping of bounds")
    return {} if expected else None


class Declarations(Strict):
    expect_change: Annotated[
        list[ExpectedChange], or_short(_changes, list[str | ExpectedChange] | str | ExpectedChange)
    ] = []
    """Columns that are meant to change."""
    expect_row_change: Annotated[ExpectedRowChange | None, or_short(_row_change, bool | ExpectedRowChange)] = None
    """Rows are meant to come or go."""
    tolerances: dict[str, Tolerance] = {}
    """By column."""
    source: SourceCheck | None = None

    def declared(self) -> dict[str, Any]:
        """These fields, as Options has them."""
        rows, source = self.expect_row_change, self.source
        return {
            "expect_change": tuple(options.ExpectedChange(**dict(each)) for each in self.expect_change),
            "expect_row_change": rows and options.ExpectedRowChange(**dict(rows)),
            "tolerances": {
                column: options.Tolerance(seconds=each.time, **each.model_dump(exclude={"time"}))
                for column, each in self.tolerances.items()
            },
            "source": source and options.SourceCheck(**dict(source)),
        }


def declared(given: Mapping[str, Any]) -> dict[str, Any]:
    return validated(Declarations, given).declared()
