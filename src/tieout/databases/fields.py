"""A database's column: what it is on the server, and how it becomes a column of the engine."""

from dataclasses import dataclass, replace

from tieout.model.types import NUMBER_TEXT, TEMPORAL, TEXT, ZONED, Column, Family, Type


@dataclass(frozen=True)
class Field:
    """A column of a table on a server, with the server's SQL for its value."""

    column: Column
    value: str  # in the server's SQL; JSON, and types that have no rule of equality, are cast to text in it
    widened_from: Type | None = None  # the type that did not hold all the column's values, if one did not

    @property
    def type(self) -> Type:
        """The engine's type that is nearest to the server's, even if the column has since been widened."""
        return self.widened_from or self.column.type

    @property
    def may_not_fit(self) -> bool:
        """Whether the server allows values that the engine's type does not, such as NaN, 0000-00-00 or 838:59:59."""
        narrow = self.type.family in TEMPORAL | {Family.DECIMAL, Family.TIME} and self.type != NUMBER_TEXT
        return narrow and not self.widened_from

    def widened(self) -> "Field":
        """This field with a type that holds all its values: text, which is read as the old type wherever it can be."""
        if self.type.family is Family.DECIMAL:
            return Field(replace(self.column, type=NUMBER_TEXT, digits=self.type.digits), self.value, self.type)
        return Field(replace(self.column, type=TEXT, declared=self.type.family), self.value, self.type)

    def parsed(self, cell: str) -> str:
        """DuckDB SQL that casts a fetched cell, which came in this column's type or as canonical text, to that type.

        A value that the type cannot hold, such as a decimal NaN or a time with nanoseconds, gives NULL.
        """
        if self.widened_from == ZONED:
            return f"if(try_cast({cell} as timestamp) is null, {cell}, {cell} || '+00:00')"
        if self.column.type.family in (Family.TIMESTAMP, Family.TIME):  # nanoseconds do not fit
            cell = f"if({cell} like '%._______%' and {cell} not like '% BC', null, {cell})"
        if self.column.type.family in TEMPORAL:
            cell = rf"if({cell} like '% BC', regexp_replace({cell}, '^(\S+)(.*) BC$', '\1 (BC)\2'), {cell})"
        if self.column.type == ZONED:
            moment = f"try_cast({cell} as timestamp)"
            return f"if(isfinite({moment}), make_timestamptz(epoch_us({moment})), {moment}::varchar::timestamptz)"
        if self.column.type.sql == "FLOAT":  # its text is that of the double it widens to
            return f"{cell}::double::float"
        return f"{'try_cast' if self.may_not_fit else 'cast'}({cell} as {self.column.type.sql})"


def decimal(precision: int | None, scale: int | None) -> Type:
    """The engine's type for a server's DECIMAL: the same if it has at most 38 digits, and else a number as text."""
    fits = precision is not None and scale is not None and 0 <= scale <= precision <= 38
    return Type.of(f"DECIMAL({precision},{scale})") if fits else NUMBER_TEXT
