"""A large delimited file as unparsed lines. A line break inside quotes does not end one."""

from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl
import pyarrow as pa

from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.sources.delimited import DelimitedTable
from tieout.sources.delimited.by_block import Irregular, blocks, paired_quotes

# A place is a line's offset in the file and its length, in one number.
_LENGTH_BITS = 22
_PLACES_AT_A_TIME = 10_000
_BLOCKS_AT_A_TIME = 32


def hashes(file: DelimitedTable, engine: Engine) -> tuple[str, int]:
    """A table of h, the hash of each line, and its place. And the number of lines."""
    table, count = engine.store("lines", "select 0::ubigint as h, 0::bigint as place limit 0")
    every = blocks(file.path, file.layout, engine, f"Hashing {file.label}")
    hashed = in_parallel(lambda block: _hashed(*block, file), every, engine)
    while some := list(islice(hashed, _BLOCKS_AT_A_TIME)):
        rows = engine.arrow(pa.concat_tables(some))
        count += engine.value(f"insert into {table} from {rows}")
        engine.connection.unregister(rows)
    return table, count


def _hashed(offset: int, data: bytes, end: int, file: DelimitedTable) -> pa.Table:
    if (quotes := paired_quotes(data, end, file.layout)) is None:
        raise Irregular
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8, end - 1) == ord("\n"))
    if len(quotes):
        breaks = breaks[np.searchsorted(quotes, breaks) % 2 == 0]
    bounds = np.concatenate([[0], breaks + 1, [end]], dtype=np.int64)
    lengths = np.diff(bounds)
    if lengths.max() >> _LENGTH_BITS or (offset + end) >> (63 - _LENGTH_BITS):
        raise Irregular
    lines = pa.Array.from_buffers(pa.large_binary(), len(lengths), [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    places = pa.py_buffer((bounds[:-1] + offset) << _LENGTH_BITS | lengths)
    columns = [pl.Series(lines).hash().to_arrow(), pa.Array.from_buffers(pa.int64(), len(lengths), [None, places])]
    return pa.Table.from_arrays(columns, ["h", "place"])


def at(file: DelimitedTable, places: str, engine: Engine) -> DelimitedTable:
    """The lines at the places in a table, parsed."""
    found, copy = engine.run(f"from {places} order by place"), engine.scratch(".csv")
    with file.path.open("rb", buffering=0) as source, copy.open("wb") as out:
        while some := found.fetchmany(_PLACES_AT_A_TIME):
            for (place,) in some:
                source.seek(place >> _LENGTH_BITS)
                out.write(source.read(place & ((1 << _LENGTH_BITS) - 1)))
    table = DelimitedTable(copy, replace(file.layout, offset=0), file.label, engine)
    table.scan()
    return table
