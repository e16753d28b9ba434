"""Shares, and the severity that a threshold gives them."""

from decimal import Decimal
from fractions import Fraction

from tieout.model.results import Severity
from tieout.model.wording import percent

Number = int | Decimal | Fraction


def share(part: Number, whole: Number) -> Fraction:
    """In percent, exactly. Any part of nothing counts as all of it."""
    return abs(100 * Fraction(part) / Fraction(whole)) if whole else Fraction(100 if part else 0)


def bracketed(part: Number, whole: Number) -> str:
    """A share to follow a count, as in "5 rows (2.5%)". There is none of nothing."""
    return f" ({percent(share(part, whole))})" if whole else ""


def how_far(moved: Fraction, total: Number) -> str:
    """Words to follow "moved". A total of zero has no percentage."""
    return f"by {percent(moved)}" if total else "away from zero"


def exceeds(measure: Number, limit: float | Decimal | None) -> bool:
    return limit is not None and measure > Fraction(str(limit))


def grade(measure: Fraction, review: float, block: float) -> Severity:
    if measure > 0 and measure >= Fraction(str(block)):
        return "block"
    return "review" if exceeds(measure, review) else "info"


def rounded(percent: Fraction) -> float:
    """Four places, or as many as it takes not to show a difference as none."""
    if percent > 10**15:
        return 1e15
    return round(float(percent), 4) or float(f"{float(percent):.2g}")
