"""A table or a SELECT on a server. Its rows are fetched when first scanned, and only the wanted columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import pyarrow as pa

from tieout.engine import Engine
from tieout.engine.sql import all_of, commas
from tieout.model.errors import TieoutError
from tieout.sources.databases.connection import Database, Description, read_at_once
from tieout.sources.databases.fields import Field
from tieout.sources.table import SELECT, Retyped, Spec, Table, not_one_select, stored

if TYPE_CHECKING:
    from tieout.sources.spool import Spool

_PART_BYTES = 16 << 20
# What is no part of a statement's structure. Whether a backslash escapes a quote depends on the server.
_QUOTED = [
    re.compile(rf"""(?s)'(?:{text})*'|"[^"]*"|`[^`]*`|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/""")
    for text in ("[^']", r"\\.|[^'\\]")
]


class DatabaseTable(Table):
    def __init__(self, database: Database, spec: Spec, engine: Engine) -> None:
        self.database, self.dialect, self.label, self._engine = database, database.dialect, spec.label, engine
        self.estimated_rows: int | None = None
        if spec.where and not _is_one_piece(spec.where):
            raise TieoutError("a condition must be one SQL expression", detail=spec.where)
        described = self._describe(spec)
        if not described.fields:
            raise TieoutError(f"cannot read {spec.label}: it has no columns")
        super().__init__(
            store=database.store,
            columns=[field.column for field in described.fields],
            primary_key=described.primary_key,
            notes=described.notes,
            filtered=bool(spec.where),
        )
        self.fields, self.key_is_enforced = described.fields, described.key_is_enforced
        self.filters = [f"({spec.where}\n)"] if spec.where else []  # in the server's SQL
        self.planned: set[int] = set()  # columns to bring along whenever the whole table is fetched
        self._loaded: dict[frozenset[int], str] = {}

    def _describe(self, spec: Spec) -> Description:
        database = self.database
        database.label = spec.label
        if query := spec.settings.get("query"):
            query = re.sub(r";[\s;]*(?:--[^\n']*\s*)*$", "", query)
            if not (SELECT.match(query) and _is_one_piece(query)):
                raise not_one_select()
            # As a subquery it can be nothing but one SELECT.
            self._source = f"(\n{query.strip()}\n) t"
            return database.describe_query(self._source)
        if not (name := spec.settings.get("table")):
            raise TieoutError(f"name a table, as in {spec.label}::TABLE; there are: {commas(database.list_tables())}")
        relation = database.find(name)
        self._source = ".".join(map(self.dialect.identifier, filter(None, (relation.schema, relation.name)))) + " t"
        self.estimated_rows = relation.rows
        return database.describe_table(relation)

    def restrict(self, condition: str) -> None:
        """From now on, only the rows that meet a condition in the server's SQL."""
        if condition not in self.filters:
            self.filters.append(condition)
            self._loaded = {}

    def select(self, selected: str, *conditions: str) -> str:
        """A query in the server's SQL, in which the fields' values can be used."""
        where = f" where {all_of([*self.filters, *conditions])}" if self.filters or conditions else ""
        return f"select {selected} from {self._source}{where}"

    def request(self, positions: Collection[int], *conditions: str, limit: int | None = None) -> "Request":
        fields = {position: self.fields[position] for position in sorted(positions)}
        sql = self.select(self.cells(fields), *conditions)
        return Request(self, fields, sql if limit is None else f"{sql} limit {limit:d}")

    def cells(self, fields: Mapping[int, Field]) -> str:
        return commas(f"{self.dialect.fetched(field)} as c{position}" for position, field in fields.items()) or "1"

    def holds(self, positions: Collection[int]) -> bool:
        """Whether all rows of these columns are here already."""
        return any(loaded.issuperset(positions) for loaded in self._loaded)

    def fetch(self) -> None:
        with suppress(Retyped):  # the rows are kept all the same
            self.scan()

    def scan(self, wanted: Collection[int] | None = None) -> str:
        wanted = range(len(self.fields)) if wanted is None else wanted
        load([(self, wanted)], self._engine)
        loaded = next(loaded for loaded in self._loaded if loaded.issuperset(wanted))
        return _typed(self.request(loaded), self._loaded[loaded]).relation

    def widen(self, positions: Collection[int]) -> None:
        for position in positions:
            self.fields[position] = self.fields[position].widened()
            self.columns[position] = self.fields[position].column


def _is_one_piece(sql: str) -> bool:
    """Whether it stays inside the brackets that are put around it."""

    def closed(bare: str) -> bool:
        depths = [0, *accumulate(1 if bracket == "(" else -1 for bracket in re.findall("[()]", bare))]
        return ";" not in bare and min(depths) == depths[-1] == 0

    return any(closed(quoted.sub(" ", sql)) for quoted in _QUOTED)


@dataclass(frozen=True)
class Request:
    """A query that gives some of a table's fields, in order. With `counted`, then how often each row stands."""

    table: DatabaseTable
    fields: Mapping[int, Field]
    sql: str
    counted: bool = False


def load(wanted: Sequence[tuple[DatabaseTable, Collection[int]]], engine: Engine) -> None:
    """Fetch all rows of several tables at once."""
    requests = [table.request({*each, *table.planned}) for table, each in wanted if not table.holds(each)]
    if requests:
        engine.stage(f"Reading {' and '.join(request.table.label for request in requests)}")
        relations = _arrived(requests, engine)
        for request, relation in zip(requests, relations, strict=True):
            request.table._loaded[frozenset(request.fields)] = relation
        _check_fit(requests, relations, engine)


def fetch(requests: Sequence[Request], engine: Engine) -> list[Table]:
    """Each request's rows, as a table that can stand in for the one they came from."""
    relations = _arrived(requests, engine)
    _check_fit(requests, relations, engine)
    return list(map(_typed, requests, relations))


def _arrived(requests: Sequence[Request], engine: Engine) -> list[str]:
    arrivals = [_Arrival(request, engine) for request in requests]
    read_at_once([(r.table.database, r.sql, r.table.label, a.take) for r, a in zip(requests, arrivals, strict=True)])
    return [arrival.relation() for arrival in arrivals]


def _check_fit(requests: Sequence[Request], relations: Sequence[str], engine: Engine) -> None:
    unfit = [_unfit(request, relation, engine) for request, relation in zip(requests, relations, strict=True)]
    for request, positions in zip(requests, unfit, strict=True):
        if positions:
            request.table.widen(positions)
    if any(unfit):
        raise Retyped


def no_rows(table: DatabaseTable) -> Table:
    """A stand-in that has only the table's types."""
    cells = commas(f"null::{column.type.sql} as {stored(n)}" for n, column in enumerate(table.columns))
    return Table(store=table.store, columns=table.columns, relation=f"(select {cells} limit 0)")


def _typed(request: Request, relation: str) -> Table:
    cells = commas(f"{field.parsed(f'c{p}')} as {stored(p)}" for p, field in request.fields.items()) or "1"
    if request.counted:
        relation = f"(select *, unnest(range(extra::bigint)) from {relation})"
    return Table(store=request.table.store, columns=request.table.columns, relation=f"(select {cells} from {relation})")


def _unfit(request: Request, relation: str, engine: Engine) -> list[int]:
    doubtful = {position: field for position, field in request.fields.items() if field.may_not_fit}
    tests = commas(f"count(c{p}) > count({field.parsed(f'c{p}')})" for p, field in doubtful.items())
    found = engine.row(f"select {tests} from {relation}") if doubtful else ()
    return [position for position, lost in zip(doubtful, found, strict=True) if lost]


class _Arrival:
    """Batches as they come: kept in memory while they are few, and in scratch files beyond that."""

    def __init__(self, request: Request, engine: Engine) -> None:
        self._engine, self._names = engine, [*(f"c{position}" for position in request.fields), "extra"]
        self._held: list[pa.RecordBatch] = []
        self._spool: Spool | None = None

    def take(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch.rename_columns(self._names[: batch.num_columns]))
        if sum(each.nbytes for each in self._held) >= _PART_BYTES:
            self._write()

    def _write(self) -> None:
        from tieout.sources.spool import Spool  # Parquet is slow to load

        self._spool = self._spool or Spool(self._engine)
        if self._held:
            self._spool.add(pa.Table.from_batches(self._held))
        self._held = []

    def relation(self) -> str:
        if self._spool:
            self._write()
            return self._spool.relation()
        if self._held:
            return self._engine.arrow(pa.Table.from_batches(self._held))
        return f"(select {commas(f'null::varchar as {name}' for name in self._names)} limit 0)"
