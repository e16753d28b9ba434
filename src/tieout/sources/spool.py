"""Rows that can be read only once, or only slowly, kept in scratch files for the engine to scan."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tieout.engine import Engine
from tieout.engine.sql import parquet


class Spool:
    """Parts may be added from several threads, and may each have columns that others lack."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._schemas: set[tuple[str, ...]] = set()
        self.parts: dict[Path, int] = {}

    def add(self, table: pa.Table, place: int = 0) -> None:
        """The parts are read in the order of their places, then in that of their coming."""
        part = self._engine.scratch(".parquet")
        pq.write_table(
            table,
            part,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            store_schema=False,
            write_batch_size=1 << 16,
        )
        self._schemas.add(tuple(table.column_names))
        self.parts[part] = place

    def relation(self) -> str:
        return parquet(
            *sorted(self.parts, key=self.parts.__getitem__), options=f"union_by_name = {len(self._schemas) > 1}"
        )
