"""PostgreSQL's SQL. It counts on the settings that postgres.py makes."""

from collections.abc import Sequence

from tieout.engine.sql import commas
from tieout.model.types import NUMBER_TEXT, Family, Type
from tieout.sources.databases.dialect import Dialect, Form
from tieout.sources.databases.fields import ZONED, Field

_SENT_AS_THEY_ARE = (Family.BOOLEAN, Family.INTEGER, Family.FLOAT)
_MOST_ARGUMENTS = 99


class PostgresSql(Dialect):
    text_type = "text"

    def __init__(self, *, utf8: bool) -> None:
        self._utf8 = utf8  # whether the database holds its text so

    def literal(self, text: str) -> str:
        return "E" + super().literal(text).replace("\\", "\\\\") if "\\" in text else super().literal(text)

    def constant(self, text: str, type: Type) -> str:
        if type.sql == "BLOB":
            return f"decode('{text.encode().hex()}', 'hex')"
        return self.text(self.literal(text)) if type.sql == "VARCHAR" else super().constant(text, type)

    def type_name(self, type: Type) -> str:
        return {"DOUBLE": "float8", "FLOAT": "float4", "BLOB": "bytea"}.get(type.sql, type.sql)

    def number_text(self, field: Field) -> str:
        return f"trim_scale({field.value})::text"

    def float_text(self, value: str) -> str:
        double = f"({value})::float8"
        return (
            f"case when abs({double}) >= 1e15 then replace({double}::text, 'e+', 'e')"
            f" when abs({double}) >= 1e-4 or abs({double}) < 1e-15 then {double}::text"
            f" else {double}::text::numeric::text end"
        )

    def clock_text(self, field: Field) -> str:
        return self.text(f"({field.value}) at time zone 'UTC'" if field.type == ZONED else field.value)

    def hex(self, binary: str) -> str:
        return f"encode({binary}, 'hex')"

    def _in_utf8(self, text: str) -> str:
        return text if self._utf8 else f"convert_to({text}, 'UTF8')"

    def bytes_of(self, text: str) -> str:
        return f'({text} collate "C")' if self._utf8 else self._in_utf8(text)

    def byte_length(self, text: str) -> str:
        return f"octet_length({self._in_utf8(text)})"

    def hash(self, text: str) -> str:
        return f"('x' || md5({self._in_utf8(text)}))::bit(60)::int8"

    def joined(self, texts: Sequence[str]) -> str:
        if len(texts) > _MOST_ARGUMENTS:
            texts = [self.joined(texts[at : at + _MOST_ARGUMENTS]) for at in range(0, len(texts), _MOST_ARGUMENTS)]
        return super().joined(texts)

    def own_row_hash(self, cells: Sequence[tuple[Field, Form | None]]) -> str | None:
        """SHA-256 of the row's binary form, which spares printing it. The weaker hash only shortens the digest."""
        row = commas(self._sent(field, form) for field, form in cells)
        return f"hashtextextended(encode(sha256(record_send(row({row}))), 'hex'), 0)" if self._utf8 else None

    def _sent(self, field: Field, form: Form | None) -> str:
        if form or field.type == NUMBER_TEXT:
            return self.canonical(field, form or Form.NUMBER)
        # The binary form names the type, and a domain has another name in each database.
        return field.value if field.type.sql == "VARCHAR" else f"({field.value})::{self.type_name(field.type)}"

    def fetched(self, field: Field) -> str:
        return field.value if field.type.family in _SENT_AS_THEY_ARE else super().fetched(field)

    def among(self, whole: str, numbers: Sequence[int]) -> str:
        return f"{whole} in (select unnest('{{{','.join(map(str, numbers))}}}'::int8[]))"

    def quotient(self, whole: str, by: int) -> str:
        return f"{whole} / {by}"

    def once(self, select: str) -> str:
        # It also hides how many groups there may be, for fear of which the planner would sort.
        return f"({select} offset 0)"

    def wide_sum(self, whole: str) -> str:
        return f"sum({whole})"

    def finite(self, field: Field) -> str:
        # Times zero, an infinity is NaN too.
        value = field.value
        if field.type.family is not Family.DECIMAL:
            return value
        return f"case when {value} * 0 = 0 then {value} end" if field.type == NUMBER_TEXT else f"nullif({value}, 'NaN')"
