"""A database's column: what it is on the server, and how it becomes a column of the engine."""

from dataclasses import dataclass, replace

from tieout.model.types import NUMBER_TEXT, TEMPORAL, TEXT, ZONED, Column, Family, Type


@dataclass(frozen=True)
class Field:
    column: Column
    value: str  # in the server's SQL. Text is text by now, and so are JSON and types that have no rule
    stored: Type | None = None  # of a column that was widened: the type that did not hold all its values

    @property
    def type(self) -> Type:
        """The nearest type to the server's."""
        return self.stored or self.column.type

    @property
    def may_not_fit(self) -> bool:
        """Whether a server allows values that the engine's type does not: NaN, 0000-00-00, 838:59:59."""
        narrow = self.type.family in TEMPORAL | {Family.DECIMAL, Family.TIME} and self.type != NUMBER_TEXT
        return narrow and not self.stored

    def widened(self) -> "Field":
        """The same column held as text, which is read as its type wherever it can be."""
        if self.type.family is Family.DECIMAL:
            return Field(replace(self.column, type=NUMBER_TEXT, digits=self.type.digits), self.value, self.type)
        return Field(replace(self.column, type=TEXT, declared=self.type.family), self.value, self.type)

    def parsed(self, cell: str) -> str:
        """The engine's SQL for a cell as it arrived: in its own type, or as its canonical text."""
        if self.stored == ZONED:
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
    fits = precision is not None and scale is not None and 0 <= scale <= precision <= 38
    return Type.of(f"DECIMAL({precision},{scale})") if fits else NUMBER_TEXT
