"""Profiling one table for `tieout profile`, and api-warehouse's functions for lists of records in Python."""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair
from tieout.diff.single_table import STAND_INS, ColumnReader
from tieout.engine import Engine, Progress
from tieout.engine.sql import commas, printed
from tieout.equality import sums
from tieout.equality.text_formats import TextFormat
from tieout.jobs.job import limited, spec_of
from tieout.model import assumptions, exact_json
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.types import NUMBER_TEXT, NUMERIC, TEMPORAL, Family, Side, Type, Typing
from tieout.sources.table import Spec

Record = dict[str, Any]
SIDE = Side.BEFORE
MOST_COMMON = 5
_ISO = TextFormat.ISO | TextFormat.ISO_NANOS | TextFormat.ZONED


class Profile(dict[str, Any]):
    """A profile that also remembers its records, as no figures can show that two rows swapped values."""

    records: list[Record] | None = None


def profile(source: Any, options: Options, progress: Progress | None = None) -> dict[str, Any]:
    """A source's row count and column statistics, with `notes` on how it was read."""
    (spec,) = limited([spec_of(source, options.read_options[0], options)], options.limit)
    with Engine(options.memory, progress) as engine:
        input = Input(Side.BEFORE, spec, options, engine)
        found, notes = _summary(input, options, engine), assumptions.messages(input.notes())
        engine.check_inputs_unchanged()
    for column in found["columns"].values():
        if engine.read_a_secret and "top" in column:
            column["top"] = []
    return found | {"notes": notes}


def profile_records(records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Profile a list of records: {row_count, columns: {name: {type, null_count, …}}}.

    A number is a Decimal only where a float would round it. The result keeps the records, for `reconcile` to compare.
    """
    kept = listed(records)
    with Engine() as engine:
        result = Profile(
            _summary(Input(Side.BEFORE, opened(kept, "records", engine), Options(), engine), Options(), engine)
        )
    for column in result["columns"].values():
        column |= {name: _plain(value) for name, value in column.items() if isinstance(value, Decimal)}
    result.records = kept
    return result


def _plain(number: Decimal) -> int | float | Decimal:
    """A Decimal as an int or a float, where that keeps every digit."""
    if not number.is_finite():
        return float(number)
    return number if isinstance(plain := exact_json.number(number), str) else plain


def normalize_record_keys(records: Iterable[Mapping[str, Any]]) -> list[Record]:
    """The records under dlt's column names, with objects flattened. Raises where two fields would become one."""
    from tieout.rest import dlt_names

    def flatten(fields: Mapping[str, Any], around: tuple[str, ...], into: Record) -> Record:
        """Add the fields to `into` under dlt's names, and return it. `around` is the path of their object."""
        for field, value in fields.items():
            path = (*around, str(field))
            if isinstance(value, Mapping):
                flatten(value, path, into)
            elif into.get(name := dlt_names.of_path(path)) is None:
                into[name] = value
            elif value is not None and value != into[name]:
                raise TieoutError(f"'{'.'.join(path)}' and another field both become '{name}', which loses a value")
        return into

    return [flatten(record, (), {}) for record in listed(records)]


def listed(records: Iterable[Mapping[str, Any]]) -> list[Record]:
    """Check that these are records, and copy them into a list of dicts with text keys."""
    found = list(records) if isinstance(records, Iterable) else [None]
    if not all(isinstance(record, Mapping) for record in found):
        raise TieoutError("records must be a list of mappings")
    return [{str(name): value for name, value in record.items()} for record in found if record is not None]


def opened(records: list[Record], label: str, engine: Engine) -> Spec:
    """Records as a source in the engine. As in JSON, a float is its shortest decimal, and a time its ISO text."""
    from tieout.rest.records import ID, Layout, Level
    from tieout.sources.frames import objects

    def cell(name: str, value: Any) -> Any:
        """A field's value in the form that it would have in JSON. Raises for an object that cannot be compared."""
        try:
            value = objects.as_cell(value)
        except objects.Unreadable as error:
            raise TieoutError(f"the field '{name}' holds {error} objects, which cannot be compared") from None
        if isinstance(value, date):
            return value.isoformat()
        return exact_json.Number(value) if type(value) is float and math.isfinite(value) else value

    level = Level(Layout(), [ID], engine)
    level.add([{name: cell(name, value) for name, value in each.items()} for each in records], [range(len(records))])
    table = level.table()
    table.store = label
    return Spec.of_table(table, label)


def _summary(input: Input, options: Options, engine: Engine) -> dict[str, Any]:
    """A table's row count, and for each column its kind of values and the figures that suit that kind.

    The figures are exact: sums, minima and maxima of numbers are Decimals.
    """
    input.apply_where(options.where)
    wanted = [(name, input.column(name).typing) for name in input.names if name not in input.table.unreadable]
    if not wanted:
        return {"row_count": engine.value(f"select count(*) from {input.table.scan()}"), "columns": {}}
    reader = ColumnReader(input, wanted, engine)
    reader.infer_formats(reader.pairs, unless_text=True)
    reader.read_as({pair: _profiled_type(reader, pair) for pair in reader.pairs})
    reader.refuse_guesses()
    engine.stage(f"Profiling {input.label}")
    pairs, rows = reader.pairs, reader.rows()
    count, *found = engine.row(f"select count(*), {commas(map(_figures_sql, pairs))} from {rows}")
    columns = {}
    for pair, (nulls, total, low, high) in zip(pairs, found, strict=True):
        family, column = pair.rule.type.family, dict[str, Any](type="empty", null_count=nulls or 0)
        if column["null_count"] == count:
            pass
        elif family in NUMERIC:
            ends = {"min": low and Decimal(low), "max": high and Decimal(high)}
            column |= {"type": "numeric", "sum": sums.tidy(sums.total(total), pair.rule), **ends}
        elif family in TEMPORAL:
            column |= {"type": "timestamp", "min": _iso_time(low), "max": _iso_time(high)}
        else:
            column |= {"type": "text", **dict(_common_values(pair, rows, engine))}
        columns[pair.name] = column
    return {"row_count": count, "columns": columns}


def _profiled_type(reader: ColumnReader, pair: Pair) -> Type:
    """The type that a column is profiled as.

    Text counts as numbers or times if all of it reads as such. In a typed store, text does so only for ISO times.
    """
    column, formats = reader.column(pair), reader.format(pair).text_formats
    if column.type.sql != "VARCHAR":
        return column.type
    if column.type == NUMBER_TEXT or (column.cell_types and set(column.cell_types) <= set("ifn")):
        return STAND_INS[Family.DECIMAL]
    by_value = reader.is_text(pair) and (column.typing is Typing.UNTYPED or formats in _ISO)
    return STAND_INS[reader.format(pair).holds if by_value else Family.TEXT]


def _figures_sql(pair: Pair) -> str:
    """SQL for one column's aggregates as a row: its NULLs, sum, minimum and maximum."""
    value, rule = pair.value(SIDE), pair.rule
    total, ends = sums.aggregate(value, rule) if sums.summable(rule) else "null", ["null", "null"]
    if rule.type.family in NUMERIC | TEMPORAL:
        size = pair.order(SIDE)[0]
        ends = [f"arg_{end}({value}, {size})::varchar" for end in ("min", "max")]
    return f"row(count_if({pair.is_null(SIDE)}), {total}, {commas(ends)})"


def _iso_time(text: str | None) -> str | None:
    """A time as ISO 8601 with an offset, which is UTC's where it has none. What Python cannot parse stays as it is."""
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:  # infinity, or a year that Python does not have
        return text
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def _common_values(pair: Pair, rows: str, engine: Engine) -> Iterator[tuple[str, Any]]:
    """A text column's number of distinct values, and its commonest ones with their counts, as a profile's entries."""
    text = printed(pair.value(SIDE), pair.rule.type)
    found = engine.rows(f"""
        select {text} as v, count(*) as n, count(*) over ()
        from {rows}
        where v is not null
        group by v
        order by n desc, v
        limit {MOST_COMMON}
    """)
    yield "distinct_count", found[0][2] if found else 0
    yield "top", [[value, count] for value, count, _ in found]
