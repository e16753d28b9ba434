"""The contract: a table's key, and each column's type and rules."""

import datetime as dt
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import fields
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tieout.config.document import Document
from tieout.config.strict import (
    Count,
    Location,
    Names,
    Strict,
    Text,
    as_list,
    option_fields,
    or_short,
    validated,
    with_fields,
)
from tieout.databases.writer import Writer
from tieout.databases.writer_columns import WriteColumn
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import FIRST_YEARS, DateOrder, DecimalMark, ReadOptions, info_of
from tieout.model.types import Type

TypeName = Literal["text", "integer", "decimal", "date", "timestamp", "boolean", "email"]
TEXTS, NUMBERS, TIMES = ("text", "email"), ("integer", "decimal"), ("date", "timestamp")
MOST_DIGITS = 38
# The reading options that a contract states for the whole file.
READING_OPTIONS = tuple(option.name for option in fields(ReadOptions) if not info_of(option).per_column)
# The types of column for which each rule may be stated.
_RULES_FOR = {
    "currency_column": NUMBERS,
    **dict.fromkeys(("min", "max"), NUMBERS + TIMES),
    **dict.fromkeys(("min_length", "max_length", "pattern"), TEXTS),
    "places": ("decimal",),
    "allowed": TEXTS + NUMBERS + TIMES,
    "decimal_mark": NUMBERS,
    "date_order": TIMES,
    "first_year": TIMES,
    "timezone": ("timestamp",),
}
_SQL_TYPES = {"integer": "BIGINT", "date": "DATE", "timestamp": "TIMESTAMP", "boolean": "BOOLEAN"}

Word = Annotated[
    str, BeforeValidator(lambda given: str(given) if isinstance(given, int | float | Decimal | dt.date) else given)
]
Words = Annotated[
    tuple[Word, ...], or_short(lambda given: [given] if isinstance(given, str) else given, list[str] | str)
]


class Rules(Strict):
    """The type of one column, how its cells are read, and the rules that its values must meet."""

    type: TypeName = "text"
    header: Text | None = None
    required: bool = False
    places: Annotated[Count, Field(le=MOST_DIGITS - 1)] = 9
    allowed: Annotated[Words, Field(min_length=1)] | None = None
    min: Word | None = None
    max: Word | None = None
    min_length: Count | None = None
    max_length: Count | None = None
    pattern: Text | None = None
    currency_column: Text | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    timezone: Text | None = None
    null: Words = ()
    first_year: Annotated[Count, Field(ge=FIRST_YEARS[0], le=FIRST_YEARS[1])] | None = None

    @field_validator("type", mode="before")
    @classmethod
    def _known_type(cls, given: Any) -> Any:
        if given not in get_args(TypeName):
            raise unknown("type", str(given), get_args(TypeName))
        return given

    @model_validator(mode="after")
    def _rules_fit_type(self) -> Self:
        for rule, types in _RULES_FOR.items():
            if rule in self.model_fields_set and self.type not in types:
                raise ValueError(f"'{rule}' is not a rule for a column of type {self.type}")
        for word in self.allowed or ():
            self.constant(word)
        low, high = (None if word is None else self.constant(word) for word in (self.min, self.max))
        for name, least, most in (("min", low, high), ("min_length", self.min_length, self.max_length)):
            if least is not None and most is not None and least > most:
                raise ValueError(f"'{name}' is above its maximum, so no value could pass")
        return self

    def constant(self, word: str) -> Any:
        """Parse a `min`, `max` or `allowed` value. Raises ValueError unless it is plain and fits the column."""
        try:
            if self.type in NUMBERS:
                whole, _, part = f"{Decimal(word):f}".lstrip("-").partition(".")
                whole_digits, places = self.digits
                if not whole.isdigit() or len(whole) > whole_digits or len(part.rstrip("0")) > places:
                    raise ValueError
                return Decimal(word)
            if self.type == "timestamp":
                moment = dt.datetime.fromisoformat(word)
                return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
            return dt.date.fromisoformat(word) if self.type == "date" else word
        except (ValueError, ArithmeticError):
            raise ValueError(f"'{word}' is not a plain value that this {self.type} column can hold") from None

    @property
    def digits(self) -> tuple[int, int]:
        """The most digits that a number of this column has before and after the point."""
        return (MOST_DIGITS - self.places, self.places) if self.type == "decimal" else (19, 0)

    @property
    def sql_type(self) -> str:
        """The type of this column's values in the engine."""
        if self.type == "decimal":
            return f"DECIMAL({MOST_DIGITS},{self.places})"
        return _SQL_TYPES.get(self.type, "VARCHAR")


def _short_rules(given: Any) -> Any:
    """Expand the short forms of a column: `amount: decimal`, and `note:` with nothing."""
    return {"type": given} if isinstance(given, str) else {} if given is None else given


@with_fields(
    option_fields(ReadOptions, READING_OPTIONS, names=Annotated[tuple[Word, ...], or_short(as_list, list[str] | str)])
)
class Contract(Strict):
    """What a file must look like to be loaded: its key, its columns, and the options with which it is read."""

    key: Annotated[Names, Field(min_length=1)] = ()  # without one, rows are told apart by all their values
    columns: Annotated[dict[Text, Annotated[Rules, or_short(_short_rules, Rules | str)]], Field(min_length=1)]
    null: Words = ()

    @model_validator(mode="after")
    def _reading_options_agree(self) -> Self:
        _ = self.read_options
        return self

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**{option: getattr(self, option) for option in READING_OPTIONS})

    @property
    def checksum(self) -> str:
        """A digest of what the contract states, by which the ledger knows whether it has changed."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()

    def answering(self, answers: Mapping[str, str]) -> "Contract":
        """A copy of the contract with a decimal mark or date order stated for some columns, as in {"paid_on": "dmy"}.

        Raises for an unknown column, or if the contract already states another.
        """
        columns = {name: rules.model_dump(exclude_unset=True) for name, rules in self.columns.items()}
        for name, answer in answers.items():
            if name not in columns:
                raise unknown("column", name, columns, place="the contract")
            rule = "date_order" if self.columns[name].type in TIMES else "decimal_mark"
            if columns[name].setdefault(rule, answer) != answer:
                raise TieoutError(f"the contract already states the {rule} of '{name}'")
        return read(self.model_dump(exclude_unset=True) | {"columns": columns})

    def with_first_year(self, year: int | None) -> "Contract":
        """A copy of the contract with `year`, if given, as the `first_year` of time columns that state none.

        That is the earliest year that two digits can mean.
        """
        lacking = [
            name for name, rules in self.columns.items() if year and rules.type in TIMES and not rules.first_year
        ]
        stated = {name: self.columns[name].model_copy(update={"first_year": year}) for name in lacking}
        return self.model_copy(update={"columns": self.columns | stated})

    def value(self, name: str) -> str:
        """The alias of a column in the engine: v0, v1 and so on. The user's names never reach its SQL."""
        return f"v{list(self.columns).index(name)}"

    @property
    def values(self) -> list[str]:
        """The aliases of all columns in the engine."""
        return [f"v{position}" for position in range(len(self.columns))]

    @property
    def key_values(self) -> list[str]:
        """The aliases of the key's columns in the engine."""
        return [self.value(name) for name in self.key]

    def null_words(self, name: str) -> tuple[str, ...]:
        """The texts that stand for NULL in a column, such as N/A."""
        return self.null + self.columns[name].null

    def requires(self, name: str) -> bool:
        """Whether a column must have a value, as it is required or is part of the key."""
        return self.columns[name].required or name in self.key

    def bind(self, target: Writer) -> None:
        """Give a writer this contract's columns and key. Raises if its table exists and they do not fit it."""
        columns = [
            WriteColumn(name, self.value(name), Type.of(rules.sql_type), self.requires(name))
            for name, rules in self.columns.items()
        ]
        target.bind(columns, self.key)


def read(given: str | PathLike[str] | Mapping[str, Any]) -> Contract:
    """Read and validate a contract, from its file or from a mapping."""
    if isinstance(given, Mapping):
        return _checked(given, lambda _: "the contract: ")
    document = Document(Path(given))
    if not isinstance(document.data, dict):
        raise TieoutError(f"{document.place(())}a contract is a mapping with 'columns', and usually a 'key'")
    return _checked(document.data, document.place)


def _checked(given: Mapping[str, Any], place: Callable[[Location], str]) -> Contract:
    """Validate a contract's data, and return the contract. Raises if it names an unknown column, or one twice.

    `place` says where a setting stands, for the start of an error message.
    """
    contract = validated(Contract, given, place)
    named: list[tuple[Location, str | None]] = [(("key",), name) for name in contract.key]
    named += [(("columns", name, "currency_column"), rules.currency_column) for name, rules in contract.columns.items()]
    for location, name in named:
        if name is not None and name not in contract.columns:
            raise TieoutError(place(location) + unknown("column", name, contract.columns).message)
    for location, names in ((("key",), contract.key), (("columns",), list(contract.columns))):
        if len({name.casefold() for name in names}) < len(names):
            raise TieoutError(f"{place(location)}'{location[0]}' names one column twice")
    return contract
