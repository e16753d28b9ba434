"""Which values a column of a standard SQL type surely holds as they are.

The tests err on the safe side. A value that fails one is not rejected for that: the database is asked about it.
"""

import re
from typing import TYPE_CHECKING

from tieout.engine.sql import matches

if TYPE_CHECKING:
    from tieout.loading.contract import Rules

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64, "hugeint": 128}
_FLOAT_DIGITS = {"real": 6, "float": 6, "double": 15, "double precision": 15}
_TIMESTAMPS = ("timestamp", "timestamp without time zone", "timestamp with time zone")
_UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


def surely_holds(declared: str, value: str, rules: "Rules") -> str:
    """The engine's SQL for whether a value fits a type, such as `numeric(10,2)` or `timestamp(0) with time zone`."""
    type = re.sub(r"\(.*\)", "", declared.lower())
    sizes = [int(size) for size in re.findall(r"(?<=[(,])-?[0-9]+(?=[,)])", declared)]
    if type in ("text", "varchar", "character varying") and not sizes:
        return "true"
    if rules.type in ("integer", "decimal"):
        return _number(type, sizes, value, rules)
    if rules.type == "date":
        return "true" if type in ("date", *_TIMESTAMPS) else "false"
    if rules.type == "timestamp" and type in _TIMESTAMPS:
        return f"epoch_us({value}) % {10 ** (6 - sizes[0])} = 0" if sizes else "true"
    if rules.sql_type == "VARCHAR" and type in ("character varying", "character") and sizes:
        return f"length({value}) <= {sizes[0]} and not suffix({value}, ' ')"
    if rules.sql_type == "VARCHAR" and type == "uuid":
        return matches(value, _UUID)
    return "true" if rules.type == type == "boolean" else "false"


def _number(type: str, sizes: list[int], value: str, rules: "Rules") -> str:
    whole_digits, places = rules.digits
    if type in _INTEGER_BITS:
        if rules.type == "integer" and _INTEGER_BITS[type] >= 64:
            return "true"
        return f"{value} = trunc({value}) and abs({value}::double) < {min(2 ** (_INTEGER_BITS[type] - 1), 2**53)}"
    if type in _FLOAT_DIGITS:
        digits = f"length(trim(translate({value}::varchar, '-.', ''), '0'))"
        return f"{digits} <= {_FLOAT_DIGITS[type]} and abs({value}::double) < 1e{_FLOAT_DIGITS[type]}"
    if type not in ("numeric", "decimal"):
        return "false"
    if not sizes:
        return "true"
    precision, scale = sizes
    tests = [f"abs({value}::double) < 0.999e{precision - scale}"] * (precision - scale < whole_digits)
    tests += [f"{value} = trunc({value}, {scale})"] * (scale < places)
    return " and ".join(tests) or "true"
