"""Finding out what a PostgreSQL table holds after a load: by a checksum, or else by fetching its rows.

Both use a connection of their own, which sees only what was committed.

For the checksum the server sums a hash of each row, and the same sum is worked out here from the file's rows. That
takes a copy in NumPy of PostgreSQL's seeded hash, which is Bob Jenkins's lookup3. Against fetching the rows, it saves
20% of the time of a reload and 12% of a first load, and a reload would miss its speed target without it. Where the copy
differs from a server's hash, as on a big-endian machine, the sums only disagree, and the rows are fetched.
"""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from tieout.databases.fields import Field
from tieout.databases.postgres.connection import Postgres
from tieout.databases.postgres.dialect import PostgresDialect
from tieout.databases.table import DatabaseTable
from tieout.databases.urls import Url
from tieout.databases.writer import Checksum, Writer
from tieout.databases.writer_columns import WriteColumn
from tieout.engine import Engine
from tieout.engine.parallel import ahead, in_parallel
from tieout.engine.sql import commas
from tieout.model.types import TEMPORAL, Family
from tieout.sources.table import Spec, Table, keeping

# Fetching the rows

# The driver overflows on infinity. A load writes no time beyond these, so all that matters of one is that it differs.
_EARLIEST, _LATEST = "'1000-01-01 BC'", "'20000-01-01'"


class _BinaryTime(Field):
    """A date or timestamp column that travels in its binary form, which is quicker than its text."""

    may_not_fit = False

    def parsed(self, cell: str) -> str:
        return f"{cell}::{self.type.sql}"


class _BinaryTimeDialect(PostgresDialect):
    """Fetches each `_BinaryTime` as it is, but clamped to the range that the driver can convert."""

    def for_transfer(self, field: Field) -> str:
        if not isinstance(field, _BinaryTime):
            return super().for_transfer(field)
        time = field.value
        return f"case when {time} > {_LATEST} then {_LATEST} when {time} < {_EARLIEST} then {_EARLIEST} else {time} end"


class _PrefetchingConnection(Postgres):
    """Fetches the next batch of rows while the engine stores the last."""

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Run a SELECT, and give its rows in batches, fetching the next while the caller works on the last."""
        return ahead(super().batches(sql))


def read(writer: Writer, url: Url, condition: str, engine: Engine) -> Table:
    """Copy the writer's columns of the committed rows that meet a condition into the engine, as a `Table`.

    It opens a read-only connection of its own, as a comparison does.
    """
    with _PrefetchingConnection(url).opened(writer.label, engine) as database:
        table = DatabaseTable(database, Spec("url", None, writer.label, {"table": writer.table}, condition), engine)
        table.rows.dialect = _BinaryTimeDialect(utf8=False)
        table.rows.fields = [
            _BinaryTime(f.column, f.value) if f.type.family in TEMPORAL else f for f in table.rows.fields
        ]
        positions = {column.name: position for position, column in enumerate(table.columns)}
        wanted = [positions[column.stored.name] for column in writer.columns]
        table.fetch(wanted)
        relation = keeping(wanted, table.scan(wanted))
    return Table(store=table.store, columns=[table.columns[position] for position in wanted], relation=relation)


# The checksum

Hashes = NDArray[np.uint64]
_ROWS_AT_A_TIME = 1 << 15
_LONGEST_TEXT = 240  # NumPy would be slow over a longer one, so 64 bits of its MD5 stand for it
_DAYS = "({cell}::date - date '1970-01-01')"
# The server's SQL for a cell as the whole number that Arrow holds for it.
_AS_NUMBER = {
    Family.INTEGER: "{cell}",
    Family.DECIMAL: "({cell} * 1e{places})::int8",
    Family.BOOLEAN: "{cell}::int",
    Family.DATE: _DAYS,
    Family.TIMESTAMP: f"({_DAYS} * 86400000000 + (date_part('epoch', {{cell}}::time) * 1e6::float8)::int8)",
}
# The server's types for which the checksum holds.
_SUMMED_TYPES = {
    Family.TEXT: ("text",),
    Family.INTEGER: ("smallint", "integer", "bigint"),
    Family.DECIMAL: ("numeric",),
    Family.BOOLEAN: ("boolean",),
    Family.DATE: ("date",),
    Family.TIMESTAMP: ("timestamp without time zone", "timestamp with time zone"),
}


class RowHashSum(Checksum):
    """The sum of PostgreSQL's hashes of all rows, worked out both on the server and here.

    Each cell is hashed under its column's seed, as text or as a 64-bit number. Mixing a row's result again keeps the
    sum from missing a swap. The server refuses a value that has no such number, such as NaN; then nothing is proven.
    """

    def __init__(self, writer: Writer, url: Url, engine: Engine) -> None:
        self._writer, self._url, self._engine = writer, url, engine
        self._applies = all(column.stored.type in _SUMMED_TYPES[column.family] for column in writer.columns)
        self._seeds = [int.from_bytes(hashlib.sha256(c.alias.encode()).digest()[:8]) >> 1 for c in writer.columns]
        self._count = self._sum = 0

    def add(self, rows: pa.Table) -> None:
        """Add a batch's rows to the local count and sum of hashes, unless a column's type rules the checksum out."""
        if self._applies:
            self._count += len(rows)
            self._sum += sum(map(self._sum_of_batch, rows.to_batches(_ROWS_AT_A_TIME)))

    def proves(self, rows: str, count: int) -> bool:
        """Whether the server's table has `count` rows, and the same sum of row hashes as the engine's relation `rows`.

        False means "not known", as when a column's type has no checksum or the server refuses the query.
        """
        if not self._applies:
            return False
        writer = self._writer
        cells = map(_cell_hash_sql, map(writer.quoted, writer.columns), writer.columns, self._seeds)
        row_hash = f"hashint4extended(0, {' # '.join(f'coalesce({cell}, 0)' for cell in cells)})"
        with ThreadPoolExecutor(1) as pool, Postgres(self._url).opened(writer.label, self._engine) as database:
            ours = pool.submit(self._sum_of_relation, rows, count)
            # In another encoding, another text could have the same bytes.
            theirs = database.attempt(f"""
                select count(*), sum({row_hash})::text
                from {writer.table}
                where current_setting('server_encoding') = 'UTF8'""")
        return any(found == count and (int(total) - ours.result()) % 2**64 == 0 for found, total in theirs or ())

    def _sum_of_relation(self, rows: str, count: int) -> int:
        """The sum of the row hashes of a relation in the engine. It is not read if `add` has seen all its rows."""
        if self._count == count:
            return self._sum
        found = self._engine.connection.sql(f"select {commas(c.alias for c in self._writer.columns)} from {rows}")
        return sum(in_parallel(self._sum_of_batch, found.to_arrow_reader(_ROWS_AT_A_TIME), self._engine))

    def _sum_of_batch(self, batch: pa.RecordBatch) -> int:
        """The sum, modulo 2**64, of the hashes that PostgreSQL would give a batch's rows, worked out in NumPy."""
        rows = np.zeros(len(batch), np.uint64)
        for cells, seed in zip(batch.columns, self._seeds, strict=True):
            if cells.null_count < len(cells):
                hashes = _text_hashes(cells, seed) if cells.type == pa.string() else _number_hashes(cells, seed)
                rows ^= hashes * _buffer(cells.is_valid().cast(pa.uint8()), np.uint8) if cells.null_count else hashes
        return int(_hashint4extended(0, rows).sum())


def _cell_hash_sql(cell: str, column: WriteColumn, seed: int) -> str:
    """The server's SQL for the hash of one cell. A decimal with more places than were written hashes differently."""
    if column.is_text:
        text = f'{cell}::text collate "C"'
        long = f"hashint4extended(0, ('x' || md5({text}))::bit(64)::int8 # {seed})"
        return f"case when octet_length({text}) > {_LONGEST_TEXT} then {long} else hashtextextended({text}, {seed}) end"
    _, places = column.digits
    is_rounded = f"(min_scale({cell}) > {places})::int" if column.family is Family.DECIMAL else "0"
    return f"hashint4extended({is_rounded}, {_AS_NUMBER[column.family].format(cell=cell, places=places)} # {seed})"


def _buffer(cells: pa.Array, type: Any, extra: int = 0) -> Any:
    """An Arrow array's values, or a text array's offsets (with `extra` 1), as a NumPy array and without a copy."""
    return np.frombuffer(cells.buffers()[1], type, len(cells) + extra, np.dtype(type).itemsize * cells.offset)


def _number_hashes(cells: pa.Array, seed: int) -> Hashes:
    """The hash that the server gives, by `_cell_hash_sql`, each number, boolean, date or timestamp of an array."""
    overflow_mark = 0
    if pa.types.is_decimal(cells.type):
        numbers, high = _buffer(cells, (np.int64, 2)).T
        overflow_mark = 2 * (high != numbers >> 63)  # one beyond 64 bits must not pass for its lower half
    elif cells.type == pa.bool_():
        numbers = _buffer(cells.cast(pa.int64()), np.int64)
    else:
        numbers = _buffer(cells, f"i{cells.type.byte_width}").astype(np.int64)
    return _hashint4extended(overflow_mark, (numbers ^ seed).view(np.uint64))


def _text_hashes(cells: pa.Array, seed: int) -> Hashes:
    """The hash that the server gives, by `_cell_hash_sql`, each text of an array."""
    offsets, data = _buffer(cells, np.int32, 1), memoryview(cells.buffers()[2])
    lengths = np.diff(offsets)
    long = np.flatnonzero(lengths > _LONGEST_TEXT)
    lengths[long] = 0
    hashes = _hashtextextended(data[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0], lengths, seed)
    if len(long):
        spans = zip(offsets[long].tolist(), offsets[long + 1].tolist(), strict=True)
        digests = b"".join(hashlib.md5(data[start:end], usedforsecurity=False).digest()[:8] for start, end in spans)
        hashes[long] = _hashint4extended(0, np.frombuffer(digests, ">u8") ^ np.uint64(seed))
    return hashes


# lookup3, for many values at once. It differs from the server's for the seed 0.

_State = NDArray[np.uint32]  # lookup3's a, b and c as three rows, with a column for every value
_START = 0x9E3779B9 + 3923095
_BLOCK = 12  # bytes
# For each length of a text's last block, the mask of its bytes.
_MASKS = (np.tri(_BLOCK, k=-1) * 255).astype(np.uint8).view("<u4")


def _hashint4extended(numbers: ArrayLike, seeds: Hashes) -> Hashes:
    """PostgreSQL's hashint4extended(number, seed), for each pair of a number and a seed."""
    state = _seeded_state(np.uint32(4), seeds)
    state[0] += np.asarray(numbers, np.uint32)
    return _final_hashes(state)


def _hashtextextended(texts: memoryview, starts: NDArray[np.int32], lengths: NDArray[np.int32], seed: int) -> Hashes:
    """PostgreSQL's hashtextextended(text, seed), for each of the texts in one buffer."""
    data = b"".join([texts, bytes(_BLOCK)])
    blocks = np.ndarray(len(data) - _BLOCK + 1, f"V{_BLOCK}", data, strides=(1,))
    # With the longest first, the texts that have a further block are always at the front.
    counts = lengths // _BLOCK
    order = np.argsort(~counts.astype(np.min_scalar_type(counts.max())), kind="stable")
    lengths, offsets = lengths[order], starts[order].astype(np.intp)
    state = _seeded_state(lengths.astype(np.uint32), np.full(len(starts), seed, np.uint64))
    for longer in len(starts) - np.cumsum(np.bincount(counts))[:-1]:
        state[:, :longer] += blocks[offsets[:longer]].view("<u4").reshape(-1, 3).T
        _mix(state[:, :longer])
        offsets[:longer] += _BLOCK
    ends = blocks[offsets].view("<u4").reshape(-1, 3) & _MASKS.take(lengths % _BLOCK, axis=0)
    ends[:, 2] <<= 8
    state += ends.T
    hashes = np.empty(len(starts), np.uint64)
    hashes[order] = _final_hashes(state)
    return hashes


def _seeded_state(lengths: NDArray[np.uint32] | np.uint32, seeds: Hashes) -> _State:
    """lookup3's state before the first block, for values of these lengths in bytes."""
    state = np.zeros((3, len(seeds)), np.uint32)
    state[0], state[1] = seeds >> 32, seeds
    state += lengths + np.uint32(_START)
    _mix(state)
    return state


def _mix(state: _State) -> None:
    """Scramble the hash states of many values in place, as mix() does in the lookup3 hash that PostgreSQL uses."""
    a, b, c = state
    for bits in (4, 6, 8, 16, 19, 4):
        a -= c
        a ^= c << bits | c >> 32 - bits
        c += b
        a, b, c = b, c, a


def _final_hashes(state: _State) -> Hashes:
    """Finish the hash states as lookup3's final() does, and return each one's words b and c as one 64-bit hash."""
    a, b, c = state
    for bits in (14, 11, 25, 16, 4, 14, 24):
        c ^= b
        c -= b << bits | b >> 32 - bits
        a, b, c = b, c, a
    hashes: Hashes = state[1].astype(np.uint64) << 32 | state[2]
    return hashes
