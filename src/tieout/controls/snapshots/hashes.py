"""A table's rows as keys and hashes.

docs/snapshots.md defines the numbers and the text that stand for each cell, and stored files depend on all of it.
So it rests on nothing that a library may change, such as how a float is printed, and on no width of a type.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tieout.controls.reading import STAND_INS, Reader, Value, number_text
from tieout.controls.snapshots.multilinear import Sums, Words
from tieout.diff.pairs import Pair
from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.engine.sql import any_of, case, commas, let, literal
from tieout.equality import nested, numbers, sums, times
from tieout.model.types import ZONED, Family, Type
from tieout.sources.snapshot import Recorded

_KEPT_BY_PARQUET = re.compile(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL.*\)|FLOAT|DOUBLE|BOOLEAN|DATE|TIME.*|BLOB")
_BATCH_CELLS = 400_000
_PLACES = 18  # of an exact number's fraction
_ENDLESS = 2**63 - 1


def stand_in(recorded: Recorded) -> Type:
    if recorded.read_as is Family.FLOAT and recorded.column.type.sql == "FLOAT":
        return Type.of("FLOAT")  # a double that is just its widening is then the same
    return ZONED if recorded.zoned else STAND_INS.get(recorded.read_as, STAND_INS[Family.TEXT])


def in_order(names: Sequence[str]) -> list[int]:
    """The places of the columns in the order in which they are hashed, which no reordering changes."""
    return sorted(range(len(names)), key=lambda place: (re.sub("[^a-z0-9]", "", names[place].lower()), names[place]))


def write(reader: Reader, recorded: Sequence[Recorded], key: Sequence[Pair], engine: Engine) -> tuple[Path, int]:
    """A Parquet file of the rows' keys and hashes, and the number of rows."""
    cells, marks = [], []
    for number, place in enumerate(in_order([each.column.name for each in recorded]), 1):
        cells.append(_parts(reader, reader.pairs[place], recorded[place]))
        marks += _marks(reader, reader.pairs[place], recorded[place], number)
    listed = commas(f"if({test}, '{mark};', '')" for test, mark in marks)
    marked = case((any_of(test for test, _ in marks), f"concat({listed})")) if marks else "null::varchar"
    selected = [*(_key(reader, pair) for pair in key), *(part for parts in cells for part in parts), marked]
    engine.stage(f"Hashing {reader.input.label}")
    query = f"select {commas(f'{sql} as c{n}' for n, sql in enumerate(selected))} from {reader.rows()}"
    batches: Any = engine.connection.sql(query).to_arrow_reader(max(4096, _BATCH_CELLS // max(len(cells), 8)))
    fields = [batches.schema.field(place).with_name(f"key{place}") for place in range(len(key))]
    schema = pa.schema([*fields, pa.field("hash", pa.uint64(), nullable=False), ("fine_hash", pa.uint64())])

    def hashed(batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays, sums = iter(batch.columns), Sums(len(batch))
        keys = list(islice(arrays, len(key)))
        for number, parts in enumerate(cells, 1):
            sums.add(number, list(islice(arrays, len(parts))))
        hashes, marks = sums.hashes(), next(arrays)
        sums.add(0, [marks])
        fine = hashes if marks.null_count == len(marks) else sums.hashes()
        return pa.RecordBatch.from_arrays(
            [*keys, _array(hashes, None), _array(fine, marks.buffers()[0])], schema=schema
        )

    file, rows = engine.scratch(".parquet"), 0
    packing = {field.name: "zstd" for field in fields}
    options = {"compression": packing, "use_dictionary": False, "write_statistics": False, "store_schema": False}
    with pq.ParquetWriter(file, schema, **options) as writer:
        for batch in in_parallel(hashed, filter(len, batches), engine):
            rows += len(batch)
            writer.write_batch(batch)
    return file, rows


def _array(words: Words, validity: pa.Buffer | None) -> pa.Array:
    return pa.Array.from_buffers(pa.uint64(), len(words), [validity, pa.py_buffer(words)])


def _key(reader: Reader, pair: Pair) -> str:
    type = reader.column(pair).type
    as_it_is = type.sql == "VARCHAR" or (type.family is not Family.NESTED and _KEPT_BY_PARQUET.fullmatch(type.sql))
    return pair.raw(reader.side) if as_it_is else pair.printed(reader.side)


def _parts(reader: Reader, pair: Pair, recorded: Recorded) -> list[str]:
    """A cell as up to two 64-bit numbers, and then as text whatever those cannot hold."""
    value, family = reader.value(pair), recorded.read_as
    if family is Family.TIMESTAMP and not recorded.zoned and pair.terms.zone and reader.is_zoned(pair):
        value = _on_the_clock(value, pair.terms.zone)
    sql, rest = value.sql, [f"'!' || {value.rest}"] if value.rest else []
    if family is Family.DECIMAL:
        whole, fraction, long = _exact(value)
        rest = [*filter(None, [long]), *rest]
        return [whole, *filter(None, [fraction]), *[f"coalesce({commas(rest)})"] * bool(rest)]
    if family is Family.FLOAT:
        return [sql if value.type.sql == "DOUBLE" else numbers.double_of_single(sql), *rest]
    if family is Family.TIMESTAMP:
        endless = f"if({sql} > '2000-01-01', {_ENDLESS}, -{_ENDLESS})"
        return [case((f"not isfinite({sql})", endless), otherwise=f"epoch_us({sql})") + "::bigint", *rest]
    if family in (Family.BOOLEAN, Family.TIME):
        return [f"{sql}::bigint" if family is Family.BOOLEAN else f"epoch_ns({sql})", *rest]
    if family is Family.UUID:
        return [f"coalesce({commas([f'{sql}::varchar', *rest])})"]
    return [nested.canonical(sql, (recorded.column.type,)) if family is Family.NESTED else sql]


def _exact(value: Value) -> tuple[str, str | None, str | None]:
    """Its whole part and its fraction, or else, where 64 bits and 18 places do not hold it, its text."""
    sql, (digits, places) = value.sql, value.type.digits or (99, 99)
    if not places:
        whole = f"try_cast({sql} as bigint)"
        return (
            whole,
            None,
            None if digits < 19 or value.type.sql == "BIGINT" else f"if({whole} is null, '#' || {sql}::varchar, null)",
        )
    if digits + places <= 18 and places <= 9:
        return f"trunc({sql})::bigint", f"({sql} % 1 * {10**places})::bigint * {10 ** (_PLACES - places)}", None
    text = number_text(value)
    part = f"split_part({text}, '.', 2)"
    fits = f"strlen({part}) <= {_PLACES} and not contains({text}, 'e')"
    whole = f"if({fits}, try_cast(split_part({text}, '.', 1) as bigint), null)"
    fraction = (
        f"if({whole} is null, null, try_cast(rpad({part}, {_PLACES}, '0') as bigint) * if({text} like '-%', -1, 1))"
    )
    return whole, fraction, f"if({whole} is null, '#' || {text}, null)"


def _on_the_clock(value: Value, zone: str) -> Value:
    """An instant as a local time. Of two instants that share one, only that which the zone means by it."""
    local = f"timezone({literal(zone)}, timezone('UTC', {value.sql}))"
    kept = let("o", local, f"if({times.in_zone('o', zone)} = {value.sql}, o, null)")
    rest = f"if({kept} is null, coalesce({value.sql}::varchar, {value.rest or 'null'}), {value.rest or 'null'})"
    return Value(kept, value.type, rest)


def _marks(reader: Reader, pair: Pair, recorded: Recorded, number: int) -> list[tuple[str, str]]:
    """What only a typed store can tell apart: empty from NULL, and in a mixed column 1 from '1'."""
    value, own, marks = reader.value(pair), reader.column(pair).type.family, []
    if recorded.read_as in (Family.TEXT, Family.BINARY):
        marks.append((f"{value.sql} = ''", f"{number}e"))
    if recorded.column.type.family is Family.MIXED and recorded.read_as is Family.TEXT and own is not Family.TEXT:
        typed = f"{pair.raw(reader.side)}[1] <> 's'" if own is Family.MIXED else f"{value.sql} is not null"
        marks.append((typed, f"{number}t"))
    return marks


def totals(reader: Reader, summed: Sequence[bool], engine: Engine) -> list[tuple[int, Decimal | None]]:
    """Each column's NULLs, and its sum where that is wanted."""
    engine.stage(f"Totalling {reader.input.label}")
    pairs = list(zip(reader.pairs, summed, strict=True))
    aggregates = commas(
        f"count_if({reader.value(pair).is_null}), {sums.aggregate(pair.value(reader.side), pair.rule) if add else 0}"
        for pair, add in pairs
    )
    found = engine.row(f"select {aggregates} from {reader.rows()}")
    return [
        (nulls or 0, sums.tidy(sums.total(total), pair.rule) if add else None)
        for (pair, add), nulls, total in zip(pairs, found[::2], found[1::2], strict=True)
    ]
