"""The hash of a row or a key, made safe enough that equal hashes can stand for equal rows.

DuckDB's own hash is not, as it stands. It folds the halves of a 128-bit value together, so that -1 and 0 collide.
It mixes the 8-byte blocks of a text only upwards, so that texts which differ in the last byte of two blocks collide
once in 256 times. And it leaves its last argument unmixed, so that sums of it miss a swap between rows far too often.
"""

from collections.abc import Iterable

from tieout.engine.sql import commas
from tieout.model.types import Family, Type

# Behind each of these prefixes, a text's bytes fall at other offsets in the blocks. Whatever the bytes
# that differ, the three hashes together then rest on about 60 bits or more.
_SHIFTS = ("'tie'", "'tied.'")
_MOST_TEXTS_APART = 4  # beyond that, one joined text is cheaper to shift than each of them
RARE_TEXT = Type(Family.EMPTY, "VARCHAR")  # text that is NULL in nearly every row


def hash_sql(values: Iterable[tuple[str, Type]]) -> str:
    """SQL for a 64-bit hash of some values, each given as SQL with its type. It is not stable across versions."""
    fixed: list[str] = []
    texts: list[str] = []
    rare: list[str] = []
    for value, type in values:
        if type == RARE_TEXT:
            rare.append(value)
        elif type.digits and sum(type.digits) > 18 and type.sql not in ("BIGINT", "UBIGINT"):
            places = type.digits[1]
            narrow = f"try_cast({value} as decimal(18,{places}))" if places <= 18 else "null"
            fixed.append(narrow)
            rare.append(f"if({narrow} is null, {value}::varchar, null)")
        elif type.sql in ("VARCHAR", "UUID", "BLOB"):
            texts.append({"VARCHAR": value, "UUID": f"{value}::varchar", "BLOB": f"hex({value})"}[type.sql])
        else:
            fixed.append(value)
    if rare:
        fixed.append(f"if(coalesce({commas(rare)}) is null, 0::ubigint, hash({commas(_shifted(rare))}))")
    return f"hash(hash({commas(['1', *fixed, *_shifted(texts)])}))"


def _shifted(texts: list[str]) -> list[str]:
    """SQL for the arguments that hash some texts: each as it is, and again behind each prefix of `_SHIFTS`."""
    if len(texts) > _MOST_TEXTS_APART:
        joined = f"concat({commas(texts)})"
        shifted = [joined, *(f"{shift} || {joined}" for shift in _SHIFTS)]
    else:
        shifted = [f"{shift} || {text}" for text in texts for shift in _SHIFTS]
    return texts + shifted
