"""A cap on memory by `ulimit -v` or `ulimit -d`, which counts what is only set aside, and which DuckDB ignores."""

import os
import sys

_M_ARENA_MAX = -8


def megabytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit // 1_000_000 for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def reserve_little() -> None:
    """Arrow's allocator sets aside 1 GB, unless told before it is loaded, and glibc's 64 MB for each thread."""
    if not megabytes():
        return
    import ctypes

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
