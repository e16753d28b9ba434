"""A Parquet file, or a folder or pattern of them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tieout.engine import Engine, failure
from tieout.engine.sql import commas, file_literal, identifier, literal
from tieout.model.errors import TieoutError
from tieout.model.types import TEXT, Column, Typing
from tieout.sources import parquet_files
from tieout.sources.parquet_arrow_schema import has_durations
from tieout.sources.table import Spec, Table, stored, typed_table

SETTINGS = ()
_SIGNED = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT"}


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return {"parquet": rest}


def open_table(spec: Spec, engine: Engine) -> Table:
    found = parquet_files.find(spec)
    for path in found.paths:
        engine.watch(path)
    files = f"[{commas(map(file_literal, found.paths))}]"
    schemas = engine.rows(
        "select any_value(file_name), fields from (select file_name,"
        " list((name, num_children, duckdb_type, type, precision) order by column_id)[2:] as fields"
        f" from parquet_schema({files}) group by file_name) group by fields order by 1"
    )
    leaves = [field for _, fields in schemas for field in fields]
    kept = engine.rows(f"select distinct value from parquet_kv_metadata({files}) where key = 'ARROW:schema'")
    if any((precision or 0) > 38 for *_, precision in leaves) or any(has_durations(schema) for (schema,) in kept):
        table = _through_arrow(found.paths, spec, engine)
    else:
        names = _column_names(schemas, spec.label)
        int96 = any(physical == "INT96" for *_, physical, _ in leaves)
        options = f"hive_partitioning = false, union_by_name = {len(schemas) > 1}" + ", int96_as = 'struct'" * int96
        file = "file_index::bigint" if found.partitions else "0"
        relation = f"(select *, {file} as __file from read_parquet({files}, {options}))"
        if int96:
            relation = _with_int96_as_times(relation, engine)
        table = typed_table(engine, "parquet", relation, [*names, "__file"] if len(schemas) == 1 else None)
    _add_partitions(table, found)
    table.notes += found.notes
    return table


def _add_partitions(table: Table, found: parquet_files.Files) -> None:
    """Swap the last column, each row's file, for the columns that the folders' names give."""
    table.columns.pop()
    own = commas(map(stored, range(len(table.columns))))
    file, added = stored(len(table.columns)), ""
    for name, values in found.partitions.items():
        if name.casefold() not in (column.name.casefold() for column in table.columns):
            texts = commas("null" if value is None else literal(value) for value in values)
            added += f", [{texts}][{file} + 1]::varchar as {stored(len(table.columns))}"
            table.columns.append(Column(name, TEXT, Typing.UNTYPED))
    table.relation = f"(select {own}{added} from {table.relation})"


def _column_names(schemas: list[tuple[Any, ...]], label: str) -> list[str]:
    """The first file's own names, which DuckDB would change where they clash. Refuses files that disagree."""
    types: dict[str, dict[str, str]] = defaultdict(dict)
    for file, fields in schemas:
        for name, type in _top_level(fields):
            if type != '"NULL"':
                types[name.casefold() if len(schemas) > 1 else str(len(types))].setdefault(type, file)
    for name, files in types.items():
        if len(files) > 1 and not files.keys() <= _SIGNED:  # DuckDB would cast one to the other, and may round
            where = " but ".join(f"{type} in {file}" for type, file in list(files.items())[:2])
            raise TieoutError(f"{label}: its files disagree on column '{name}', which is {where}")
    return [name for name, _ in _top_level(schemas[0][1])]


def _top_level(fields: list[tuple[Any, ...]]) -> Iterator[tuple[str, str]]:
    """Each column's name and type, from the schema's tree in the order in which Parquet lists it."""
    remaining = iter(fields)
    for name, children, type, *_ in remaining:
        inner, unread = [], children or 0
        while unread:
            field = next(remaining)
            unread += (field[1] or 0) - 1
            inner += [] if field[1] else [field[2]]
        yield name, f"nested({commas(sorted(map(str, inner)))})" if inner else type


def _with_int96_as_times(relation: str, engine: Engine) -> str:
    """Spark's timestamps have nanoseconds and far dates, and none of DuckDB's types has both."""
    selected = []
    for place, (name, type) in enumerate(engine.describe(relation), 1):
        value = f"#{place}"
        if type == 'STRUCT(date DATE, "time" TIME_NS)':
            day, nanos = f"struct_extract({value}, 'date')", f"epoch_ns(struct_extract({value}, 'time'))"
            if engine.value(f"select bool_or({nanos} % 1000 <> 0) from {relation}"):
                value = f"make_timestamp_ns(epoch_ns({day}) + {nanos})"
            else:
                value = f"{day} + to_microseconds({nanos} // 1000)"
        selected.append(f"{value} as {identifier(name)}")
    return f"(select {commas(selected)} from {relation})"


def _through_arrow(paths: list[Path], spec: Spec, engine: Engine) -> Table:
    """For types that DuckDB would read with a loss: it takes a decimal of over 38 digits for a double."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from tieout.sources import arrow
    from tieout.sources.spool import Spool

    spool = Spool(engine)
    try:
        schema = pq.read_schema(paths[0])
        spool.add(arrow.lossless(schema.empty_table()).append_column("file", pa.array([], pa.int64())))
        for index, path in enumerate(paths):
            with pq.ParquetFile(path) as file:
                if file.schema_arrow != schema:
                    raise TieoutError(f"{spec.label}: {path} has other columns or types than {paths[0]}")
                for batch in file.iter_batches():
                    rows = arrow.lossless(pa.table(batch))
                    spool.add(rows.append_column("file", pa.repeat(index, len(rows))))
    except pa.ArrowException as error:
        raise failure(f"cannot read {spec.label}", error) from error
    table = typed_table(engine, "parquet", spool.relation(), [*schema.names, "__file"])
    arrow.restore_meanings(table, schema)
    return table
