"""The limits on input that several readers share. docs/limits.md states them, and a test holds it to them."""

from tieout.model.errors import TieoutError

MOST_COLUMNS = 10_000
DEEPEST_VALUE = 200  # lists and objects within each other
FREELY_UNPACKED = 1 << 30
MOST_GROWTH = 500  # of a packed file beyond that. Tables shrink to a fifth, or if very sparse to a hundredth.
UPLOAD_MB = 200  # unless the server is told otherwise
UPLOAD_GROWTH = 20  # what an upload may unpack to, in upload limits


def check_columns(label: str, count: int) -> None:
    if count > MOST_COLUMNS:
        raise TieoutError(f"{label} has more than the limit of {MOST_COLUMNS:,} columns")


def check_growth(label: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREELY_UNPACKED, MOST_GROWTH * packed):
        limit = f"{MOST_GROWTH} times its size, or {FREELY_UNPACKED >> 30} GB if that is more"
        raise TieoutError(f"{label} unpacks to more than the limit of {limit}")


def too_deep(label: str) -> TieoutError:
    return TieoutError(f"{label}: a value is nested too deeply; the limit is {DEEPEST_VALUE} levels")
