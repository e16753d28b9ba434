"""Snowflake's SQL. It counts on the formats that snowflake.py sets."""

from collections.abc import Sequence

from tieout.engine.sql import any_of
from tieout.model.types import Family, Type
from tieout.sources.databases.dialect import Cell, Dialect, Form, own_form
from tieout.sources.databases.fields import Field

_MOST_LISTED = 10_000


class SnowflakeSql(Dialect):
    native = frozenset({Family.BOOLEAN, Family.FLOAT})

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def constant(self, text: str, type: Type) -> str:
        return f"to_binary('{text.encode().hex()}', 'hex')" if type.sql == "BLOB" else super().constant(text, type)

    def type_name(self, type: Type) -> str:
        return {Family.TIMESTAMP: "timestamp_ntz", Family.UUID: "varchar"}.get(type.family, type.sql)

    def canonical(self, field: Field, form: Form) -> str:
        text = super().canonical(field, form)
        return self.bytes_of(text) if field.type.family is Family.TEXT else text  # two collations cannot be joined

    def float_text(self, value: str) -> str:
        """It has no shortest form, so this agrees with no other dialect's."""
        return f"to_char({value}, 'S9.9999999999999999EEEE')"

    def without_last(self, characters: str, text: str) -> str:
        return f"rtrim({text}, '{characters}')"

    def hex(self, binary: str) -> str:
        return f"hex_encode({binary})"

    def bytes_of(self, text: str) -> str:
        return f"collate({text}, '')"

    def hash(self, text: str) -> str:
        return f"to_number(substr(md5({text}), 1, 15), '{'X' * 15}')"

    def own_row_hash(self, cells: Sequence[tuple[Field, Form | None]]) -> str | None:
        formed: list[Cell] = [(field, form or own_form(field.type)) for field, form in cells]
        return self.row_hash(formed)

    def quotient(self, whole: str, by: int) -> str:
        return f"trunc({whole} / {by})"

    def among(self, whole: str, numbers: Sequence[int]) -> str:
        starts = range(0, len(numbers), _MOST_LISTED)
        return any_of(Dialect.among(self, whole, numbers[start : start + _MOST_LISTED]) for start in starts)
