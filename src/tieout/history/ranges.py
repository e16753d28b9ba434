"""The range in which a series is expected today: a trend, a level for each weekday, and their scatter.

All of it is medians and quantiles, so that a few bad days teach nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import combinations
from math import copysign, exp, log
from statistics import median, quantiles

Series = Sequence[tuple[datetime, float]]

LEAST_RUNS = 8
_REACH = 3.2  # times the error that four runs in five stay within: about four standard deviations
_LEAST_SHARE = 0.15  # a steady measure may be off by this share of itself
_LEAST_POINTS = 0.05  # and one that is at times zero, by this much
_RECENT_RUNS = 5  # once most of these have moved, so has the range
_UNPROVEN_RUNS = 2  # the latest, which may have been raised: running a bad load again must not pass it
_FURTHEST_DAYS = 14  # that a trend is carried on


def usual_range(series: Series, today: datetime) -> tuple[float, float]:
    """The lowest and highest value that would be usual today, given a measure's earlier values and their times."""
    values = [value for _, value in series]
    if min(values) > 0 or max(values) < 0:  # a quiet day's scatter is smaller, in proportion
        ends = _forecast([(when, log(abs(value))) for when, value in series], today, _LEAST_SHARE)
        low, high = sorted(copysign(exp(min(end, 700)), values[0]) for end in ends)
        return low, high
    if values.count(0) > len(values) / 2:  # a rare event has a size, but no rhythm
        seen = _settled(values)
        return min(2 * min(seen), -_LEAST_POINTS), max(2 * max(seen), _LEAST_POINTS)
    return _forecast(series, today, max(_LEAST_POINTS, _LEAST_SHARE * median(map(abs, values))))


def _forecast(series: Series, today: datetime, least_reach: float) -> tuple[float, float]:
    """The usual range of a series from its trend and weekday levels, at least `least_reach` to each side."""
    last = max(when for when, _ in series)
    weekly = (
        sum(day.weekday() == today.weekday() and day < today.date() for day in {when.date() for when, _ in series}) >= 2
    )
    points = [((when - last).total_seconds() / 86400, when.weekday() * weekly, value) for when, value in series]
    slope = _slope(points) if weekly else 0
    levels: dict[int, dict[int, float]] = defaultdict(dict)
    for number, (day, weekday, value) in enumerate(points):
        levels[weekday][number] = value - slope * day
    # Each run is held against the others of its weekday, as today's will be.
    errors = [
        levels[weekday][number] - median(others)
        for number, (_, weekday, _) in enumerate(points)
        if (others := [level for other, level in levels[weekday].items() if other != number])
    ]
    reach = max(least_reach, _REACH * quantiles(map(abs, errors), n=5, method="inclusive")[-1])
    own = list(levels[today.weekday() * weekly].values())
    ahead = min(_FURTHEST_DAYS, (today - last).total_seconds() / 86400)
    centre = median(own) + slope * ahead + median(errors[-_RECENT_RUNS:])
    if weekly:
        return centre - reach, centre + reach
    # Until the week's rhythm is known, whatever has been seen is usual.
    seen = _settled(own)
    return min(centre - reach, min(seen) - least_reach), max(centre + reach, max(seen) + least_reach)


def _settled(values: list[float]) -> list[float]:
    """The values without the latest two runs, which may be repeats of one bad load. The first LEAST_RUNS stay."""
    return values[: max(LEAST_RUNS, len(values) - _UNPROVEN_RUNS)]


def _slope(points: list[tuple[float, int, float]]) -> float:
    """The median change per day between runs on the same weekday. A point is a day, a weekday and a value."""
    pairs = [(a, b) for a, b in combinations(points, 2) if a[1] == b[1] and abs(b[0] - a[0]) > 1]
    return median((b[2] - a[2]) / (b[0] - a[0]) for a, b in pairs) if pairs else 0
