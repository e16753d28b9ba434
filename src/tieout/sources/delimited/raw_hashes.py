"""Raw hashes of a large delimited file: its lines are hashed unparsed. A line break inside quotes ends no line."""

from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.sources.delimited.by_block import Irregular, blocks, paired_quotes
from tieout.sources.delimited.layout import Layout
from tieout.sources.table import HashedRows

_LENGTH_BITS = 22  # a line's row_offset is its first byte in the file, followed by this many bits for its length
_OFFSETS_AT_A_TIME = 10_000
_BLOCKS_AT_A_TIME = 32


def hash_lines(path: Path, layout: Layout, label: str, engine: Engine) -> HashedRows:
    """The hash and the offset of each line below the header. Raises Irregular if the lines cannot be told apart."""
    table, count = engine.store("lines", "select 0::ubigint as h, 0::bigint as row_offset limit 0")
    every = blocks(path, layout, engine, f"Hashing {label}")
    hashed = in_parallel(lambda block: _hash_block(*block, layout), every, engine)
    while some := list(islice(hashed, _BLOCKS_AT_A_TIME)):
        rows = engine.arrow(pa.concat_tables(some))
        count += engine.value(f"insert into {table} from {rows}")
        engine.connection.unregister(rows)
    return HashedRows(table, count, discard=lambda: engine.drop(table))


def _hash_block(start: int, data: bytes, end: int, layout: Layout) -> pa.Table:
    """A table of each line's hash `h` and `row_offset`, for the block `data[:end]` at byte `start` of the file."""
    if (quotes := paired_quotes(data, end, layout)) is None:
        raise Irregular
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8, end - 1) == ord("\n"))
    if len(quotes):
        breaks = breaks[np.searchsorted(quotes, breaks) % 2 == 0]
    bounds = np.concatenate([[0], breaks + 1, [end]], dtype=np.int64)
    lengths = np.diff(bounds)
    if lengths.max() >> _LENGTH_BITS or (start + end) >> (63 - _LENGTH_BITS):
        raise Irregular
    lines = pa.Array.from_buffers(pa.large_binary(), len(lengths), [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    offsets = pa.py_buffer((bounds[:-1] + start) << _LENGTH_BITS | lengths)
    columns = [pl.Series(lines).hash().to_arrow(), pa.Array.from_buffers(pa.int64(), len(lengths), [None, offsets])]
    return pa.Table.from_arrays(columns, ["h", "row_offset"])


def copy_lines(path: Path, offsets: str, engine: Engine) -> Path:
    """A scratch file, without a header, of the lines whose row_offset is in the relation `offsets`."""
    found, copy = engine.run(f"from {offsets} order by row_offset"), engine.scratch(".csv")
    with path.open("rb", buffering=0) as source, copy.open("wb") as out:
        while some := found.fetchmany(_OFFSETS_AT_A_TIME):
            for (offset,) in some:
                source.seek(offset >> _LENGTH_BITS)
                out.write(source.read(offset & ((1 << _LENGTH_BITS) - 1)))
    return copy
