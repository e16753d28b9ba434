"""A user's own SQL for a server, kept inside one SELECT."""

import re
from itertools import accumulate

from tieout.model.errors import TieoutError
from tieout.sources.table import SELECT, not_one_select, without_semicolon

# What is no part of a statement's structure. Whether a backslash escapes a quote depends on the server.
_QUOTED = [
    re.compile(rf"""(?s)'(?:{text})*'|"[^"]*"|`[^`]*`|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/""")
    for text in ("[^']", r"\\.|[^'\\]")
]


def subquery(query: str) -> str:
    """What follows FROM to read a query. There it can be nothing but one SELECT."""
    query = without_semicolon(query)
    if not (SELECT.match(query) and _is_one_piece(query)):
        raise not_one_select()
    return f"(\n{query.strip()}\n) t"


def checked_where(condition: str) -> str:
    if not _is_one_piece(condition):
        raise TieoutError("a condition must be one SQL expression", detail=condition)
    return f"({condition}\n)"


def _is_one_piece(sql: str) -> bool:
    """Whether it stays inside the brackets that are put around it."""

    def closed(bare: str) -> bool:
        depths = [0, *accumulate(1 if bracket == "(" else -1 for bracket in re.findall("[()]", bare))]
        return ";" not in bare and min(depths) == depths[-1] == 0

    return any(closed(quoted.sub(" ", sql)) for quoted in _QUOTED)
