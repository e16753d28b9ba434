"""MySQL's older character sets. A column can hold bytes that are no character, and the server sends "?" for them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tieout.engine.sql import commas

_DEFINES_ALL = re.compile(r"utf.*|ucs2|gb18030|latin1|binary")


def with_gaps(
    values: Sequence[str], source: str, attempt: Callable[[str], Sequence[Sequence[Any]] | None]
) -> list[str]:
    """Those of a source's columns that are in such a character set."""
    asked = commas(f"charset({value})" for value in values)
    one_row = f"(select 1) one left join (select * from {source} limit 0) t on true"
    found = values and attempt(f"select {asked} from {one_row}")
    named = zip(values, found[0], strict=True) if found else ()
    return [value for value, charset in named if not _DEFINES_ALL.fullmatch(charset)]


def is_lost(value: str) -> str:
    """Whether it gains a "?" or a replacement character on its way to Unicode."""
    kept = f"replace(replace(convert({value} using utf8mb4), '?', ''), _utf8mb4 x'efbfbd', '')"
    return f"char_length({kept}) <> char_length(replace({value}, '?', ''))"
