"""The SQL of Snowflake."""

import re
from collections.abc import Sequence

from tieout.databases.dialect import Cell, Dialect
from tieout.databases.fields import Field
from tieout.engine.sql import any_of, commas
from tieout.model.totals import Settings
from tieout.model.types import Family, Type
from tieout.sources.remote import Form, SumMethod, own_form

_FROM_PARTS = {Family.DATE: "date", Family.TIME: "time", Family.TIMESTAMP: "timestamp_ntz"}
_MOST_LISTED = 10_000  # in one IN list


class SnowflakeDialect(Dialect):
    """Snowflake's SQL. Its canonical text relies on the session settings that the connection makes when it begins."""

    has_totals, sqlglot, totals_setup = True, "snowflake", "alter session set timezone = 'UTC'"
    folds_to_upper_case = True
    exact_types = frozenset({Family.BOOLEAN, Family.FLOAT})

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def constant(self, text: str, type: Type) -> str:
        """SQL for a constant of one of the engine's types, given as text. A date or time is built from its numbers."""
        if type.family in _FROM_PARTS:  # how text is read as a time is a setting of the account
            to_the_second, _, fraction = text.removesuffix("+00").partition(".")
            numbers = re.findall(r"\d+", to_the_second) + ([fraction.ljust(9, "0")] if fraction else [])
            return f"{_FROM_PARTS[type.family]}_from_parts({commas(str(int(each)) for each in numbers)})"
        return f"to_binary('{text.encode().hex()}', 'hex')" if type.sql == "BLOB" else super().constant(text, type)

    def type_name(self, type: Type) -> str:
        return "varchar" if type.family is Family.UUID else type.sql

    def canonical(self, field: Field, form: Form) -> str:
        text = super().canonical(field, form)
        # Texts of two collations cannot be concatenated.
        return self.binary_collated(text) if field.type.family is Family.TEXT else text

    def float_text(self, value: str) -> str:
        """SQL for a double with 17 digits. Snowflake has no shortest form, so no other dialect agrees with this."""
        return f"to_char({value}, 'S9.9999999999999999EEEE')"

    def trim_trailing(self, characters: str, text: str) -> str:
        return f"rtrim({text}, '{characters}')"

    def hex(self, binary: str) -> str:
        return f"hex_encode({binary})"

    def binary_collated(self, text: str) -> str:
        return f"collate({text}, '')"

    def hash(self, text: str) -> str:
        return f"to_number(substr({self.hex_digest(text)}, 1, 15), '{'X' * 15}')"

    def native_row_hash(self, cells: Sequence[tuple[Field, Form | None]]) -> str | None:
        """SQL for the usual row hash, which between two Snowflake tables may also cover floats."""
        formed: list[Cell] = [(field, form or own_form(field.type)) for field, form in cells]
        return self.row_hash(formed)

    def divide(self, integer: str, divisor: int) -> str:
        return f"trunc({integer} / {divisor})"

    def is_in(self, integer: str, numbers: Sequence[int]) -> str:
        """SQL for whether an integer is one of a list, split into IN lists of at most `_MOST_LISTED`."""
        starts = range(0, len(numbers), _MOST_LISTED)
        return any_of(Dialect.is_in(self, integer, numbers[start : start + _MOST_LISTED]) for start in starts)

    # Control totals

    def text_group(self, value: str) -> tuple[str, str]:
        return value, f"{value}, hex_encode({value})"

    def sum_methods(self, value: str, type: Type, settings: Settings) -> list[SumMethod]:
        # The second method for floats needs their shortest text, which Snowflake cannot give.
        return super().sum_methods(value, type, settings)[:1]

    def epoch_seconds(self, value: str) -> str:
        return f"date_part(epoch_second, date_trunc(second, cast({value} as timestamp_ltz)))"

    def nanoseconds(self, value: str) -> str:
        return f"date_part(nanosecond, cast({value} as timestamp_ltz))"

    def floor_divide(self, integer: str, divisor: int) -> str:
        return super().floor_divide(f"cast({integer} as double)", divisor) if divisor > 1 else integer
