"""The column and table names that dlt's default naming convention, snake_case, gives. Tests check them against dlt."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from hashlib import shake_128

LONGEST = {"postgresql": 63, "mysql": 64, "mariadb": 64, "redshift": 127, "mssql": 128, "snowflake": 255}  # by store
_SIGNS = str.maketrans({"+": "x", "*": "x", "@": "a", "|": "l", "-": "_"})


@lru_cache(maxsize=1 << 14)
def of_field(field: str, longest: int | None = None) -> str:
    """dlt's name for a field: `unitPrice` gives `unit_price`. `longest` is the database's limit on a name.

    Two underscores in a field's name are kept, as if it were flattened already.
    """
    parts = [_snake_case(part.strip(), longest) for part in field.split("__") if part.strip()]
    return _shortened("__".join(parts), field, longest) or "_empty"


def _snake_case(field: str, longest: int | None) -> str:
    """One part of a name in dlt's snake_case, shortened to the limit."""
    name = re.sub(r"[^A-Za-z\d_]+", "_", field.translate(_SIGNS))
    for boundary in (r"([^_])([A-Z][a-z]+)", r"([a-z0-9])([A-Z])"):
        name = re.sub(boundary, r"\1_\2", name)
    name = re.sub(r"_+$", lambda tail: "x" * len(tail[0]), re.sub(r"^(?=\d)", "_", name.lower()))
    return _shortened(re.sub("_+", "_", name), field, longest)


def joined(names: Iterable[str], longest: int | None = None) -> str:
    """Names joined by two underscores as dlt does, and shortened to the limit."""
    name = "__".join(names)
    return _shortened(name, name, longest)


def of_path(path: Iterable[str], longest: int | None = None) -> str:
    """dlt's column name for a nested field: ("shipTo", "zipCode") gives `ship_to__zip_code`."""
    return joined((of_field(field, longest) for field in path), longest)


def _shortened(name: str, original: str, longest: int | None) -> str:
    """A name within the limit on length: as in dlt, its middle gives way to six characters of the original's hash."""
    if longest is None or len(name) <= longest:
        return name
    tag = b64encode(shake_128(original.encode()).digest(4), b"ba").decode()[:6].lower()
    tail = (longest - len(tag)) // 2
    return name[: longest - len(tag) - tail] + tag + name[-tail:]
