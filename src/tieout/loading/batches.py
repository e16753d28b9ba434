"""Writing rows in batches, each committed in one transaction with its entry in the ledger.

Rows are written in rounds. Round 0 has the first row of each key. When the database refuses such a row, the next
row of the file with that key takes its place, in the following round.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tieout.databases.writer import Checksum, RowRefused, Writer
from tieout.engine import Engine
from tieout.engine.batching import rows_within
from tieout.engine.parallel import ahead
from tieout.engine.sql import commas
from tieout.loading.ledger import Batch, Ledger
from tieout.loading.proof import ProofFailed, Prover

_BATCH_BYTES = 32 << 20
_PARTS = 4  # into which a refused batch is cut


@dataclass(frozen=True)
class Stop:
    """A batch that failed its proof and was rolled back, after which nothing more is written."""

    reason: str
    rows: pa.Table  # line, state and reasons of its own rows that the database did not hold as written


class BatchWriter:
    """Writes the batches of one run. `committed` are those that an interrupted start of that run had finished."""

    def __init__(self, target: Writer, run: str, committed: Sequence[Batch], engine: Engine) -> None:
        self._target, self._ledger, self._run, self._engine = target, Ledger(target), run, engine
        self._prover = Prover(target, engine)
        self.batches = list(committed)
        self.stop: Stop | None = None

    def watermark(self, round: int) -> int:
        """The last line that was committed in a round, or 0."""
        return max((batch.last_line for batch in self.batches if batch.round == round), default=0)

    def write(self, round: int, rows: str, size: int, checksum: Checksum | None) -> dict[int, str]:
        """Write a relation's rows after the round's last committed line, in batches of at most `size` lines.

        Returns the lines that the database refused in this round, each with why. A failed proof sets `stop`, and ends
        the writing. A row is inserted if its `state` is 'missing', left alone if that is NULL, and otherwise updated.
        """
        with closing(ahead(self._fetch_batches(rows, self.watermark(round), size, checksum))) as batches:
            for batch in batches:
                self._commit(round, batch)
                if self.stop:
                    break
        return {b.last_line: b.refusal for b in self.batches if b.round == round and b.refusal is not None}

    def _fetch_batches(self, rows: str, watermark: int, size: int, checksum: Checksum | None) -> Iterator[pa.Table]:
        """Yield the rows after line `watermark`, sorted, in ranges of at most `size` lines.

        Each row has `is_new` and `row_hash`. Ranges with nothing to write are skipped. Each batch is also added to
        `checksum`.
        """
        target, engine = self._target, self._engine
        size = min(size, rows_within(_BATCH_BYTES, [(c.alias, c.type) for c in target.columns], rows, engine))
        due = engine.rows(f"select distinct line // {size} from {rows} where line > {watermark} and state is not null")
        values = commas(f"{target.sent_value(column)} as {column.alias}" for column in target.columns)
        for done, (number,) in enumerate(sorted(due)):
            engine.stage(f"Writing {target.label}", (done / len(due)).__float__)
            batch = engine.connection.sql(f"""
                select line, state = 'missing' as is_new, {_row_hash(target)} as row_hash, {values}
                from {rows}
                where line between {max(watermark + 1, number * size)} and {(number + 1) * size - 1}
            """).to_arrow_table()
            if checksum:
                checksum.add(batch.select([column.alias for column in target.columns]))
            yield _sorted_by_line(batch)

    def _commit(self, round: int, rows: pa.Table) -> None:
        """Write and commit one batch with its ledger entry, and add it to `batches`. A failed proof sets `stop`.

        If the database refuses it, it is cut down until the rows at fault stand alone, and each is recorded as refused.
        That needs no savepoint, and also finds a row that is refused only at the commit.
        """
        due = rows.filter(rows["is_new"].is_valid()) if rows["is_new"].null_count else rows
        if self.stop or not len(due):
            return
        new = pc.sum(due["is_new"]).as_py()
        first, last = rows["line"][0].as_py(), rows["line"][-1].as_py()
        batch = Batch(round, first, last, _batch_checksum(pc.sum(rows["row_hash"]).as_py()), new, len(due) - new)
        try:
            with self._target.raising_refusals():
                self._prover.commit(due, lambda: self._ledger.record(self._run, batch))
        except ProofFailed as failure:
            lines = f"line {first} was" if len(rows) == 1 else f"lines {first} to {last} were"
            self.stop = Stop(f"while {lines} written, the database {failure}", failure.rows)
            return
        except RowRefused as refusal:
            if len(rows) > 1:
                step = -(-len(rows) // _PARTS)
                for start in range(0, len(rows), step):
                    self._commit(round, rows.slice(start, step))
                return
            batch = replace(batch, inserted=0, updated=0, refusal=str(refusal))
            with self._target.transaction():
                self._ledger.record(self._run, batch)
        self.batches.append(batch)


def checksums_match(batches: Sequence[Batch], rows: str, target: Writer, engine: Engine) -> bool:
    """Whether the lines that an interrupted run committed in round 0 have the same values among today's rows."""
    if not (first := [batch for batch in batches if batch.round == 0]):
        return True
    ranges = engine.arrow(pa.table({"low": [b.first_line for b in first], "high": [b.last_line for b in first]}))
    found = engine.rows(f"""
        select sum(row_hash)
        from (select line, {_row_hash(target)} as row_hash from {rows})
        join {ranges} on line between low and high
        group by low
        order by low
    """)
    return [_batch_checksum(total) for (total,) in found] == [batch.checksum for batch in first]


def _row_hash(target: Writer) -> str:
    """SQL for the hash of a row's line and values, of which a batch's checksum is the sum.

    It only decides whether a run is resumed, so the engine's quick hash will do, although a new version may change it.
    """
    return f"hash(hash(line, {commas(column.alias for column in target.columns)}))"


def _batch_checksum(sum_of_hashes: int) -> str:
    """A batch's checksum as the ledger stores it: 16 hex digits."""
    return f"{sum_of_hashes % (1 << 64):016x}"


def _sorted_by_line(rows: pa.Table) -> pa.Table:
    """Sort a batch by `line`. It is in a few sorted runs already, which speeds up NumPy's sort but not the engine's."""
    order = np.argsort(np.from_dlpack(rows["line"].combine_chunks()), kind="stable").astype(np.int64)
    return rows.take(pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)]))
