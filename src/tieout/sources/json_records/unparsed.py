"""A large JSON file as unparsed records."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from tieout.engine import Engine
from tieout.engine.json_outline import Block, spans
from tieout.engine.parallel import ahead
from tieout.sources.json_records.in_blocks import Irregular, Layout
from tieout.sources.spool import Spool

_PLACES_AT_A_TIME = 10_000


class Hashes:
    """For each record: h, the hash of its bytes; its place among the records; and where its bytes are."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._spool = engine, Spool(engine)
        self.count = 0
        self._end: int | None = None  # of the last record, from the start of the first

    def add(self, block: Block) -> None:
        start = -int(block.starts[0]) if self._end is None else self._end - 1
        columns = {
            "h": pl.Series(spans(block.data, block.starts, block.ends)).gather_every(2, 1).hash().to_arrow(),
            "place": np.arange(self.count, self.count + len(block.starts)),
            "start": block.starts + start,
            "size": block.ends - block.starts,
        }
        self._spool.add(pa.table(columns))
        self.count, self._end = self.count + len(block.starts), start + len(block.data)

    def relation(self) -> str:
        return self._spool.relation()

    def copy(self, places: str, path: Path, layout: Layout) -> Path | None:
        """A file of the records at the places in a table, if it has any."""
        query = f"select start, size from {self.relation()} where place in (from {places}) order by place"
        found, copy = self._engine.run(query), self._engine.scratch(".json")
        with path.open("rb", buffering=0) as source, copy.open("wb") as out:
            gap = b"["
            while some := found.fetchmany(_PLACES_AT_A_TIME):
                for start, size in some:
                    source.seek(layout.offset + start)
                    out.write(gap + source.read(size))
                    gap = b","
            out.write(b"]")
        return copy if gap == b"," else None


def hashes_like(known: Hashes, blocks: Iterator[Block], layout: Layout, engine: Engine) -> Hashes:
    """Raises Irregular for a faulty file, and for one that is evidently spelt in another way than the known one."""
    own = Hashes(engine)
    for number, block in enumerate(ahead(blocks)):
        gaps = spans(block.data, block.starts, block.ends - 1).take(np.arange(0, 2 * len(block.starts), 2))
        if not all(map(layout.gap.fullmatch, gaps.unique().to_pylist())):
            raise Irregular
        own.add(block)
        if not (
            number or engine.rows(f"select 1 from {known.relation()} semi join {own.relation()} using (h) limit 1")
        ):
            raise Irregular
    if own.count < 2:  # a single record may stand for the list that it holds
        raise Irregular
    return own
