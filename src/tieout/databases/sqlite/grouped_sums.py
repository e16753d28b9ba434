"""The grouped sums behind control totals, worked out by SQLite."""

from collections.abc import Callable, Mapping, Sequence

from tieout.databases.sqlite.dialect import SqliteDialect
from tieout.engine.sql import commas, identifier
from tieout.model.errors import TieoutError
from tieout.model.totals import Settings, Window
from tieout.model.types import Family, Type
from tieout.sources.remote import GroupedSums, Rows, SumMethod, SumOverflow, WindowFilter
from tieout.sources.table import Table

_FIRST_VALUES = 1000


class SqliteSums(GroupedSums):
    """Sums a SQLite table by groups, in SQLite.

    Its columns have only the types of their values, so each method also checks that all are of the expected type.
    """

    def __init__(self, names: Sequence[str], select: Callable[[str, str], Table]) -> None:
        """`select` runs a query on the table `t`, given its select list and what follows its FROM clause."""
        self._names, self._select, self._dialect = names, select, SqliteDialect()

    def methods(self, position: int, type: Type, settings: Settings) -> list[SumMethod]:
        return self._dialect.sum_methods(self._column(position), type, settings)

    def window(self, position: int, type: Type, window: Window) -> WindowFilter | None:
        """A filter for the rows whose timestamp is within a window, which fails if SQLite cannot read one as a time.

        None unless the column holds timestamps.
        """
        if type.family is not Family.TIMESTAMP:
            return None
        time = self._column(position)
        # A text that SQLite cannot read as a time is let through, so that `failed` counts it.
        return WindowFilter(
            condition=f"coalesce({self._dialect.in_window(time, window)}, {time} <> '')",
            failed=f"count(*) - count({self._dialect.epoch_seconds(time)})",
        )

    def grouped(self, by: Sequence[int], aggregates: Mapping[str, str], conditions: Sequence[str]) -> Rows:
        """Run a GROUP BY in SQLite, and read its result into the engine: the columns `by`, then the named aggregates.

        Raises SumOverflow if a sum goes beyond 64 bits.
        """
        groups = {self._names[position]: self._column(position) for position in by}
        selected = commas(f"{sql} as {identifier(name)}" for name, sql in {**groups, **aggregates}.items())
        clauses = f"where {' and '.join(conditions)} " if conditions else ""
        if groups:
            clauses += f"group by {commas(self._dialect.text_group(column)[1] for column in groups.values())}"
        try:
            return self._rows(selected, clauses)
        except TieoutError as error:
            # With no more than a count and a window's check, the overflow lies in the user's own query.
            if error.detail == "integer overflow" and len(aggregates) > 2:
                raise SumOverflow from None
            raise

    def first_values(self, position: int) -> Rows:
        """A column's first `_FIRST_VALUES` values that are not NULL, read into the engine."""
        filled = f"where {self._column(position)} is not null limit {_FIRST_VALUES}"
        return self._rows(identifier(self._names[position]), filled)

    def _column(self, position: int) -> str:
        """SQL for the column at this position of the table `t`."""
        return f"t.{identifier(self._names[position])}"

    def _rows(self, selected: str, clauses: str) -> Rows:
        """Run a query on the table, given its select list and the clauses after FROM, and read it into the engine."""
        table = self._select(selected, clauses)
        return Rows(table.columns, table.scan())
