"""A rule: how the cells of two columns are brought to one form and judged."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tieout.engine.sql import case
from tieout.equality.text_formats import ColumnFormat
from tieout.model.options import Thresholds, Tolerance
from tieout.model.types import Export, Family, Side, Type, Typing

VALUE = "\x01value\x01"  # in Form.rest: stands for the form's value


@dataclass(frozen=True)
class Operand:
    """One side's cell."""

    sql: str
    type: Type
    typing: Typing = Typing.TYPED
    cell_types: str = ""
    reading: ColumnFormat = field(default_factory=ColumnFormat)
    export: Export | None = None


@dataclass(frozen=True)
class Terms:
    """What the user has said about a pair of columns."""

    read_as: Family | None = None
    zone: str | None = None
    float_tolerance: float = Thresholds.float_tolerance
    tolerance: Tolerance | None = None
    same_store: bool = False


@dataclass(frozen=True)
class Form:
    """A cell in the rule's type, and as text whatever of it that type cannot hold."""

    value: str
    rest: str | None = None

    def rest_given(self, value: str) -> str:
        return self.rest.replace(VALUE, value) if self.rest else "null::varchar"


@dataclass(frozen=True)
class Rule:
    """Cells with the same form are equal, which is what lets a hash of the forms stand for a row.

    Others are equal too where `fold` gives one result for both values, or where they are `close`.
    Only `fold` applies to keys, as closeness is not transitive.
    """

    type: Type
    before: Form
    after: Form
    fold: Callable[[str], str] | None = None
    close: Callable[[str, str], str] | None = None
    tolerant: bool = False  # what `fold` and `close` let through is a difference, not a spelling
    tolerated: str | None = None  # SQL: the same for one row, where that depends on the types of its two cells
    places: int | None = None  # of an exact number held as text

    def form(self, side: Side) -> Form:
        return self.before if side is Side.BEFORE else self.after

    @property
    def has_rest(self) -> bool:
        return bool(self.before.rest or self.after.rest)

    def same(self, before: Form, after: Form) -> str:
        """Whether two forms, worked out or named, are identical."""
        same = f"{before.value} is not distinct from {after.value}"
        if not self.has_rest:
            return same
        return f"{same} and {before.rest_given(before.value)} is not distinct from {after.rest_given(after.value)}"

    def near(self, before: str, after: str) -> str:
        """Whether two values that are not identical are equal all the same."""
        ways = [f"{self.fold(before)} = {self.fold(after)}"] if self.fold else []
        ways += [self.close(before, after)] if self.close else []
        return case(*((way, "true") for way in ways), otherwise="false")
