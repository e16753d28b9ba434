"""Rows that can be read only once, or only slowly, kept in scratch files for the engine to scan."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tieout.engine import Engine
from tieout.engine.sql import commas, file_literal, literal, parquet

if TYPE_CHECKING:
    import pyarrow as pa

_TRIAL_ROWS, _FEW_TEXTS = 256, 32


class Spool:
    """A table that is written in parts, each a scratch Parquet file.

    Parts may be added from several threads, and may each have columns that others lack.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._schemas: set[tuple[str, ...]] = set()
        self.parts: dict[Path, int] = {}

    def add(self, table: "pa.Table", order: int = 0) -> None:
        """Add an Arrow table as a part. Parts are read back by their `order`, and then in the order of their adding."""
        import pyarrow.parquet as pq

        part = self._engine.scratch(".parquet")
        pq.write_table(
            table,
            part,
            compression="none",
            use_dictionary=_repetitive(table),
            write_statistics=False,
            store_schema=False,
            write_batch_size=1 << 16,
        )
        self._schemas.add(tuple(table.column_names))
        self.parts[part] = order

    def add_lists(self, columns: Mapping[str, tuple[str, Sequence[Any]]]) -> None:
        """Add a part without importing Arrow. Each column is a DuckDB type, and values that JSON can hold."""
        part, given = self._engine.scratch(".parquet"), self._engine.scratch(".json")
        lists = {name: values for name, (_, values) in columns.items()}
        size = given.write_bytes(json.dumps(lists, ensure_ascii=False).encode())
        types = commas(f"'{name}': '{type}[]'" for name, (type, _) in columns.items())
        options = f"format = 'nd', maximum_object_size = {2 * size}, hive_partitioning = false"
        rows = f"select unnest(columns(*)) from read_json({file_literal(given)}, columns = {{{types}}}, {options})"
        self._engine.run(f"copy ({rows}) to {literal(str(part))}")
        self._schemas.add(tuple(columns))
        self.parts[part] = 0

    def relation(self) -> str:
        """SQL for the rows of all parts that have been added so far."""
        return parquet(
            *sorted(self.parts, key=self.parts.__getitem__), options=f"union_by_name = {len(self._schemas) > 1}"
        )


def _repetitive(table: "pa.Table") -> list[str]:
    """The text columns of a long part that seem to have few distinct values, and so are written as dictionaries.

    The engine then checks, casts and hashes each distinct value only once.
    """
    texts = [field.name for field in table.schema if field.type == "string"] if len(table) > 32 * _TRIAL_ROWS else []
    return [name for name in texts if len(table[name][:_TRIAL_ROWS].unique()) <= _FEW_TEXTS]
