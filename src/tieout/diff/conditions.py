"""A user's SQL condition on one side's rows, such as --where."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from tieout.engine import Engine, failure
from tieout.engine.sql import commas, identifier, matches, printed
from tieout.engine.user_sql import column_names, expression_tree
from tieout.equality import names, numbers, times
from tieout.equality.inference import Inference, TextColumn
from tieout.equality.rules import boolean_of_text
from tieout.equality.text_formats import (
    NO_FORMAT,
    NUMBERS,
    PATTERNS,
    TIMES,
    WITH_ZONE,
    ColumnFormat,
    TextFormat,
    patterns,
)
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Options
from tieout.model.types import NUMBER_TEXT, Column, Family, Type, Typing
from tieout.sources.table import Spec, stored


@dataclass(frozen=True)
class Condition:
    sql: str
    columns: dict[str, str]  # each name that it uses, and the value behind that name
    positions: set[int]

    def evaluated(self, relation: str, name: str) -> str:
        """The relation with one more column: whether the condition holds."""
        if not self.columns:
            return f"(select *, coalesce(({self.sql}\n), false)::boolean as {name} from {relation})"
        named = commas(f"{value} as {identifier(used)}" for used, value in self.columns.items())
        return (
            f"(select * exclude ({commas(map(identifier, self.columns))}),"
            f" coalesce(({self.sql}\n), false)::boolean as {name} from (select *, {named} from {relation}))"
        )


def compile_condition(
    sql: str,
    resolve: Callable[[str], tuple[int, Column] | None],
    cells: Callable[[set[int]], str],
    known: list[str],
    spec: Spec,
    options: Options,
    engine: Engine,
    partners: Mapping[str, Type],
) -> Condition:
    """Text that holds only numbers or times takes part as such, so `amount > 9` means what it says."""
    used = {name.casefold(): name for name in column_names(sql, engine)}.values()
    found = {name: each for name in used if (each := resolve(name))}
    positions = {position for position, _ in found.values()}
    relation = cells(positions)
    as_stored = {name: _plain(position, column) for name, (position, column) in found.items()}
    by_value: dict[str, str] = {}
    spoilt: dict[str, TextFormat] = {}  # columns of numbers or times that are text for what else they hold
    for name, (position, column) in found.items():
        partner = _as_partner(position, column, partners.get(column.name), relation, engine)
        by_value[name], shapes = (
            (partner, NO_FORMAT) if partner else _by_value(position, column, relation, spec, options, engine)
        )
        if shapes & (NUMBERS | TIMES):
            spoilt[name] = shapes
    attempts = [by_value, *({**by_value, name: as_stored[name]} for name in found), as_stored]
    errors = []
    for columns in attempts:
        condition = Condition(sql, columns, positions)
        try:
            rows = condition.evaluated(relation, "__holds")
            engine.describe(rows)
            if spoilt:  # the engine would convert such text only as it meets it
                engine.value(f"select bool_or(__holds) from {rows}")
        except duckdb.Error as error:
            errors.append(error)
        else:
            return condition
    for name in used:
        if name not in found and name in str(errors[0]):
            raise unknown("column", name, known, place=f"a condition on {spec.label}")
    _refuse_spoilt(Condition(sql, by_value, positions), spoilt, relation, spec.label, engine)
    raise failure(f"a condition does not apply to {spec.label}", errors[0])


def parsed(sql: str, engine: Engine) -> Any:
    return [expression_tree(sql, engine)]


def _plain(position: int, column: Column) -> str:
    return printed(stored(position), column.type) if column.type.family is Family.MIXED else stored(position)


def _as_partner(position: int, column: Column, partner: Type | None, relation: str, engine: Engine) -> str | None:
    """Booleans and UUIDs have many spellings, and show what they are only by the other side's type."""
    if not partner or partner.family not in (Family.BOOLEAN, Family.UUID):
        return None
    if column.type.family is not Family.TEXT or column.typing is Typing.TYPED:
        return None
    text = f"trim({stored(position)})"
    value = boolean_of_text(text) if partner.family is Family.BOOLEAN else f"try_cast({text} as uuid)"
    unread = f"{value} is null and not {matches(text, PATTERNS[TextFormat.NULL_WORD])}"
    return None if engine.value(f"select count(*) from {relation} where {unread}") else value


def _by_value(
    position: int, column: Column, relation: str, spec: Spec, options: Options, engine: Engine
) -> tuple[str, TextFormat]:
    """A column's value in a condition and, where that is its text for want of anything better, the shapes of that."""
    text = _plain(position, column)
    if column.type.family is Family.EMPTY:
        return "null", NO_FORMAT
    told = next((family for name, family in options.types.items() if names.find(name, [column.name])), None)
    spelt = column.type == NUMBER_TEXT or column.type.family is Family.MIXED
    if told is Family.TEXT or not (spelt or (column.type.family is Family.TEXT and column.typing is not Typing.TYPED)):
        return text, NO_FORMAT
    inference = Inference(engine, relation, {position: TextColumn(text, printed_numbers=spelt)}, spec.read_options)
    (reading,) = inference.formats().values()
    shapes, holds = reading.shapes, reading.holds
    if not shapes and column.typing is Typing.UNTYPED:  # no cell is filled, so it may stand for any type
        return "null", NO_FORMAT
    if told in (Family.DECIMAL, Family.FLOAT, Family.TIMESTAMP):
        holds, text = told, f"trim({text})"
    elif holds is Family.TEXT:
        return text, shapes
    elif holds is Family.DECIMAL and not spelt and column.typing is not Typing.UNTYPED:
        return text, NO_FORMAT
    if reading.order_is_open if holds is Family.TIMESTAMP else reading.mark_is_open:
        raise open_reading(spec.label, column.name, reading)
    if holds is Family.TIMESTAMP:
        return times.of_text(text, reading, options.timezone if shapes & WITH_ZONE else None), NO_FORMAT
    (reading,) = inference.with_digits({position: reading}).values()
    return f"try_cast({numbers.plain(text, reading)} as {numbers.exact_type(reading.digits) or 'DOUBLE'})", NO_FORMAT


def _refuse_spoilt(
    condition: Condition, spoilt: dict[str, TextFormat], relation: str, label: str, engine: Engine
) -> None:
    """Raise if the condition needs a column as the numbers or times that only some of its cells are."""
    for name, shapes in spoilt.items():
        word, type, usual = ("number", "double", NUMBERS) if shapes & NUMBERS else ("date", "timestamp", TIMES)
        text = condition.columns[name]
        typed = replace(condition, columns=condition.columns | {name: f"null::{type}"})
        with suppress(duckdb.Error):
            engine.describe(typed.evaluated(relation, "__holds"))
            others = f"from {relation} where not {matches(text, *patterns(usual | TextFormat.NULL_WORD))}"
            raise TieoutError(
                f"{label}: a condition takes '{name}' for a {word}, but not all of its cells are one;"
                f" with --type {name}={word}, those that are not count as NULL in the condition",
                detail=engine.value(f"select min({text}) {others}"),
            )


def open_reading(label: str, column: str, reading: ColumnFormat, example: str | None = None) -> TieoutError:
    doubt = "which is the decimal mark; say so with --decimal-mark . or --decimal-mark ,"
    if not reading.mark_is_open:
        doubt = "whether day or month comes first; say so with --date-order dmy or --date-order mdy"
    almost = "almost " if (reading.weak_mark if reading.mark_is_open else reading.weak_order) else ""
    return TieoutError(f"{label}: {almost}nothing in column '{column}' shows {doubt}", detail=example)
