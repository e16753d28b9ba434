"""Pieces of SQL for summing floats exactly, which the engine and every database's dialect share.

A float counts as its shortest decimal form, rounded to so many places. It is summed as an integer, in units of the
last place: at 2 places, 1.005 counts as 101.
"""

from decimal import Decimal

from tieout.engine.sql import case

ONE = Decimal(1)


def last_place(places: int) -> Decimal:
    """The value of one unit in the last decimal place: 0.01 for 2 places."""
    return Decimal(f"1e-{places}")


def float_limit(places: int) -> str:
    """SQL for the size from which `float_units` cannot round a double.

    Below it, the midpoint between two roundings has at most 15 digits, so a double can stand for that midpoint.
    """
    return f"1e{14 - places}"


def float_units(double: str, places: int) -> str:
    """SQL for a double's shortest decimal form, rounded half away from zero, in units of the last place.

    That form reaches a midpoint just when the double reaches the midpoint's own double. So plain arithmetic,
    which is the same in every engine, can round it without printing it. NULL from `float_limit` on.
    """
    limit, (below, midpoint) = float_limit(places), floor_and_midpoint(double, places)
    return case(
        (f"{double} >= 0 and {double} < {limit}", f"{below} + case when {double} >= {midpoint} then 1 else 0 end"),
        (f"{double} < 0 and {double} > -{limit}", f"{below} + case when {double} > {midpoint} then 1 else 0 end"),
    )


def floor_and_midpoint(double: str, places: int) -> tuple[str, str]:
    """SQL for a double rounded down, in units of the last place, and for the midpoint from there to the next unit."""
    below = f"floor({double} * 1e{places})"
    return below, f"({below} + 0.5) / 1e{places}"


def any_reaches(value: str, limit: str) -> str:
    """SQL for an aggregate that is 1 if any absolute value is `limit` or more, and else 0. NaN reaches any limit."""
    return f"case when max(abs({value})) >= {limit} then 1 else 0 end"
