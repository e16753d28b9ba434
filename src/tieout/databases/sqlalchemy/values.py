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
    """JSON that keeps its text, as a driver would round its numbers and take its null for NULL.

    SQLAlchemy's own queries on the catalog read it as the object that it holds.
    """

    def __init__(self, text: str | bytes) -> None:
        self.text = text if isinstance(text, str) else bytes(text).decode()
        self.content = json.loads(self.text, parse_float=Number)
        super().__init__(self.content if isinstance(self.content, dict) else {})


class Reader(ABC):
    """Reads one column of a result."""

    def __init__(self, name: str) -> None:
        self.name, self.unreadable = name, False
        self.gap = ""  # what of the column was not compared, as the end of a sentence about it

    def lacks(self, how: str, remedy: str = "text") -> None:
        self.gap = f"was compared {how}; cast it to {remedy} in a query to compare all of it"

    def cells(self, values: Sequence[Any]) -> Sequence[Any]:
        """One batch of the column, in the types that `Cells` takes."""
        return values

    @abstractmethod
    def finished(self, found: Column, cell: str, relation: str, engine: Engine) -> tuple[Column, str]:
        """The column once all its cells are in the relation, and the SQL that gives a value of it."""


class TextReader(Reader):
    """Reads a column that the server was asked to write as text. It gets its own type back if all its values fit."""

    def __init__(self, name: str, fetched: TextColumn) -> None:
        super().__init__(name)
        self._fetched = fetched
        if fetched.loss:
            self.lacks(fetched.loss)

    def finished(self, found: Column, cell: str, relation: str, engine: Engine) -> tuple[Column, str]:
        def any_lost(value: str) -> bool:
            return bool(engine.value(f"select count({cell}) > count({value}) from {relation}"))

        field, text = self._fetched.field, cell
        if self._fetched.in_hex:
            binary = f"unhex({cell})"
            if any_lost(f"try(decode({binary}))"):
                return Column(self.name, Type.of("BLOB")), binary
            text = f"rtrim(decode({binary}), chr(0))" if self._fetched.padded_with_nul else f"decode({binary})"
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

    def finished(self, found: Column, cell: str, relation: str, engine: Engine) -> tuple[Column, str]:
        is_json = self._declared is Family.NESTED and found.type == TEXT
        return replace(found, type=JSON_TEXT) if is_json else replace(found, declared=self._declared), cell

    def cells(self, values: Sequence[Any]) -> Sequence[Any]:
        types = set(map(type, values))
        if not self.gap:
            self._note_losses(values, types)
        if types <= _TAKEN_AS_THEY_ARE and not self._padded:
            return values
        try:
            return list(map(self._cell, values))
        except objects.Unreadable as error:
            self.unreadable, self.gap = True, f"holds {error} objects and was not compared"
            return [None] * len(values)

    def _note_losses(self, values: Sequence[Any], types: set[type]) -> None:
        if any(issubclass(each, dict | list | tuple) for each in types):
            values = list(_leaves(values))
            types = set(map(type, values))
        for kind, how in self._losses.items():
            if not any(issubclass(each, kind) for each in types):
                continue
            if kind is not str:
                self.lacks(how)
            elif _REPLACEMENT_CHARACTER in "".join(map(str, values)):
                self.lacks(how, "binary")

    def _cell(self, value: Any) -> Any:
        if isinstance(value, Document):
            self._declared = Family.NESTED
            return value.text
        if isinstance(value, list):
            value = _contents(value)
        if isinstance(value, dt.datetime) and self._is_zoned and not value.tzinfo:
            self.lacks("without its time zone")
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
    """An array with the contents of its documents in their place."""
    if isinstance(value, list):
        return list(map(_contents, value))
    return value.content if isinstance(value, Document) else value


def _leaves(value: Any) -> Iterator[Any]:
    """The plain values in a nested one, keys included. A document has none, as its text is whole."""
    if not isinstance(value, dict | list | tuple):
        yield value
    elif not isinstance(value, Document):
        for inner in value.items() if isinstance(value, dict) else value:
            yield from _leaves(inner)
