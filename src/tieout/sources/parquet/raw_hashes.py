"""Raw hashes of Parquet rows. Polars computes them, since its hash of text is sound in a single pass."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from tieout.engine import Engine
from tieout.engine.sql import commas, file_literal, parquet
from tieout.model.types import EMPTY, Column, Family
from tieout.sources.table import HashedRows, RawRows, Table, typed_table

if TYPE_CHECKING:
    import polars as pl

_OFFSET = "_tieout_row_offset"
_SMALL_FILE_BYTES = 1 << 20
_ROW_GROUPS_PER_THREAD = 4  # that Polars holds in memory at a time
# Polars believes the Arrow types that a writer has noted in the file, and DuckDB the file's own. They must agree.
_POLARS_TYPES = {
    "BOOLEAN": ["Boolean"],
    "TINYINT": ["Int8"],
    "SMALLINT": ["Int16"],
    "INTEGER": ["Int32"],
    "BIGINT": ["Int64"],
    "UTINYINT": ["UInt8"],
    "USMALLINT": ["UInt16"],
    "UINTEGER": ["UInt32"],
    "UBIGINT": ["UInt64"],
    "FLOAT": ["Float32"],
    "DOUBLE": ["Float64"],
    "DATE": ["Date"],
    "VARCHAR": ["String", "Categorical"],  # not Enum: any text that its noted list lacks is read as NULL
    "BLOB": ["Binary"],
    "UUID": ["Binary"],
}


class ParquetRows(RawRows):
    """Parquet files of one schema that hold every column. A row's offset is its number, through all files in turn."""

    columnar = True

    def __init__(self, paths: list[Path], columns: Sequence[Column], label: str, engine: Engine) -> None:
        self._paths, self._columns, self._label, self._engine = paths, columns, label, engine

    @cached_property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self._paths)

    def stores_alike(self, other: RawRows, columns: Sequence[int], other_columns: Sequence[int]) -> bool:
        return isinstance(other, ParquetRows)

    def hashes(self, columns: Sequence[int], key: Sequence[int]) -> HashedRows | None:
        """Hash each row's compared columns and key with Polars, into a scratch file.

        None if Polars may misread a column, or if a row group is too large for memory.
        """
        engine = self._engine
        if any(column.type.family in (Family.OTHER, Family.NESTED) for column in self._columns):
            return None  # Polars panics at an interval or a list view, wanted or not, and prints its stack
        room = engine.most_mb * 1_000_000 // (engine.threads * _ROW_GROUPS_PER_THREAD)
        if self._largest_row_group() > min(engine.tuning.largest_raw_row_group_bytes, room):
            return None
        engine.stage(f"Hashing {self._label}", lambda: None)
        if not self._write_hashes(columns, key, path := engine.scratch(".parquet")):
            return None
        count = engine.value(f"select count(*) from {parquet(path)}")
        return HashedRows(parquet(path), count) if count == self._file_starts[-1] else None

    def _write_hashes(self, columns: Sequence[int], key: Sequence[int], path: Path) -> bool:
        """Write each row's key hash `k`, row hash `h` and `row_offset` to the Parquet file `path`.

        Returns False if Polars fails, or would not read a column exactly as DuckDB does.
        """
        import polars as pl

        try:
            rows = pl.scan_parquet([each.absolute() for each in self._paths], glob=False, hive_partitioning=False)
            dtypes = rows.collect_schema().dtypes()
            if len(dtypes) != len(self._columns) or not all(_is_lossless(self._columns[n], dtypes[n]) for n in columns):
                return False
            cells = {
                n: pl.nth(n + 1).cast(pl.String) if dtypes[n] == pl.Categorical else pl.nth(n + 1) for n in columns
            }
            # A seed for each column, and a last mix, or the sum would miss a swap between columns or between rows.
            seeded = {n: cells[n].hash(seed) for seed, n in enumerate(columns, 1)}
            k, h = (pl.sum_horizontal(seeded[n] for n in some).hash() if some else pl.lit(0) for some in (key, columns))
            hashes = rows.with_row_index(_OFFSET).select(k=k, h=h, row_offset=_OFFSET)
            hashes.sink_parquet(path, compression="uncompressed", statistics=False, maintain_order=False)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            path.unlink(missing_ok=True)
            return False
        return True

    def rows_at(self, offsets: str) -> Table:
        """A table of the rows whose row_offset is in the relation `offsets`.

        Only the files that hold such rows are read. If there is just one file, DuckDB decodes no other rows.
        """
        files, offset = [0], "file_row_number"
        if len(self._paths) > 1:
            starts = f"select unnest({self._file_starts[:-1]}) as start, unnest(range({len(self._paths)})) as file"
            holding = self._engine.rows(f"""
                select distinct file
                from {offsets}
                asof join (select start, max(file) as file from ({starts}) group by start) on row_offset >= start""")
            files = sorted(file for (file,) in holding) or files
            offset += f" + {[self._file_starts[file] for file in files]}[file_index::bigint + 1]"
        rows = f"(from {parquet(*(self._paths[file] for file in files))} where {offset} in (from {offsets}))"
        return typed_table(self._engine, "parquet", rows)

    @cached_property
    def _file_starts(self) -> list[int]:
        """The offset of each file's first row, and last the number of all rows."""
        query = f"select file_name, num_rows from parquet_file_metadata({file_list(self._paths)})"
        counts = dict(self._engine.rows(query))
        return [0, *accumulate(counts[str(path.absolute())] for path in self._paths)]

    def _largest_row_group(self) -> int:
        """About how many bytes the largest row group has once it is decoded. Small files are not looked at."""
        if not (paths := [path for path in self._paths if path.stat().st_size >= _SMALL_FILE_BYTES]):
            return 0
        largest = self._engine.value(f"""
            select max(bytes)
            from (
                select greatest(sum(total_uncompressed_size), 8 * sum(num_values)) as bytes
                from parquet_metadata({file_list(paths)})
                group by file_name, row_group_id
            )""")
        return int(largest or 0)


def file_list(paths: Iterable[Path]) -> str:
    """SQL for a list of these files' names."""
    return f"[{commas(map(file_literal, paths))}]"


def _is_lossless(column: Column, dtype: "pl.DataType") -> bool:
    """Whether Polars reads all of a column that DuckDB does, and in a way that the column's type alone decides."""
    import polars as pl

    type = column.type
    if isinstance(dtype, pl.Decimal):
        return type.sql == f"DECIMAL({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return type.family is Family.TIMESTAMP and dtype.time_unit == ("ns" if "_NS" in type.sql else "us")
    names = ["Null"] if type == EMPTY else _POLARS_TYPES.get(type.sql, [])
    return any(dtype == getattr(pl, name) for name in names)
