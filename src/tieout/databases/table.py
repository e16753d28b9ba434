"""A table or a SELECT on a server. Its rows are fetched when first scanned, and only the wanted columns."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tieout.databases import rows
from tieout.databases.connection import Database, Description
from tieout.databases.fields import Field
from tieout.databases.rows import Query
from tieout.databases.statements import checked_where, subquery
from tieout.engine import Engine
from tieout.engine.sql import all_of, commas
from tieout.model.errors import TieoutError
from tieout.sources.table import Retyped, Spec, Table, stored


class DatabaseTable(Table):
    def __init__(self, database: Database, spec: Spec, engine: Engine) -> None:
        self.database, self.dialect, self.label, self._engine = database, database.dialect, spec.label, engine
        self.estimated_rows: int | None = None
        described = self._describe(spec)
        if not described.fields:
            raise TieoutError(f"cannot read {spec.label}: it has no columns")
        super().__init__(
            store=database.store,
            columns=[field.column for field in described.fields],
            primary_key=described.primary_key,
            notes=described.notes,
            on_server=True,
            filtered=bool(spec.where),
        )
        self.fields, self.key_is_enforced = described.fields, described.key_is_enforced
        self._filters = [checked_where(spec.where)] if spec.where else []  # in the server's SQL
        self.answers: dict[str, str] = {}  # what each query brought, for a comparison that starts again
        # Once the differing rows are known, others only describe them, and a value that does not fit counts as NULL.
        self.types_are_final = False
        self._loaded: dict[frozenset[int], str] = {}

    def _describe(self, spec: Spec) -> Description:
        database = self.database
        database.label = spec.label
        if query := spec.settings.get("query"):
            self._source = subquery(query)
            return database.describe_query(self._source)
        relation = database.relation_of(spec)
        self._source = f"{database.source(relation)} t"
        self.estimated_rows = relation.rows
        return database.describe_table(relation)

    def restrict(self, condition: str) -> None:
        """From now on, only the rows that meet a condition in the server's SQL."""
        if condition not in self._filters:
            self._filters.append(condition)
            self._loaded = {}

    def select(self, selected: str, *conditions: str) -> str:
        """A query in the server's SQL, in which the fields' values can be used."""
        where = f" where {all_of([*self._filters, *conditions])}" if self._filters or conditions else ""
        return f"select {selected} from {self._source}{where}"

    def request(self, positions: Collection[int], *conditions: str, extra: str = "", tail: str = "") -> Query:
        """A query for some fields of some rows, and for a value `extra`."""
        cells = {f"c{position}": self.dialect.fetched(self.fields[position]) for position in sorted(positions)}
        if extra or not cells:
            cells["extra"] = extra or "1"
        selected = commas(f"{value} as {name}" for name, value in cells.items())
        return self.query(self.select(selected, *conditions) + tail, *cells)

    def query(self, sql: str, *names: str) -> Query:
        return Query(self.database, self.label, sql, names)

    def stand_in(self, positions: Collection[int], relation: str) -> Table:
        """A table of the rows that a request brought."""
        fields = {position: self.fields[position] for position in sorted(positions)}
        return Table(store=self.store, columns=self.columns, relation=rows.typed(fields, relation))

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
        return self.stand_in(loaded, self._loaded[loaded]).relation

    def widen(self, positions: Collection[int], relation: str) -> bool:
        """Give a wider type to each column of which a value that arrived needs one. True if any did."""
        fields = {position: self.fields[position] for position in positions if not self.types_are_final}
        unfit = rows.unfit(fields, relation, self._engine)
        for position in unfit:
            self.fields[position] = self.fields[position].widened()
            self.columns[position] = self.fields[position].column
        return bool(unfit)


@dataclass(frozen=True)
class Request:
    """A query that gives these fields, in order. One at a position past the table's own is worked out from them."""

    table: DatabaseTable
    fields: Mapping[int, Field]
    sql: str


def fetch(requests: Sequence[Request], engine: Engine) -> list[Table]:
    """Each request's rows, as a table that can stand in for the one they came from."""
    relations = rows.arrive([r.table.query(r.sql, *(f"c{p}" for p in r.fields)) for r in requests], engine)
    both = list(zip(requests, relations, strict=True))
    if sum(r.table.widen([p for p in r.fields if p < len(r.table.fields)], relation) for r, relation in both):
        raise Retyped
    return [Table(store=r.table.store, columns=r.table.columns, relation=rows.typed(r.fields, rel)) for r, rel in both]


def no_rows(table: DatabaseTable) -> Table:
    """A stand-in that has only the table's types."""
    cells = commas(f"null::{column.type.sql} as {stored(n)}" for n, column in enumerate(table.columns))
    return Table(store=table.store, columns=table.columns, relation=f"(select {cells} limit 0)")


def load(wanted: Sequence[tuple[DatabaseTable, Collection[int]]], engine: Engine) -> None:
    """Fetch all rows of several tables at once."""
    if wanted := [(table, positions) for table, positions in wanted if not table.holds(positions)]:
        engine.stage(f"Reading {' and '.join(table.label for table, _ in wanted)}")
        relations = rows.arrive([table.request(positions)._replace(many=True) for table, positions in wanted], engine)
        retyped = False
        for (table, positions), relation in zip(wanted, relations, strict=True):
            table._loaded[frozenset(positions)] = relation
            retyped |= table.widen(positions, relation)
        if retyped:
            raise Retyped
