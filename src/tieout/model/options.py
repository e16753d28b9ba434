"""Everything a user can say about one comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, get_args

from tieout.model.errors import TieoutError
from tieout.model.types import Family

SourceCheckName = Literal["conflict", "mismatch", "missing", "orphan"]
SOURCE_CHECKS: tuple[SourceCheckName, ...] = get_args(SourceCheckName)
Strategy = Literal["auto", "in-database", "checksum", "stream"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
Escapes = Literal["postgres", "mysql", "none"]
ESCAPES: tuple[Escapes, ...] = get_args(Escapes)
FAIL_ON = ("review", "block", "never")  # the least verdict that fails a run


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """A measure blocks from its block limit on, and needs review above its review limit."""

    row_change_review_pct: float = 1
    row_change_block_pct: float = 10
    missing_keys_review_pct: float = 0
    missing_keys_block_pct: float = 5
    null_rate_review_pts: float = 1
    null_rate_block_pts: float = 10
    changed_values_review_pct: float = 0
    changed_values_block_pct: float = 10
    sum_shift_review_pct: float = 0.5
    sum_shift_block_pct: float = 5
    skip_id_like_totals: bool = True
    category_max_distinct: int = 50
    source_mismatch_review_pct: float = 0
    source_mismatch_block_pct: float = 5
    source_missing_review_pct: float = 0
    source_missing_block_pct: float = 5
    float_tolerance: float = 1e-15


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """How far one column's values may lie apart and still be equal."""

    absolute: Decimal | None = None
    relative: float | None = None  # a fraction of the value before
    seconds: Decimal | None = None
    ignore_case: bool = False
    ignore_padding: bool = False

    @property
    def is_distance(self) -> bool:
        return (self.absolute, self.relative, self.seconds) != (None, None, None)


@dataclass(frozen=True, kw_only=True)
class ExpectedChange:
    """A change that one column is meant to undergo, and its bounds."""

    column: str
    where: str | None = None  # on the row as it was before
    max_rows: int | None = None
    max_rows_pct: float | None = None
    max_total_shift: Decimal | None = None
    max_total_shift_pct: float | None = None
    max_null_rise_pts: float | None = None
    required: bool = False


@dataclass(frozen=True, kw_only=True)
class ExpectedRowChange:
    """Rows that are meant to come or go, and the bounds of that."""

    where: str | None = None
    max_removed: int | None = None
    max_removed_pct: float | None = None
    max_added: int | None = None
    max_added_pct: float | None = None
    max_total_shift_pct: float | None = None
    required: bool = False


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How a file was written, for what the file itself does not show."""

    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    no_header: bool = False
    names: tuple[str, ...] = ()  # of the columns, in order; with `header_row`, in place of those on that line
    escapes: Escapes | None = None  # whose backslash escapes a text file has
    decimal_mark: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    first_year: int | None = None  # the earliest that a two-digit year can mean

    def __post_init__(self) -> None:
        if self.decimal_mark not in (None, ".", ","):
            raise TieoutError(f"the decimal mark is . or , and not {self.decimal_mark!r}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise TieoutError(f"the date order is dmy or mdy, not {self.date_order!r}")
        if self.header_row is not None and not (isinstance(self.header_row, int) and self.header_row > 0):
            raise TieoutError(f"the header row is a line number from 1 on, not {self.header_row!r}")
        if self.first_year is not None and not (isinstance(self.first_year, int) and 1000 <= self.first_year <= 9900):
            raise TieoutError(f"the first year has four digits, such as 1930, not {self.first_year!r}")
        if not isinstance(self.no_header, bool):
            raise TieoutError(f"no_header is true or false, not {self.no_header!r}")
        if self.no_header and self.header_row:
            raise TieoutError("a file with no header has no header row; give --no-header or --header-row, not both")
        if self.escapes not in (None, *ESCAPES):
            raise TieoutError(f"the escapes are postgres, mysql or none, not {self.escapes!r}")
        object.__setattr__(self, "names", _column_names(self.names))

    @property
    def headerless(self) -> bool:
        """Whether the user has said that the first row is data."""
        return self.no_header or (bool(self.names) and not self.header_row)


def _column_names(given: object) -> tuple[str, ...]:
    """From "a,b,c" or a list. As they go by place, none may be left out."""
    listed = given.split(",") if isinstance(given, str) else given
    if not (isinstance(listed, list | tuple) and all(isinstance(name, str) and name.strip() for name in listed)):
        raise TieoutError(f"--names needs a name for each column, as in a,b,c, not {given!r}")
    names = tuple(name.strip() for name in listed)
    if len(set(names)) < len(names):
        raise TieoutError("--names has one name twice")
    return names


READ_OPTION_FIELDS = tuple(each.name for each in fields(ReadOptions))


@dataclass(frozen=True, kw_only=True)
class SourceCheck:
    """The raw input that a table was built from."""

    data: Any
    key: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)  # output name: source name
    checks: tuple[SourceCheckName, ...] = ()
    where: str | None = None
    read_options: ReadOptions = ReadOptions()


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str | None = None
    base_dir: Path | None = None

    # What is compared
    key: tuple[str, ...] = ()
    cols: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    map: Mapping[str, str] = field(default_factory=dict)  # name before: name after
    where: str | None = None
    source: SourceCheck | None = None
    limit: int | None = None  # of the records to read from an API
    optional: tuple[str, ...] = ()  # those of key, ignore, map and types that apply only if the table has the columns
    sample: float | None = None  # the percentage of keys

    # What counts as equal
    read_options: tuple[ReadOptions, ReadOptions] = (ReadOptions(), ReadOptions())  # before, after
    types: Mapping[str, Family] = field(default_factory=dict)
    null: tuple[str, ...] = ()
    timezone: str | None = None
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)

    # How differences are graded
    thresholds: Thresholds = Thresholds()
    expect_change: tuple[ExpectedChange, ...] = ()
    expect_row_change: ExpectedRowChange | None = None
    shared_columns_only: bool = False  # a column that one side lacks is listed, and fails nothing

    # How servers are asked
    strategy: Strategy = "auto"
    show_sql: bool = False
    recheck: float | None = None  # seconds to wait before differing keys are read again

    # What is produced
    max_examples: int = 10
    causes: bool = True
    control_totals: bool = False
    checksums: bool = False
    rows_out: Path | None = None
    keep_rows: bool = False
    memory: str | None = None


@dataclass(frozen=True)
class Batch:
    """How the tables of one run are worked through."""

    jobs: int | None = None  # tables at a time
    resumable: bool = False  # keep the results until the run is complete
    resume: bool = False
    masked: bool = False  # keep no value from the data

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, int) and self.jobs > 0):
            raise TieoutError(f"'jobs' is a number of tables from 1 on, not {self.jobs!r}")
