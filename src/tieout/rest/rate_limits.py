"""How long an API that refused a request for its rate limit wants to be left alone, where it sends no Retry-After."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

_SECONDARY_LIMIT = re.compile(rb"(?i)secondary rate limit|abuse detection")
_SECONDARY_WAIT_SECONDS = 60
_SMALLEST_EPOCH = 10**9  # a smaller reset is a number of seconds from now


def wait_seconds(status: int, headers: Mapping[str, str], body: bytes, retries: int = 0) -> float | None:
    """None where the answer is not of a rate limit: GitHub sends its limit's headers with every 403.

    A spent limit is waited out until its reset. GitHub's secondary limits ask for a minute, and then ever longer.
    """
    if status not in (403, 429):
        return None
    for prefix in ("X-RateLimit", "X-Rate-Limit", "RateLimit"):
        reset = re.fullmatch(r"[0-9]{1,14}(?:\.[0-9]+)?", headers.get(f"{prefix}-Reset", "").strip())
        if reset and headers.get(f"{prefix}-Remaining", "").strip() == "0":
            return max(0, _until(float(reset[0]), headers)) + 1
    return _SECONDARY_WAIT_SECONDS << retries if _SECONDARY_LIMIT.search(body[:4096]) else None


def _until(reset: float, headers: Mapping[str, str]) -> float:
    """By the server's clock, where it gives it."""
    if reset < _SMALLEST_EPOCH:
        return reset
    now = time.time()
    with suppress(ValueError):
        now = parsedate_to_datetime(headers.get("Date", "")).timestamp()
    return (reset / 1000 if reset >= _SMALLEST_EPOCH * 1000 else reset) - now
