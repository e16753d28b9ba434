"""The names that dlt's default convention, snake_case, gives to fields. Tests hold them against dlt's own."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from hashlib import shake_128

LONGEST = {"postgresql": 63, "mysql": 64, "mariadb": 64, "redshift": 127, "mssql": 128, "snowflake": 255}  # by store
_SIGNS = str.maketrans({"+": "x", "*": "x", "@": "a", "|": "l", "-": "_"})


@lru_cache(maxsize=1 << 14)
def of_field(field: str, longest: int | None = None) -> str:
    """Two underscores in a field's name are kept, as if it were flattened already."""
    parts = [_snake_case(part.strip(), longest) for part in field.split("__") if part.strip()]
    return _cut("__".join(parts), field, longest) or "_empty"


def _snake_case(field: str, longest: int | None) -> str:
    name = re.sub(r"[^A-Za-z\d_]+", "_", field.translate(_SIGNS))
    for hump in (r"([^_])([A-Z][a-z]+)", r"([a-z0-9])([A-Z])"):
        name = re.sub(hump, r"\1_\2", name)
    name = re.sub(r"_+$", lambda tail: "x" * len(tail[0]), re.sub(r"^(?=\d)", "_", name.lower()))
    return _cut(re.sub("_+", "_", name), field, longest)


def joined(names: Iterable[str], longest: int | None = None) -> str:
    name = "__".join(names)
    return _cut(name, name, longest)


def of_path(path: Iterable[str], longest: int | None = None) -> str:
    return joined((of_field(field, longest) for field in path), longest)


def _cut(name: str, original: str, longest: int | None) -> str:
    """A name that is too long has its middle replaced by six characters of a hash."""
    if longest is None or len(name) <= longest:
        return name
    tag = b64encode(shake_128(original.encode()).digest(4), b"ba").decode()[:6].lower()
    tail = (longest - len(tag)) // 2
    return name[: longest - len(tag) - tail] + tag + name[-tail:]
