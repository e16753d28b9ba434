"""Turning the values that a driver gives into a table's columns, and noting what the driver may have lost."""

import datetime as dt
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from tieout.databases.sqlalchemy.driver import Losses, ResultColumn, TextColumn
from tieout.engine import Engine
from tieout.model.exact_json import Number
from tieout.model.types import JSON_TEXT, TEXT, Column, Family, Type
from tieout.sources.cells import READABLE
from tieout.sources.frames import objects

_REPLACEMENT_CHARACTER = "\ufffd"
_TAKEN_AS_THEY_ARE = READABLE - {dict, list, dt.datetime, dt.time, UUID}


class Document(dict[str, Any]):
    """A JSON value that keeps its text, as a driver would round its numbers and take its null for NULL.

    It is also a dictionary, because SQLAlchemy's own queries on the catalog expect one.
    """

    def __init__(self, text: str | bytes) -> None:
        self.text = text if isinstance(text, str) else bytes(text).decode()
        self.content = json.loads(self.text, parse_float=Number)
        super().__init__(self.content if isinstance(self.content, dict) else {})


class Reader(ABC):
    """Reads one column of a result."""

    def __init__(self, name: str) -> None:
        self.name, self.unreadable = name, False
        self.loss_note = ""  # what was not compared, in words that follow "column NAME"

    def note_loss(self, how: str, remedy: str = "text") -> None:
        """Note that the column was compared only in part, and to which type a query should cast it."""
        self.loss_note = f"was compared {how}; cast it to {remedy} in a query to compare all of it"

    def cells(self, values: Sequence[Any]) -> Sequence[Any]:
        """Convert one batch of the column's values to the types that `Cells` takes."""
        return values

    @abstractmethod
    def finish(self, found: Column, cell: str, relation: str, engine: Engine) -> tuple[Column, str]:
        """Settle the column's type, once all its cells are in `relation`. Gives the column, and SQL for its value."""


class TextReader(Reader):
    """Reads a column that the server was asked to write as text. It gets its own type back if all its values fit."""

    def __init__(self, name: str, column: TextColumn) -> None:
        super().__init__(name)
        self._column = column
        if column.loss:
            self.note_loss(column.loss)

    def finish(self, found: Column, cell: str, relation: str, engine: Engine) -> tuple[Column, str]:
        """The column with its type on the server, and DuckDB SQL that parses its fetched text `cell` into that type.

        It stays text if a value in `relation` does not fit the type, and becomes a BLOB if one is not UTF-8.
        """

        def any_lost(value: str) -> bool:
            """Whether the SQL `value` is NULL for any row in which the fetched cell is not."""
            return bool(engine.value(f"select count({cell}) > count({value}) from {relation}"))

        field, text = self._column.field, cell
        if self._column.in_hex:
            binary = f"unhex({cell})"
            if any_lost(f"try(decode({binary}))"):
                return Column(self.name, Type.of("BLOB")), binary
            text = f"rtrim(decode({binary}), chr(0))" if self._column.padded_with_nul else f"decode({binary})"
        if field.type.family in (Family.TIMESTAMP, Family.TIME):
            text = rf"regexp_replace({text}, '(\.\d{{6}}\d*?)0+$', '\1')"  # zeros beyond the microsecond
        if field.may_not_fit and any_lost(field.parsed(text)):
            field = field.widened()
        return replace(field.column, name=self.name), field.parsed(text)


class ObjectReader(Reader):
    """Reads a column from the Python objects that the driver makes of it."""

    def __init__(self, name: str, described: ResultColumn, losses: Losses) -> None:
        super().__init__(name)
        self._declared = Family.NESTED if described.reflected_name in ("JSON", "JSONB") else None
        self._padded = described.reflected_name in ("CHAR", "NCHAR")
        self._is_zoned = getattr(described.reflected, "timezone", False) is True
        self._losses = losses

    def finish(self, found: Column, cell: str, relation: str, engine: Engine) -> tuple[Column, str]:
        """The column as `found` from its values, marked as JSON, UUID or timestamp if it is known to be one.

        The SQL for its value is `cell` itself.
        """
        is_json = self._declared is Family.NESTED and found.type == TEXT
        return replace(found, type=JSON_TEXT) if is_json else replace(found, declared=self._declared), cell

    def cells(self, values: Sequence[Any]) -> Sequence[Any]:
        """Convert one batch of the driver's objects to the types that `Cells` takes, and note what it may have lost.

        A batch with an object that cannot be read gives only NULLs, and marks the column `unreadable`.
        """
        types = set(map(type, values))
        if not self.loss_note:
            self._note_losses(values, types)
        if types <= _TAKEN_AS_THEY_ARE and not self._padded:
            return values
        try:
            return list(map(self._cell, values))
        except objects.Unreadable as error:
            self.unreadable, self.loss_note = True, f"holds {error} objects and was not compared"
            return [None] * len(values)

    def _note_losses(self, values: Sequence[Any], types: set[type]) -> None:
        """Note a loss if a batch has values of a type that the driver may not hand over whole."""
        if any(issubclass(each, dict | list | tuple) for each in types):
            values = list(_leaves(values))
            types = set(map(type, values))
        for kind, how in self._losses.items():
            if not any(issubclass(each, kind) for each in types):
                continue
            if kind is not str:
                self.note_loss(how)
            elif _REPLACEMENT_CHARACTER in "".join(map(str, values)):
                self.note_loss(how, "binary")

    def _cell(self, value: Any) -> Any:
        """Convert one of the driver's objects to a value that `Cells` takes; a CHAR loses its padding.

        It also records a type that the object reveals, such as UUID, and notes a time zone that the driver dropped.
        """
        if isinstance(value, Document):
            self._declared = Family.NESTED
            return value.text
        if isinstance(value, list):
            value = _contents(value)
        if isinstance(value, dt.datetime) and self._is_zoned and not value.tzinfo:
            self.note_loss("without its time zone")
        if isinstance(value, str):
            return value.rstrip(" ") if self._padded else str(value)
        if isinstance(value, memoryview | bytearray):
            return bytes(value)
        if isinstance(value, UUID):
            self._declared = Family.UUID
        elif isinstance(value, dt.datetime) and value.tzinfo:
            self._declared = Family.TIMESTAMP
        return objects.as_cell(value)


def _contents(value: Any) -> Any:
    """An array with each `Document` in it, at any depth, replaced by its parsed value."""
    if isinstance(value, list):
        return list(map(_contents, value))
    return value.content if isinstance(value, Document) else value


def _leaves(value: Any) -> Iterator[Any]:
    """The scalar values inside a nested one, keys included. A `Document` gives none, as its text has lost nothing."""
    if not isinstance(value, dict | list | tuple):
        yield value
    elif not isinstance(value, Document):
        for inner in value.items() if isinstance(value, dict) else value:
            yield from _leaves(inner)
