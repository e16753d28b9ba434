"""A condition that lets a database go straight to the rows of a few keys."""

from collections.abc import Callable

from tieout.engine import Engine
from tieout.engine.sql import commas

Quote = Callable[[str], str | None]  # a text as a constant of that database, unless it cannot be sent


def among(column: str, values: str, quote: Quote | None, most: int, engine: Engine) -> str | None:
    """Whether a column has one of a query's values, which are whole numbers where there is no `quote`.

    None where the list would be too long, or could miss a row: no list finds NULL, and NUL ends a statement.
    """
    found = [text for (text,) in engine.rows(f"select distinct #1::varchar from ({values}) limit {most + 1}")]
    if len(found) > most or any(text is None or "\0" in text for text in found):
        return None
    constants = list(map(quote, found)) if quote else found
    if None in constants:
        return None
    return f"{column} in ({commas(map(str, constants))})" if found else "1 = 0"
