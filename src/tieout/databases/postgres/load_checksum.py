"""PostgreSQL sums a hash of each of its rows, and the same sum is worked out here from the file's.

Each cell is hashed under its column's seed, as text or as a 64-bit number. Mixing a row's result again keeps the sum
from missing a swap. The server refuses a value that has no such number, such as NaN, and then nothing is proven.
"""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pyarrow as pa

from tieout.databases.connection import Database
from tieout.databases.load_checksum import Checksum
from tieout.databases.postgres import lookup3
from tieout.databases.writer import Target
from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.engine.sql import commas
from tieout.loading.contract import TEXTS, Rules

_ROWS_AT_A_TIME = 1 << 15
_LONGEST_TEXT = 240  # NumPy would be slow over a longer one, so 64 bits of its MD5 stand for it
_DAYS = "({0}::date - date '1970-01-01')"
_NUMBERS = {
    "integer": "{0}",
    "decimal": "({0} * 1e{1})::int8",
    "boolean": "{0}::int",
    "date": _DAYS,
    "timestamp": f"({_DAYS} * 86400000000 + (date_part('epoch', {{0}}::time) * 1e6::float8)::int8)",
}
# The server's types that hold such a value as it is.
_HELD_IN = {
    **dict.fromkeys(TEXTS, ("text",)),
    "integer": ("smallint", "integer", "bigint"),
    "decimal": ("numeric",),
    "boolean": ("boolean",),
    "date": ("date",),
    "timestamp": ("timestamp without time zone", "timestamp with time zone"),
}


class PostgresChecksum(Checksum):
    def __init__(self, target: Target, reader: Callable[[], AbstractContextManager[Database]], engine: Engine) -> None:
        self._target, self._reader, self._engine, self._contract = target, reader, engine, target.contract
        self._applies = all(target.types[name] in _HELD_IN[r.type] for name, r in self._contract.columns.items())
        self._seeds = [int.from_bytes(hashlib.sha256(v.encode()).digest()[:8]) >> 1 for v in self._contract.values]
        self._count = self._sum = 0

    def add(self, rows: pa.Table) -> None:
        if self._applies:
            self._count += len(rows)
            self._sum += sum(map(self._summed, rows.to_batches(_ROWS_AT_A_TIME)))

    def proves(self, wanted: str, count: int) -> bool:
        if not self._applies:
            return False
        cells = zip(self._contract.columns.items(), self._seeds, strict=True)
        row = " # ".join(f"coalesce({_there(self._target.column(n), rules, seed)}, 0)" for (n, rules), seed in cells)
        with ThreadPoolExecutor(1) as pool, self._reader() as database:
            ours = pool.submit(self._sum_of, wanted, count)
            theirs = database.attempt(
                f"select count(*), sum(hashint4extended(0, {row}))::text from {self._target.table}"
                " where current_setting('server_encoding') = 'UTF8'"  # else another text could have the same bytes
            )
        return any(rows == count and (int(total) - ours.result()) % 2**64 == 0 for rows, total in theirs or ())

    def _sum_of(self, wanted: str, count: int) -> int:
        if self._count == count:
            return self._sum
        found = self._engine.connection.sql(f"select {commas(self._contract.values)} from {wanted}")
        return sum(in_parallel(self._summed, found.to_arrow_reader(_ROWS_AT_A_TIME), self._engine))

    def _summed(self, batch: pa.RecordBatch) -> int:
        rows = np.zeros(len(batch), np.uint64)
        for cells, seed in zip(batch.columns, self._seeds, strict=True):
            if cells.null_count < len(cells):
                hashes = _of_texts(cells, seed) if cells.type == pa.string() else _of_numbers(cells, seed)
                rows ^= hashes * _buffer(cells.is_valid().cast(pa.uint8()), np.uint8) if cells.null_count else hashes
        return int(lookup3.of_numbers(0, rows).sum())


def _there(cell: str, rules: Rules, seed: int) -> str:
    if rules.type in TEXTS:
        text = f'{cell}::text collate "C"'
        long = f"hashint4extended(0, ('x' || md5({text}))::bit(64)::int8 # {seed})"
        return f"case when octet_length({text}) > {_LONGEST_TEXT} then {long} else hashtextextended({text}, {seed}) end"
    rounded = f"(min_scale({cell}) > {rules.places})::int" if rules.type == "decimal" else "0"
    return f"hashint4extended({rounded}, {_NUMBERS[rules.type].format(cell, rules.places)} # {seed})"


def _buffer(cells: pa.Array, type: Any, extra: int = 0) -> Any:
    return np.frombuffer(cells.buffers()[1], type, len(cells) + extra, np.dtype(type).itemsize * cells.offset)


def _of_numbers(cells: pa.Array, seed: int) -> lookup3.Words:
    unlike_any = 0
    if pa.types.is_decimal(cells.type):
        numbers, high = _buffer(cells, (np.int64, 2)).T
        unlike_any = 2 * (high != numbers >> 63)  # one beyond 64 bits must not pass for its lower half
    elif cells.type == pa.bool_():
        numbers = _buffer(cells.cast(pa.int64()), np.int64)
    else:
        numbers = _buffer(cells, f"i{cells.type.byte_width}").astype(np.int64)
    return lookup3.of_numbers(unlike_any, (numbers ^ seed).view(np.uint64))


def _of_texts(cells: pa.Array, seed: int) -> lookup3.Words:
    offsets, data = _buffer(cells, np.int32, 1), memoryview(cells.buffers()[2])
    lengths = np.diff(offsets)
    long = np.flatnonzero(lengths > _LONGEST_TEXT)
    lengths[long] = 0
    hashes = lookup3.of_texts(data[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0], lengths, seed)
    if len(long):
        spans = zip(offsets[long].tolist(), offsets[long + 1].tolist(), strict=True)
        digests = b"".join(hashlib.md5(data[start:end], usedforsecurity=False).digest()[:8] for start, end in spans)
        hashes[long] = lookup3.of_numbers(0, np.frombuffer(digests, ">u8") ^ np.uint64(seed))
    return hashes
