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
        self.parts: list[Path] = []

    def add(self, table: pa.Table) -> None:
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
        self.parts.append(part)

    def relation(self) -> str:
        return parquet(*self.parts, options=f"union_by_name = {len(self._schemas) > 1}")
