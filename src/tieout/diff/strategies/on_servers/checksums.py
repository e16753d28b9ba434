"""Finding the rows that differ between two tables on servers.

One scan of each side sums the rows' hashes by bucket of places. A second sums them by place, in the
buckets that differ. A third fetches the rows of the places that differ. Those rows must account for
all the difference that the first scan found, so a table that changes in between cannot mislead.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tieout.databases.dialect import MODULUS, Dialect
from tieout.databases.rows import Query, arrive
from tieout.databases.table import DatabaseTable
from tieout.diff.strategies.on_servers.canonical import MustStream
from tieout.diff.strategies.on_servers.hashes import Hashes
from tieout.engine import Engine
from tieout.model.types import Side
from tieout.sources.table import Retyped, Table

BEFORE, AFTER = Side
FEW_ROWS = 20_000  # fetching these costs less than another scan
MOST_DIRTY_SHARE = 0.8
MOST_PLACES = 200_000  # for a list in a query
# Primes, so that keys which rise in even steps still spread. Each serves up to so many rows.
_BUCKETS = ((8191, 300_000), (32_749, 2_000_000), (131_071, 50_000_000), (524_287, float("inf")))
_ROWS_IF_UNKNOWN = 10_000_000


@dataclass(frozen=True)
class _Balance:
    rows: dict[Side, int]
    groups: list[int]  # those that differ
    rows_in_groups: int  # on both sides together
    difference: int  # of the two sides' checksums


class Search:
    """With `together`, both tables are in one database, which then also compares the sums."""

    def __init__(self, sides: Mapping[Side, Hashes], engine: Engine, *, together: bool) -> None:
        self._sides, self._engine, self._together = sides, engine, together
        most = max(each.table.estimated_rows or 0 for each in sides.values()) or _ROWS_IF_UNKNOWN
        self._buckets = next(buckets for buckets, rows in _BUCKETS if most <= rows)

    def candidates(
        self, wanted: Mapping[Side, Collection[int]], *, may_give_up: bool
    ) -> tuple[dict[Side, int], dict[Side, Table] | None]:
        """How many rows each side has, and those that may differ, if there are any."""
        self._engine.stage("Summing hashes on the servers")
        before, after = (each.table.database for each in self._sides.values())
        with before.beside(after), after.beside(before):
            whole = self._balance({side: self._sums(side, self._bucket(side, "k")) for side in Side})
        if not whole.groups:
            return whole.rows, None
        if may_give_up and whole.rows_in_groups > max(2 * FEW_ROWS, MOST_DIRTY_SHARE * sum(whole.rows.values())):
            raise MustStream("the differences are all over the table")
        chosen = {
            side: each.table.dialect.among(self._bucket(side, each.place), whole.groups)
            for side, each in self._sides.items()
        }
        if self._together or whole.rows_in_groups > 2 * FEW_ROWS:
            self._engine.stage("Finding the keys that differ")
            places = self._balance({side: self._sums(side, "k", chosen[side]) for side in Side}, MOST_PLACES + 2).groups
            if 0 < len(places) <= MOST_PLACES:
                chosen = {side: each.table.dialect.among(each.place, places) for side, each in self._sides.items()}
        return whole.rows, self._fetch(wanted, chosen, whole)

    def _bucket(self, side: Side, place: str) -> str:
        return self._sides[side].table.dialect.bucket(place, self._buckets)

    def _sums(self, side: Side, group: str, *conditions: str) -> str:
        each = self._sides[side]
        dialect, hashed = each.table.dialect, f"{each.row} as h"
        if each.place == each.row:
            rows = f"(select h, h as k from {dialect.once(each.table.select(hashed, *conditions))} r)"
        else:
            rows = dialect.once(each.table.select(f"{hashed}, {each.place} as k", *conditions))
        return dialect.grouped(f"select {group} as g, count(*) as n, {dialect.checksum('h')} as s from {rows} r", group)

    def _balance(self, sums: Mapping[Side, str], limit: int | None = None) -> _Balance:
        tables = [each.table for each in self._sides.values()]
        tail = f" limit {limit}" if limit else ""
        if self._together:
            sql = _compared(tables[0].dialect, sums) + tail
            (balance,) = self._arrived([(tables[0], tables[0].query(sql, "g", "nb", "na", "s"))])
        else:
            relations = self._arrived([(t, t.query(sums[side], *"gns")) for side, t in zip(Side, tables, strict=True)])
            local = [f"select g::bigint as g, n::bigint as n, s::bigint as s from {each}" for each in relations]
            balance = f"({_compared(Dialect(), dict(zip(Side, local, strict=True)))}{tail})"
        found = self._engine.rows(f"select columns(*)::bigint from {balance}")
        differing = [row for row in found if row[0] is not None]
        return _Balance(
            {side: sum(row[number] for row in found) for number, side in enumerate(Side, 1)},
            sorted(row[0] for row in differing),
            sum(row[1] + row[2] for row in differing),
            sum(row[3] for row in differing),
        )

    def _fetch(
        self, wanted: Mapping[Side, Collection[int]], chosen: Mapping[Side, str], whole: _Balance
    ) -> dict[Side, Table]:
        self._engine.stage("Fetching the rows that may differ")
        tables = {side: each.table for side, each in self._sides.items()}
        queries = [
            (t, t.request(wanted[side], chosen[side], extra=self._sides[side].row)) for side, t in tables.items()
        ]
        relations = dict(zip(Side, self._arrived(queries), strict=True))
        (nb, sb), (na, sa) = (
            self._engine.row(f"select count(*), coalesce(sum(extra::bigint), 0) from {relations[side]}")
            for side in Side
        )
        if nb - na != whole.rows[BEFORE] - whole.rows[AFTER] or (sb - sa - whole.difference) % MODULUS or not nb + na:
            raise MustStream("a side gave other rows when it was read again")
        if sum(table.widen(wanted[side], relations[side]) for side, table in tables.items()):
            raise Retyped
        return {side: table.stand_in(wanted[side], relations[side]) for side, table in tables.items()}

    def _arrived(self, queries: Sequence[tuple[DatabaseTable, Query]]) -> list[str]:
        if new := [(table, query) for table, query in queries if query.sql not in table.answers]:
            for (table, query), relation in zip(new, arrive([query for _, query in new], self._engine), strict=True):
                table.answers[query.sql] = relation
        return [table.answers[query.sql] for table, query in queries]


def _compared(dialect: Dialect, sums: Mapping[Side, str]) -> str:
    """Each group that differs, and under NULL all the others: rows before, rows after, and the sums' difference."""
    both = f"select g, n as nb, 0 as na, s from ({sums[BEFORE]}) b union all select g, 0, n, -s from ({sums[AFTER]}) a"
    difference = dialect.wide_sum("s")
    judged = dialect.grouped(
        f"select case when {difference} <> 0 or sum(nb) <> sum(na) then g end as differing,"
        f" sum(nb) as nb, sum(na) as na, {difference} as s from ({both}) u",
        "g",
    )
    figures = ", ".join(f"{dialect.whole(dialect.wide_sum(name))} as {name}" for name in ("nb", "na", "s"))
    return dialect.grouped(f"select differing as g, {figures} from ({judged}) j", "differing")
