"""What is known of a driver behind SQLAlchemy: which values it hands over whole, and how to get the others.

A database's package subclasses `Driver`. An unknown driver is not trusted with times, floats or undecodable text,
and such columns need review.
"""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from tieout.databases.dialect import Dialect
from tieout.databases.fields import Field
from tieout.model.facts import Note
from tieout.model.types import Column, Type

# Functions that run a statement and give its rows. They differ in what they do if the server refuses it.
Rows = Callable[[str], Sequence[Sequence[Any]]]  # raises
Attempt = Callable[[str], Sequence[Sequence[Any]] | None]  # gives None
AskCatalog = Callable[[str], Sequence[Sequence[Any]]]  # gives no rows, also if the user lacks the right
Losses = dict[type, str]  # for a Python type: how its values were compared, as in "only to the microsecond"

PYTHON_DIGITS, _MOST_DIGITS = 6, 12  # of a second
_TIMES = (dt.datetime, dt.time, dt.timedelta)
TO_MICROSECONDS: Losses = dict.fromkeys(_TIMES, "only to the microsecond")
# The entry for `str` counts only where a text has the replacement character, which drivers put for bad bytes.
REPLACED_BYTES: Losses = {str: "with a replacement character, which may stand for any bytes that are no text"}


@dataclass(frozen=True)
class ResultColumn:
    """A column of a result, as the cursor and SQLAlchemy describe it."""

    name: str  # as the server spells it
    code: Any = None  # the driver's name or number for its type
    precision: Any = None
    scale: Any = None
    reflected: Any = None  # SQLAlchemy's type, which only a table's columns have

    @property
    def reflected_name(self) -> str:
        """SQLAlchemy's name for the column's type, such as JSONB. Empty for a query's column."""
        return str(getattr(self.reflected, "__visit_name__", "")).upper()

    @property
    def second_digits(self) -> int:
        """For a column that holds times: the most digits of a second that any description gives it."""
        in_name = re.findall(r"(?i)time\w*\((\d+)", self.code) if isinstance(self.code, str) else []
        declared = getattr(self.reflected, "precision", None) if "TIME" in self.reflected_name else None
        given = [each for each in (declared, self.scale) if isinstance(each, int) and each <= _MOST_DIGITS]
        return max([0, *given, *map(int, in_name)])


@dataclass(frozen=True)
class TextColumn:
    """A column that the server is asked to write as text. Times with a zone are written in UTC, without it."""

    field: Field
    in_hex: bool = False  # the text's bytes come as hex digits, as they need not be UTF-8
    padded_with_nul: bool = False
    loss: str = ""  # if even its text lacks something: how it was compared, as in `Losses`


def as_text(column: ResultColumn, type: Type, sql: str) -> TextColumn:
    """A column of the engine's `type`, which the server writes as text with `sql`."""
    return TextColumn(Field(Column(column.name, type), sql))


class Driver:
    """A driver of which nothing is known."""

    dialect = Dialect()  # for quoting
    engine_options: ClassVar[dict[str, Any]] = {}  # for create_engine
    reflection_options: ClassVar[dict[str, Any]] = {}  # for describing a synonym
    setup: tuple[str, ...] = ()  # statements that fix how values are sent, and make the transaction read-only
    lists_all_tables = False  # of the default schema, even those that the user may not read
    has_policies = True  # whether its server may have row-level security or masking
    fetches_text = False  # whether `text_column` is worth asking
    reflects_types = True  # whether SQLAlchemy is asked for a table's types
    # Queries on the catalog. {schema} and {table} stand for quoted strings.
    session_sql = ""  # the four parts of a Session
    synonyms_sql = ""  # the names of a schema's synonyms for tables and views
    policies_sql = ""  # a row if a policy that this user is shown may hide rows or values of a table

    def __init__(self, name: str) -> None:
        self.name = name  # of the SQLAlchemy dialect

    def more_relations(self, inspector: Any, schema: str | None) -> dict[str, str]:
        """The objects with rows that SQLAlchemy lists only for this database, each with its `Relation.kind`."""
        return {}

    def may_hide_tables(self, rows: Rows) -> bool:
        """Whether the list of tables may lack some that this user cannot read. On most servers it does."""
        return not self.lists_all_tables

    def policy_notes(self, label: str, table: str, rows: Rows, attempt: Attempt) -> list[Note] | None:
        """Notes on what the server's policies hide of a table. None leaves the question to `policies_sql`."""
        return None

    def columns_with_lost_bytes(self, source: str, names: Sequence[str], rows: Rows, attempt: Attempt) -> list[str]:
        """The columns in which the server sends "?" for a byte that is no character. `source` follows FROM."""
        return []

    def describe(
        self, source: str, by_cursor: Callable[[], list[ResultColumn]], ask_catalog: AskCatalog
    ) -> list[ResultColumn]:
        """Describe the columns of `source`, which is the SQL that follows FROM.

        `by_cursor` gives what the cursor says. Override this where that lacks the server's names for the types.
        """
        return by_cursor()

    def text_column(self, column: ResultColumn, cell: str) -> TextColumn | None:
        """How to fetch a column as text, if the driver would not hand it over whole.

        None fetches it as it is. `cell` is SQL for its value.
        """
        return None

    def losses(self, column: ResultColumn) -> Losses:
        """What the driver may lose of a column that is fetched as it is, for each Python type that it may give."""
        return {
            **dict.fromkeys(_TIMES, "only as finely as its driver gives times"),
            float: "only with the digits that its driver gives",
            **REPLACED_BYTES,
        }


class ExactDriver(Driver):
    """A driver that hands over all that Python's types can hold."""

    def losses(self, column: ResultColumn) -> Losses:
        """What the driver may lose, by Python type: undecodable bytes, and a time's digits beyond the microsecond."""
        return REPLACED_BYTES | (TO_MICROSECONDS if column.second_digits > PYTHON_DIGITS else {})
