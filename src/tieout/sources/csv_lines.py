"""A large delimited file as unparsed lines. A line break inside quotes does not end one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tieout.engine import Engine
from tieout.sources.csv_blocks import Irregular, blocks, paired_quotes
from tieout.sources.delimited import DelimitedTable

# A place is a line's offset in the file and its length, in one number.
_LENGTH_BITS = 22
_SCHEMA = pa.schema({"line": pa.string(), "place": pa.int64()})
_PLACES_AT_A_TIME = 10_000


@contextmanager
def scanning(file: DelimitedTable, engine: Engine) -> Iterator[str]:
    """A relation of each line and its place, which one query can scan. The lines are only fit to hash."""
    faults: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for block in blocks(file.path, file.layout, engine, f"Hashing {file.label}"):
                yield _lines(*block, file)
        except (Irregular, OSError) as fault:
            faults.append(fault)  # raised in here, it would reach us only as DuckDB's text

    yield engine.arrow(_Stream(batches))
    if faults:
        raise faults[0]


class _Stream:
    def __init__(self, batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        self._batches = batches

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(_SCHEMA, self._batches()).__arrow_c_stream__()


def _lines(offset: int, data: bytes, end: int, file: DelimitedTable) -> pa.RecordBatch:
    if (quotes := paired_quotes(data, end, file.layout)) is None:
        raise Irregular
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8, end - 1) == ord("\n"))
    if len(quotes):
        breaks = breaks[np.searchsorted(quotes, breaks) % 2 == 0]
    bounds = np.concatenate([[0], breaks + 1, [end]])
    lengths = np.diff(bounds)
    if lengths.max() >> _LENGTH_BITS or (offset + end) >> (63 - _LENGTH_BITS):
        raise Irregular
    buffers = [None, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data)]
    places = (bounds[:-1] + offset) << _LENGTH_BITS | lengths
    columns = [
        pa.Array.from_buffers(pa.string(), len(lengths), buffers),
        pa.Array.from_buffers(pa.int64(), len(lengths), [None, pa.py_buffer(places)]),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=_SCHEMA)


def at(file: DelimitedTable, places: str, engine: Engine) -> DelimitedTable:
    """The lines at the places that a query gives in order, parsed."""
    found, copy = engine.run(places), engine.scratch(".csv")
    with file.path.open("rb", buffering=0) as source, copy.open("wb") as out:
        while some := found.fetchmany(_PLACES_AT_A_TIME):
            for (place,) in some:
                source.seek(place >> _LENGTH_BITS)
                out.write(source.read(place & ((1 << _LENGTH_BITS) - 1)))
    table = DelimitedTable(copy, replace(file.layout, offset=0), file.label, engine)
    table.scan()
    return table
