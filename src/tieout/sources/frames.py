"""A pandas or Polars frame, or anything else that offers an Arrow stream."""

from typing import Any

import pyarrow as pa

from tieout.engine import Engine, failure
from tieout.engine.sql import commas
from tieout.model.errors import TieoutError
from tieout.model.facts import Note
from tieout.model.types import Typing
from tieout.sources import arrow, cells
from tieout.sources.table import Spec, Table, stored, typed_table

SETTINGS = ()


def parse(scheme: str, rest: str) -> dict[str, Any]:
    raise TieoutError("a data frame cannot be named in text; pass the frame itself")


def open_table(spec: Spec, engine: Engine) -> Table:
    frame = spec.target
    library = type(frame).__module__.partition(".")[0]
    try:
        if library == "pandas" and hasattr(frame, "columns"):
            return _of_pandas(frame, spec.label, engine)
        if library == "polars":
            frame = _of_polars(frame)
        if not hasattr(frame, "__arrow_c_stream__"):
            raise TieoutError(
                f"{spec.label} is not a source: give a path, a mapping, or a pandas, Polars or Arrow table"
            )
        return _of_arrow(pa.table(frame), library, engine)
    except (pa.ArrowException, UnicodeError) as error:
        raise failure(f"cannot read {spec.label}", error) from error


def _of_arrow(data: pa.Table, library: str, engine: Engine) -> Table:
    if not data.num_columns:
        raise TieoutError("a data frame has no columns")
    table = typed_table(engine, library, engine.arrow(arrow.lossless(data)), data.column_names)
    arrow.restore_meanings(table, data.schema)
    return table


def _of_polars(frame: Any) -> Any:
    frame = frame.lazy().collect()
    wide = [name for name, type in frame.schema.items() if str(type) in ("Int128", "UInt128")]
    return frame.cast(dict.fromkeys(wide, str))  # Arrow has no such integer; its text is read as one


def _of_pandas(frame: Any, label: str, engine: Engine) -> Table:
    """NaN is pandas' NULL. The index is data unless it is a nameless count."""
    if frame.index.names != [None] or (frame.index.dtype.kind not in "iu" and len(frame)):
        frame = frame.reset_index(allow_duplicates=True)
    series = [frame.iloc[:, position] for position in range(frame.shape[1])]
    arrays = list(map(_uniform, series))
    filled = [pa.nulls(len(frame)) if array is None else array for array in arrays]
    table = _of_arrow(pa.Table.from_arrays(filled, [str(name) for name in frame.columns]), "pandas", engine)

    mixed = {}
    for position in (position for position, array in enumerate(arrays) if array is None):
        values = list(map(_native, series[position], series[position].isna()))
        if odd := set(map(type, values)) - cells.READABLE:
            name = table.columns[position].name
            table.notes.append(
                Note(f"{label}: column '{name}' holds {odd.pop().__name__} objects and was not compared", True)
            )
            table.unreadable.add(name)
        else:
            mixed[position] = values
    return _with_mixed(table, mixed, len(frame), engine) if mixed else table


def _native(cell: Any, absent: bool) -> Any:
    return None if absent else cell.tolist() if type(cell).__module__ == "numpy" else cell


def _uniform(series: Any) -> Any:
    """The column as an Arrow array, or None where Arrow would have to force its objects into one type."""
    if series.dtype == object:
        types = set(map(type, series.dropna()))
        if len(types) > 1 or types & {dict, list}:
            return None
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return None


def _with_mixed(table: Table, mixed: dict[int, list[Any]], rows: int, engine: Engine) -> Table:
    spool = cells.Cells(engine)
    try:
        spool.add(rows, mixed.values())
    except (TypeError, RecursionError) as error:
        raise failure("a data frame holds nested objects that are not JSON", error) from error
    columns, relation = spool.table([table.columns[position].name for position in mixed], Typing.TYPED)
    swaps = []
    for place, position in enumerate(mixed):
        table.columns[position] = columns[place]
        swaps.append(f"m.{stored(place)} as {stored(position)}")
    table.relation = f"(select t.* replace ({commas(swaps)}) from {table.relation} t positional join {relation} m)"
    return table
