"""What tieout.yml may hold."""

# ruff: noqa: RUF012  # pydantic copies defaults

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, create_model, model_validator

from tieout.config import declarations
from tieout.config.strict import Count, Measure, Names, Strict, Text, or_short
from tieout.model import arguments, options

_KINDS: dict[Any, Any] = {float: Measure, int: Count, bool: bool}
_LIMITS: dict[str, Any] = {field.name: (_KINDS[field.type], field.default) for field in fields(options.Thresholds)}
Thresholds: Any = create_model("Thresholds", __base__=Strict, __doc__=options.Thresholds.__doc__, **_LIMITS)


class _Spelling(Strict):
    encoding: Text | None = None
    delimiter: str | None = None
    header_row: Annotated[Count, Field(ge=1)] | None = None
    """The line that holds the column names."""
    no_header: bool = False
    """The first row is data."""
    names: Names = ()
    """The column names of a file with no header, in order."""
    escapes: options.Escapes | None = None
    """Whose backslash escapes a text file has: those of PostgreSQL's COPY, or of MySQL's INTO OUTFILE."""
    decimal_mark: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    first_year: Annotated[Count, Field(ge=1000, le=9900)] | None = None
    """The earliest year that a two-digit year can mean. By default 1969."""


class SourceMapping(_Spelling):
    """Such as {path: a.csv} or {duckdb: wh.db, table: t}. Each kind of source checks its own settings."""

    model_config = ConfigDict(extra="allow")
    where: Text | None = None
    """A SQL condition on this side's rows."""


def _source(given: Any) -> Any:
    if isinstance(given, Mapping):
        # Checked here, where YAML's text is given its types. The rest is for sources.parse to judge.
        return SourceMapping.model_validate(given).model_dump(exclude_unset=True)
    if not (isinstance(given, str) and given.strip()):
        raise ValueError("should be a path, a source such as sqlite:DB:TABLE, or a mapping")
    return given


Source = Annotated[Any, or_short(_source, str | SourceMapping)]
TypeName = Annotated[str, AfterValidator(arguments.type_name), Field(examples=list(arguments.TYPE_NAMES))]


def _sample(given: str) -> str:
    arguments.sample(given)
    return given


class SourceBlock(declarations.SourceCheck):
    """The raw input that the table was built from."""

    data: Source


class Table(_Spelling, declarations.Declarations):
    name: Text | None = None
    """By default, the value of `after`."""
    before: Source = None
    """May be left out where `source` is given."""
    after: Source
    key: Names = ()
    """The columns that identify a row."""
    cols: Names = ()
    """Compare only these columns, and the key."""
    ignore: Names = ()
    map: dict[str, str] = {}
    """Renamed columns, as name before: name after."""
    where: Text | None = None
    """Compare only the rows that meet this SQL condition."""
    limit: Annotated[Count, Field(ge=1)] | None = None
    """Read only an API's first records, and look their keys up in the table."""
    source: SourceBlock | None = None
    thresholds: Thresholds = Field(default_factory=Thresholds)
    types: dict[str, TypeName] = {}
    """What to read a column as."""
    null: Annotated[tuple[str, ...], or_short(arguments.words, list[str] | str)] = ()
    """Text that stands for NULL, such as NA."""
    timezone: Text | None = None
    """The zone of times that name none. By default UTC."""
    sample: Annotated[str, AfterValidator(_sample)] | None = None
    """Compare only this share of the keys, such as 1%."""
    strategy: options.Strategy = "auto"
    """How to compare tables that are on servers."""
    recheck: Annotated[float, Field(ge=0, le=arguments.LONGEST_WAIT_SECONDS)] | None = None
    """Read differing keys again after so many seconds, to tell a replica's lag from loss."""
    max_examples: Count = options.Options.max_examples
    rows_out: Text | None = None
    """Write every differing row here (.csv or .parquet)."""
    memory: Text | None = None
    """Spill to disk beyond this, such as 4GB."""

    @model_validator(mode="after")
    def _has_something_to_compare_with(self) -> Self:
        if self.before is None and self.source is None:
            raise ValueError("needs 'before', 'source' or both")
        return self


class Config(Strict):
    """The tables that `tieout run` checks."""

    model_config = ConfigDict(title="tieout.yml", json_schema_extra={"patternProperties": {"^x-": {}}})
    thresholds: Thresholds = Field(default_factory=Thresholds)
    """For every table. A table's own override these, key by key."""
    connections: dict[str, Source] = {}
    """A URL, or a mapping without its table, for sources such as {connection: NAME, table: orders}."""
    tables: Annotated[list[Table], Field(min_length=1)] = []

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not (self.tables or self.connections):
            raise ValueError("tables: is required")
        return self


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}
