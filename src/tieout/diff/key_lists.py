"""A condition that lets a load's target go straight to the rows of a few keys."""

from collections.abc import Callable

from tieout.databases.filters import in_list, key_list
from tieout.engine import Engine


def among(column: str, values: str, quote: Callable[[str], str] | None, most: int, engine: Engine) -> str | None:
    keys = key_list(values, most, engine)
    return None if keys is None else in_list(column, keys, quote or str)
