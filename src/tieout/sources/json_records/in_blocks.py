"""A large JSON file in blocks of whole records, which can be read on all cores."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from tieout.engine import Engine
from tieout.equality.json_outline import Block, Records, whole_records

_LONGEST_RECORD = 16 << 20
_KEPT_BYTES = 31 << 20
_EDGE_BYTES = 4096
_SPACE = rb"[ \t\r\n]*"
_START = re.compile(rb'(?:\xef\xbb\xbf)?%b(?:(?:\{%b"([^"\\\x00-\x1f]*)"%b:%b)?(\[)%b)?(?=\{)' % ((_SPACE,) * 5))
Guessed = TypeVar("Guessed", bound=Records)


class Irregular(Exception):
    """Raised when a file cannot be read in blocks. It is then read record by record, which names any fault."""


@dataclass(frozen=True)
class Layout:
    """How a file frames its records: one after the other, in a list, or in a list that is a document's only field."""

    offset: int  # of the first record
    listed: bool = False
    wrapper: str | None = None  # the name of the list, in a document that is nothing else

    @property
    def gap(self) -> re.Pattern[bytes]:
        """A pattern for the bytes from a record's closing brace to the start of the next record."""
        return re.compile(rb"\}" + _SPACE + (b"," + _SPACE) * self.listed)

    @property
    def ending(self) -> re.Pattern[bytes]:
        """A pattern for the bytes from the last record's closing brace to the end of the file."""
        closers = [rb"\}", *[rb"\]"] * self.listed, *[rb"\}"] * (self.wrapper is not None)]
        return re.compile(b"".join(closer + _SPACE for closer in closers) + rb"\Z")

    def completed(self, block: Block) -> str:
        """A block as JSON text that can be parsed alone.

        It starts with an extra empty record, for the caller to skip.
        """
        text = "{" + block.data.decode()
        return f"[{text}]" if self.listed else text


def layout_of(path: Path, *, may_be_wrapped: bool) -> Layout:
    """Find a file's layout from its first bytes. Raises Irregular if no record starts there.

    With `may_be_wrapped`, a file that starts as {"orders": [{…} is taken for that list of records.
    """
    with path.open("rb") as file:
        if not (start := _START.match(file.read(_EDGE_BYTES))):
            raise Irregular
    if start[1] is None:
        return Layout(start.end(), bool(start[2]))
    return Layout(start.end(), True, start[1].decode()) if may_be_wrapped else Layout(start[0].index(b"{"))


def blocks(
    path: Path, layout: Layout, engine: Engine, stage: str, guess: Callable[[bytes], Guessed | None] = lambda _: None
) -> Iterator[Block | Guessed]:
    """Cut a file into blocks of whole records. Each begins with the closing brace of the record before it.

    `guess` may find the first few records in some bytes, and so spare the exact search for them.
    """
    size, done, unread = path.stat().st_size, 0, b"}" + b"," * layout.listed
    engine.stage(stage, lambda: done / size)
    np.empty(_KEPT_BYTES, np.uint8)  # once it has freed this much, glibc reuses memory, and maps no new for each block
    with path.open("rb") as file:
        file.seek(layout.offset)
        while True:
            more = file.read(engine.tuning.block_bytes)
            unread, done = unread + more, file.tell()
            if block := guess(unread) or whole_records(unread):
                yield block
                unread = unread[len(block.data) - 1 :]
            elif len(unread) > _LONGEST_RECORD:
                raise Irregular
            elif not more:
                break
    if not layout.ending.match(unread):
        raise Irregular
