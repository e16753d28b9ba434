"""Control totals in a database's own SQL. They must agree with those of controls/totals/exact.py.

What is printed for another team cannot know their columns' types, so `number` and `seconds` take any.
Where tieout knows the type, `ways` may have something quicker.
"""

from decimal import Decimal

from tieout.engine.sql import case

ONE = Decimal(1)


def last_place(places: int) -> Decimal:
    return Decimal(f"1e-{places}")


def float_limit(places: int) -> str:
    """Below this, the point midway between two roundings has at most 15 digits, so a double can stand for it."""
    return f"1e{14 - places}"


def float_units(double: str, places: int) -> str:
    """A double's shortest decimal form, rounded half away from zero, in units of the last place.

    That form reaches a midpoint just when the double reaches the midpoint's own double. So plain arithmetic,
    which is the same in every engine, does without printing it. NULL from `float_limit` on.
    """
    limit, (below, midpoint) = float_limit(places), neighbours(double, places)
    return case(
        (f"{double} >= 0 and {double} < {limit}", f"{below} + case when {double} >= {midpoint} then 1 else 0 end"),
        (f"{double} < 0 and {double} > -{limit}", f"{below} + case when {double} > {midpoint} then 1 else 0 end"),
    )


def neighbours(double: str, places: int) -> tuple[str, str]:
    below = f"floor({double} * 1e{places})"
    return below, f"({below} + 0.5) / 1e{places}"


def reaches(value: str, limit: str) -> str:
    """NaN is greater than any number, wherever it exists."""
    return f"case when max(abs({value})) >= {limit} then 1 else 0 end"
