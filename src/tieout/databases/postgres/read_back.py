"""Reading a PostgreSQL table back with the comparison's reader, and with its times in their quicker binary form."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from tieout.databases.fields import Field
from tieout.databases.postgres import Postgres, PostgresSql
from tieout.databases.table import DatabaseTable
from tieout.databases.urls import Url
from tieout.engine import Engine
from tieout.engine.parallel import ahead
from tieout.model.types import TEMPORAL
from tieout.sources.table import Retyped, Spec, Table, keeping

# The driver overflows on infinity. A load writes no time beyond these, so all that matters of one is that it differs.
_EARLIEST, _LATEST = "'1000-01-01 BC'", "'20000-01-01'"


class _Time(Field):
    may_not_fit = False

    def parsed(self, cell: str) -> str:
        return f"{cell}::{self.type.sql}"


class _Sql(PostgresSql):
    def fetched(self, field: Field) -> str:
        if not isinstance(field, _Time):
            return super().fetched(field)
        time = field.value
        return f"case when {time} > {_LATEST} then {_LATEST} when {time} < {_EARLIEST} then {_EARLIEST} else {time} end"


class _Reader(Postgres):
    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        return ahead(super().batches(sql))


def read(url: Url, spec: Spec, names: Sequence[str], engine: Engine) -> Table:
    """Over a connection of its own, which sees only what was committed."""
    with _Reader(url).opened(spec.label, engine) as database:
        table = DatabaseTable(database, spec, engine)
        table.dialect = _Sql(utf8=False)
        table.fields = [_Time(f.column, f.value) if f.type.family in TEMPORAL else f for f in table.fields]
        places = {column.name: place for place, column in enumerate(table.columns)}
        wanted = [places[name] for name in names]
        with suppress(Retyped):  # the rows are kept all the same
            table.scan(wanted)
        relation = keeping(wanted, table.scan(wanted))
    return Table(store=table.store, columns=[table.columns[place] for place in wanted], relation=relation)
