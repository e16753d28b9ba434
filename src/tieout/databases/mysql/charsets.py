"""MySQL's older character sets. A column can hold bytes that are no character, and the server sends "?" for them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tieout.engine.sql import commas

_LOSSLESS_CHARSETS = re.compile(r"utf.*|ucs2|gb18030|latin1|binary")


def may_lose_bytes(
    values: Sequence[str], source: str, attempt: Callable[[str], Sequence[Sequence[Any]] | None]
) -> list[str]:
    """Pick, from the SQL of some columns, those whose character set leaves some bytes undefined.

    `source` is the SQL that follows FROM, and `attempt` runs a query. Empty if the server refuses it.
    """
    asked = commas(f"charset({value})" for value in values)
    one_row = f"(select 1) one left join (select * from {source} limit 0) t on true"
    found = values and attempt(f"select {asked} from {one_row}")
    named = zip(values, found[0], strict=True) if found else ()
    return [value for value, charset in named if not _LOSSLESS_CHARSETS.fullmatch(charset)]


def has_lost_bytes(value: str) -> str:
    """SQL for whether a value gains a "?" or a replacement character when it is converted to Unicode."""
    kept = f"replace(replace(convert({value} using utf8mb4), '?', ''), _utf8mb4 x'efbfbd', '')"
    return f"char_length({kept}) <> char_length(replace({value}, '?', ''))"
