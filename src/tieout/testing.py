"""Assertions for tests."""

from typing import Any

from tieout.api.python import verify
from tieout.model.results import TableResult


def assert_same(before: Any, after: Any, *, mask: bool = False, **options: Any) -> TableResult:
    """Fail with the text report unless the verdict is PASS. The options are those of `tieout.verify`."""
    __tracebackhide__ = True  # pytest then points at the caller
    result = verify(before, after, **options)
    if result.verdict != "pass":
        raise AssertionError("the tables are not the same\n\n" + result.render(mask=mask).rstrip("\n"))
    return result
