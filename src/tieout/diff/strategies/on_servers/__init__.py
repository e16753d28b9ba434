"""Comparing tables that are on servers, so that as few rows as possible travel."""

from tieout.databases import probes
from tieout.databases.table import DatabaseTable, load
from tieout.diff import sampling
from tieout.diff.differences import Candidates, impossible
from tieout.diff.pairing import Plan
from tieout.diff.strategies import Declined, Strategy
from tieout.diff.strategies.on_servers import canonical, checksums, pushdown
from tieout.diff.strategies.on_servers.aggregates import Server
from tieout.diff.strategies.on_servers.hashes import hashes
from tieout.engine import Engine
from tieout.model.options import Options
from tieout.model.types import Side


class Checksum(Strategy):
    """Each server sums the hashes of its rows, and only the rows of keys whose sums differ are fetched."""

    name = "checksum"

    def find(self, plan: Plan) -> Candidates | Declined:
        options, engine, tables = self.options, self.engine, _tables(plan)
        wanted = {side: _wanted(plan, side, options) for side in tables}
        try:
            _check_rows_can_stay(plan, tables, options)
            search = checksums.Search(hashes(plan, tables, options), engine, together=isinstance(self, InDatabase))
            rows, fetched = search.candidates(wanted, may_give_up=options.strategy == "auto")
        except canonical.MustStream as reason:
            return Declined(str(reason))
        for side, table in tables.items():
            plan.inputs[side].server = Server(plan.inputs[side], table, options, engine)
        return Candidates(rows, {}, none=not fetched, fetched=fetched or {})


class InDatabase(Checksum):
    """Both tables are in one database, which compares the sums itself."""

    name = "in-database"


def strategies(plan: Plan, options: Options, engine: Engine) -> list[Strategy]:
    """The strategies to try on servers, in order."""
    tables = _tables(plan)
    together = len(tables) == 2 and len({table.database for table in tables.values()}) == 1
    if options.strategy == "in-database" and not together:
        raise impossible(options)
    return [(InDatabase if together and options.strategy != "checksum" else Checksum)(options, engine)]


def push_down(plan: Plan, options: Options, engine: Engine) -> None:
    """Hand the filter and the sample to each server that can apply them."""
    for side, table in _tables(plan).items():
        _restrict(plan, side, table, options, engine)


def stream(plan: Plan, options: Options, engine: Engine) -> None:
    """Bring the needed columns of all rows into the engine."""
    load([(table, _wanted(plan, side, options)) for side, table in _tables(plan).items()], engine)


def _tables(plan: Plan) -> dict[Side, DatabaseTable]:
    return {side: i.table for side, i in plan.inputs.items() if isinstance(i.table, DatabaseTable)}


def _check_rows_can_stay(plan: Plan, tables: dict[Side, DatabaseTable], options: Options) -> None:
    if len(tables) < 2 and options.strategy == "checksum":
        raise impossible(options)
    inputs = plan.inputs.values()
    reasons = {
        "as asked": options.strategy == "stream",
        "neither side is on a server that can hash": not tables,
        "only one side is on a server that can hash": len(tables) < 2,
        "other checks need every row": options.source or options.checksums,
        "the filter is not one that a server can be given": options.where and not all(i.where_applied for i in inputs),
        "a server cannot pick the sample": options.sample and not all(i.sample_applied for i in inputs),
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        raise canonical.MustStream(reason)


def _restrict(plan: Plan, side: Side, table: DatabaseTable, options: Options, engine: Engine) -> None:
    """Leave the filter and the sample to the server, where it would pick exactly the same rows."""
    input = plan.inputs[side]
    if options.where:
        fields = {name: table.fields[position] for name, position in input.named_in(options.where).items()}
        if not options.types and (condition := pushdown.Translator(table, fields, options, engine).of(options.where)):
            table.restrict(condition)
            input.where_applied = True
    if options.sample and plan.key:
        cells = [canonical.key_cell(pair, input, options) for pair in plan.key]
        known = [cell for cell in cells if cell and cell[1] in canonical.SAMPLED]
        if len(known) == len(cells) and probes.writes(table.database, {form for _, form in known}):
            table.restrict(f"{table.database.dialect.key_hash(known)} < {sampling.bound(options.sample)}")
            input.sample_applied = True


def _wanted(plan: Plan, side: Side, options: Options) -> set[int]:
    """The columns that are compared, and those that a condition names."""
    input = plan.inputs[side]
    if options.source:
        return set(range(input.column_count))
    conditions = [each.where for each in (*options.expect_change, options.expect_row_change) if each]
    conditions += [options.where] * (not input.where_applied)
    return {*input.positions(plan.pairs), *(p for sql in conditions if sql for p in input.named_in(sql).values())}
