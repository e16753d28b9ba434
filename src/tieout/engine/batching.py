"""How many rows to take out of the engine at a time."""

from collections.abc import Sequence

from tieout.engine import Engine
from tieout.engine.sql import commas, printed
from tieout.model.types import Family, Type

_SAMPLE_ROWS = 2048
_BYTES_PER_CELL = 8


def rows_within(size: int, cells: Sequence[tuple[str, Type]], relation: str, engine: Engine) -> int:
    """About how many rows of a relation fit in `size` bytes, and at least 1, judging by its first rows.

    `cells` has the SQL and the type of each column that is to be fetched.
    """
    lengths = [
        f"strlen({printed(cell, type)})"
        for cell, type in cells
        if type.sql == "VARCHAR" or type.family in (Family.BINARY, Family.NESTED)
    ]
    first = f"select list_sum([{commas(['0', *lengths])}]) as n from {relation} limit {_SAMPLE_ROWS}"
    width = int(engine.value(f"select coalesce(avg(n), 0) from ({first})")) if lengths else 0
    return max(1, size // (1 + width + _BYTES_PER_CELL * len(cells)))
