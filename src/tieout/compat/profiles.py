"""Profiling one table for `tieout profile`, and api-warehouse's functions for lists of records in Python."""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from tieout.compat.profile_figures import summary
from tieout.diff.inputs import Input
from tieout.engine import Engine, Progress
from tieout.jobs.job import limited, spec_of
from tieout.model import assumptions, exact_json
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.types import Side
from tieout.sources.table import Spec

Record = dict[str, Any]


class Profile(dict[str, Any]):
    """A profile that also remembers its records, as no figures can show that two rows swapped values."""

    records: list[Record] | None = None


def profile(source: Any, options: Options, progress: Progress | None = None) -> dict[str, Any]:
    """A source's row count and column statistics, with `notes` on how it was read."""
    (spec,) = limited([spec_of(source, options.read_options[0], options)], options.limit)
    with Engine(options.memory, progress) as engine:
        input = Input(Side.BEFORE, spec, options, engine)
        found, notes = summary(input, options, engine), assumptions.messages(input.notes())
        engine.check_inputs_unchanged()
    for column in found["columns"].values():
        if engine.read_a_secret and "top" in column:
            column["top"] = []
    return found | {"notes": notes}


def profile_records(records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """{row_count, columns: {name: {type, null_count, …}}}. A number is a Decimal only where a float would round it."""
    kept = listed(records)
    with Engine() as engine:
        result = Profile(
            summary(Input(Side.BEFORE, opened(kept, "records", engine), Options(), engine), Options(), engine)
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
