"""Living within `ulimit -v` or `ulimit -d`. Those count memory that is only reserved, and DuckDB ignores them."""

import os
import sys

_M_ARENA_MAX = -8


def megabytes() -> int | None:
    """The lower of the two limits in MB, or None if neither is set."""
    if sys.platform == "win32":
        return None
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit // 1_000_000 for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def reserve_little() -> None:
    """Under such a limit, keep libraries from reserving memory that they do not use. Call it before loading them.

    Arrow's allocator reserves 1 GB, and glibc's 64 MB for each thread.
    """
    if not megabytes():
        return
    import ctypes

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
