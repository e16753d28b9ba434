"""Bringing rows from servers into the engine."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from tieout.databases.connection import Database, read_at_once
from tieout.databases.fields import Field
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.sources.table import stored

if TYPE_CHECKING:
    from tieout.sources.spool import Spool

_PART_BYTES = 16 << 20


class Query(NamedTuple):
    database: Database
    label: str
    sql: str
    names: tuple[str, ...]  # of its columns
    many: bool = False  # it gives a whole table


def arrive(queries: Sequence[Query], engine: Engine) -> list[str]:
    """Run queries at the same time. Gives a relation for each, with the cells as they travelled."""
    arrivals = [_Arrival(query.names, engine) for query in queries]
    read_at_once([(q.database, q.sql, q.label, each.take, q.many) for q, each in zip(queries, arrivals, strict=True)])
    return [arrival.relation() for arrival in arrivals]


def typed(fields: Mapping[int, Field], relation: str) -> str:
    """Cells c0, c1, … that arrived, in their types and under their `stored` names."""
    cells = commas(f"{field.parsed(f'c{position}')} as {stored(position)}" for position, field in fields.items())
    return f"(select {cells or 1} from {relation})"


def unfit(fields: Mapping[int, Field], relation: str, engine: Engine) -> list[int]:
    """The fields of which `typed` would lose a value."""
    doubtful = {position: field for position, field in fields.items() if field.may_not_fit}
    tests = commas(f"count(c{p}) > count({field.parsed(f'c{p}')})" for p, field in doubtful.items())
    found = engine.row(f"select {tests} from {relation}") if doubtful else ()
    return [position for position, lost in zip(doubtful, found, strict=True) if lost]


class _Arrival:
    """Batches as they come: kept in memory while they are few, and in scratch files beyond that."""

    def __init__(self, names: Sequence[str], engine: Engine) -> None:
        self._engine, self._names = engine, list(names)
        self._held: list[pa.RecordBatch] = []
        self._bytes = 0
        self._spool: Spool | None = None

    def take(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch.rename_columns(self._names))
        self._bytes += batch.nbytes
        if self._bytes >= _PART_BYTES:
            self._write()

    def _write(self) -> None:
        from tieout.sources.spool import Spool  # Parquet is slow to load

        self._spool = self._spool or Spool(self._engine)
        if self._held:
            self._spool.add(pa.Table.from_batches(self._held))
        self._held, self._bytes = [], 0

    def relation(self) -> str:
        if self._spool:
            self._write()
            return self._spool.relation()
        if self._held:
            return self._engine.arrow(pa.Table.from_batches(self._held))
        return f"(select {commas(f'null::varchar as {name}' for name in self._names)} limit 0)"
