"""Hashes of Parquet rows as they are stored."""

import polars as pl

from tieout.engine import Engine
from tieout.engine.sql import parquet
from tieout.model.types import EMPTY, Column, Family
from tieout.sources.parquet import UniformTable

_PLACE = "_tieout_place"
# Polars holds several whole row groups at a time, where DuckDB holds a page.
_ROW_GROUPS_PER_THREAD = 4
# Polars believes the Arrow types that a writer has noted in the file, and DuckDB the file's own. They must agree.
_DTYPES: dict[str, tuple[type[pl.DataType], ...]] = {
    "BOOLEAN": (pl.Boolean,),
    "TINYINT": (pl.Int8,),
    "SMALLINT": (pl.Int16,),
    "INTEGER": (pl.Int32,),
    "BIGINT": (pl.Int64,),
    "UTINYINT": (pl.UInt8,),
    "USMALLINT": (pl.UInt16,),
    "UINTEGER": (pl.UInt32,),
    "UBIGINT": (pl.UInt64,),
    "FLOAT": (pl.Float32,),
    "DOUBLE": (pl.Float64,),
    "DATE": (pl.Date,),
    "VARCHAR": (pl.String, pl.Categorical),  # not Enum: any text that its noted list lacks is read as NULL
    "BLOB": (pl.Binary,),
    "UUID": (pl.Binary,),
}


def of(table: UniformTable, positions: list[int], key: list[int], engine: Engine) -> str | None:
    """A relation of k, the hash of each row's key, h, that of all the wanted cells, and its place. None if in doubt."""
    if any(column.type.family in (Family.OTHER, Family.NESTED) for column in table.columns):
        return None  # Polars panics at an interval or a list view, wanted or not, and prints its stack
    room = engine.most_mb * 1_000_000 // (engine.threads * _ROW_GROUPS_PER_THREAD)
    if table.largest_row_group() > min(engine.tuning.largest_raw_row_group_bytes, room):
        return None
    path = engine.scratch(".parquet")
    try:
        rows = pl.scan_parquet([each.absolute() for each in table.paths], glob=False, hive_partitioning=False)
        dtypes = rows.collect_schema().dtypes()
        if len(dtypes) != len(table.columns) or not all(_is_whole(table.columns[n], dtypes[n]) for n in positions):
            return None
        cells = {n: pl.nth(n + 1).cast(pl.String) if dtypes[n] == pl.Categorical else pl.nth(n + 1) for n in positions}
        # A seed for each column, and a last mix, or the sum would miss a swap between columns or between rows.
        seeded = {n: cells[n].hash(seed) for seed, n in enumerate(positions, 1)}
        k, h = (pl.sum_horizontal(seeded[n] for n in some).hash() if some else pl.lit(0) for some in (key, positions))
        hashes = rows.with_row_index(_PLACE).select(k=k, h=h, place=_PLACE)
        hashes.sink_parquet(path, compression="uncompressed", statistics=False, maintain_order=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        path.unlink(missing_ok=True)
        return None
    return parquet(path) if engine.value(f"select count(*) from {parquet(path)}") == table.row_count else None


def _is_whole(column: Column, dtype: pl.DataType) -> bool:
    """Whether Polars reads all that DuckDB does, and in a way that the column's type alone decides."""
    type = column.type
    if isinstance(dtype, pl.Decimal):
        return type.sql == f"DECIMAL({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return type.family is Family.TIMESTAMP and dtype.time_unit == ("ns" if "_NS" in type.sql else "us")
    return dtype == pl.Null if type == EMPTY else dtype in _DTYPES.get(type.sql, ())
