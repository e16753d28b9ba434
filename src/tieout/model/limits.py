"""Limits on the size and depth of input, which docs/limits.md states, and the limit that `ulimit` puts on memory."""

import os
import sys

from tieout.model.errors import TieoutError

MOST_COLUMNS = 10_000
LONGEST_ROW = 64 << 20  # of delimited text, in characters
LONGEST_RECORD = 256 << 20  # of JSON
DEEPEST_VALUE = 200  # lists and objects within each other
DEEPEST_CONDITION = 200
DEEPEST_QUERY = 1000  # DuckDB's own default
FREELY_UNPACKED = 1 << 30
MOST_GROWTH = 500  # of a packed file beyond that. Tables shrink to a fifth, or if very sparse to a hundredth.
UPLOAD_MB = 200  # unless the server is told otherwise
UPLOAD_GROWTH = 20  # what an upload may unpack to, in upload limits
_M_ARENA_MAX = -8  # glibc's number for this setting of mallopt


def check_columns(label: str, count: int, called: str = "columns") -> None:
    """Refuse a source with more than MOST_COLUMNS columns. `called` is its word for them, such as "fields"."""
    if count > MOST_COLUMNS:
        raise TieoutError(f"{label} has more than the limit of {MOST_COLUMNS:,} {called}")


def check_growth(label: str, packed: int, unpacked: int) -> None:
    """Refuse a compressed file that unpacks to far more than a real table would, as a zip bomb does."""
    if unpacked > max(FREELY_UNPACKED, MOST_GROWTH * packed):
        limit = f"{MOST_GROWTH} times its size, or {FREELY_UNPACKED >> 30} GB if that is more"
        raise TieoutError(f"{label} unpacks to more than the limit of {limit}")


def too_deep(what: str, limit: int = DEEPEST_VALUE) -> TieoutError:
    """The error for input that is nested too deeply."""
    return TieoutError(f"{what} is nested too deeply; the limit is {limit:,} levels")


def too_long(label: str, line: int) -> TieoutError:
    """The error for a line of a text file that is too long."""
    return TieoutError(f"{label}, line {line}: longer than the limit of {LONGEST_ROW >> 20} MB")


def ulimit_megabytes() -> int | None:
    """The lower of `ulimit -v` and `ulimit -d` in MB, or None if neither is set.

    They count memory that is only reserved, and DuckDB ignores them.
    """
    if sys.platform == "win32":
        return None
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit // 1_000_000 for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def reserve_little() -> None:
    """Under `ulimit`, keep libraries from reserving memory that they do not use. Call it before loading them.

    Arrow's allocator reserves 1 GB, and glibc's 64 MB for each thread.
    """
    if not ulimit_megabytes():
        return
    import ctypes

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
