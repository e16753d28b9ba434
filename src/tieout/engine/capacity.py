"""How much memory and how many threads an engine may take here, also in a container or under `ulimit`."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import duckdb

from tieout.model import ulimit

_DUCKDB_SHARE = 0.8  # its default limit, of the machine's memory or the container's
_OUTSIDE_MB = 500  # Python, the libraries, and the batches that DuckDB does not count
_LEAST_MB_PER_THREAD = 125  # with less, DuckDB's operators run out instead of spilling
_RESERVED_MB_PER_THREAD = 500
_LEAST_MB_PER_ENGINE = 500


@dataclass(frozen=True)
class Capacity:
    cores: int
    megabytes: int

    @classmethod
    def seen_by(cls, connection: duckdb.DuckDBPyConnection) -> Self:
        """Of a connection that still has its defaults, which follow a container's limits."""
        cores, default_mb = settings(connection)
        whole = min(default_mb / _DUCKDB_SHARE, ulimit.megabytes() or float("inf"))
        return cls(cores, int(min(whole * _DUCKDB_SHARE, max(whole - _OUTSIDE_MB, whole / 4))))

    def threads(self, megabytes: int) -> int:
        return max(1, min(self.cores, megabytes // _LEAST_MB_PER_THREAD))

    def engines(self) -> int:
        """How many can work side by side."""
        return max(1, min(self.cores, self.megabytes // _LEAST_MB_PER_ENGINE))


def settings(connection: duckdb.DuckDBPyConnection) -> tuple[int, int]:
    """Its threads, and its memory limit in megabytes."""
    asked = "select current_setting('threads'), try(parse_formatted_bytes(current_setting('memory_limit')))"
    ((threads, limit),) = connection.execute(asked).fetchall()
    return threads, (limit or sys.maxsize) // 1_000_000  # DuckDB cannot read its own spelling of no limit


def connect(config: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    """Under `ulimit`, the stacks and heaps of a thread for each core could take it all before any work began."""
    if limit := ulimit.megabytes():
        ulimit.reserve_little()
        config = config | {"threads": max(1, min(os.cpu_count() or 1, limit // _RESERVED_MB_PER_THREAD))}
    else:
        _reuse_freed_memory()
    return duckdb.connect(config=config)


@cache
def _reuse_freed_memory() -> None:
    """glibc gets each batch's buffers anew from the system, page by page, until it has seen a larger one freed."""
    bytes(31 << 20)  # about the largest that it heeds; none of it is touched


def here() -> Capacity:
    with connect({"async_threads": 0}) as connection:
        return Capacity.seen_by(connection)


def fit_beside_an_engine(connection: duckdb.DuckDBPyConnection) -> None:
    """Where there is room for two it is left alone, as its database may be open in the user's own program."""
    if (room := here()).megabytes < 2 * _LEAST_MB_PER_ENGINE:
        half = room.megabytes // 2
        connection.execute(f"set threads = {room.threads(half)}; set memory_limit = '{half}MB'")
