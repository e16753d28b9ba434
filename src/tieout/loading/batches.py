"""Writing rows in batches, each committed with its entry in the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tieout.databases.load_checksum import Checksum
from tieout.databases.writer import Refused, Target
from tieout.engine import Engine
from tieout.engine.batching import rows_within
from tieout.engine.parallel import ahead
from tieout.engine.sql import commas
from tieout.loading.contract import Contract
from tieout.loading.ledger import Batch, Ledger
from tieout.loading.proof import Meddled, Prover
from tieout.model.types import Type

_BATCH_BYTES = 32 << 20
_PARTS = 4  # into which a refused batch is cut


def _digest(contract: Contract) -> str:
    """Of one row. It only decides whether a run is resumed: the proof is the read-back.

    So the engine's quick hash will do, although a new version of the engine may change it.
    """
    return f"hash(hash(line, {commas(contract.values)}))"


def _checksum(total: int) -> str:
    return f"{total % (1 << 64):016x}"


def _in_order(rows: pa.Table) -> pa.Table:
    """They are in a few runs already, which NumPy's sort gains from and the engine's does not."""
    order = np.argsort(np.from_dlpack(rows["line"].combine_chunks()), kind="stable").astype(np.int64)
    return rows.take(pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)]))


def still_hold(batches: Sequence[Batch], wanted: str, contract: Contract, engine: Engine) -> bool:
    """Whether the lines that an earlier run committed read today as they did then."""
    if not (first := [batch for batch in batches if batch.round == 0]):
        return True
    ranges = engine.arrow(pa.table({"low": [b.first_line for b in first], "high": [b.last_line for b in first]}))
    found = engine.rows(
        f"select sum(digest) from (select line, {_digest(contract)} as digest from {wanted})"
        f" join {ranges} on line between low and high group by low order by low"
    )
    return [_checksum(total) for (total,) in found] == [batch.checksum for batch in first]


@dataclass(frozen=True)
class Stop:
    """A batch that was rolled back, after which nothing more is written."""

    reason: str
    rows: pa.Table  # line, state and reasons of its own rows that the database did not hold as written


class Writer:
    def __init__(self, target: Target, run: str, done: Sequence[Batch], contract: Contract, engine: Engine) -> None:
        self._target, self._ledger, self._run = target, Ledger(target), run
        self._contract, self._engine = contract, engine
        self._prover = Prover(target, engine)
        self.batches = list(done)
        self.stop: Stop | None = None

    def watermark(self, round: int) -> int:
        """The last line that was committed in a round."""
        return max((batch.last_line for batch in self.batches if batch.round == round), default=0)

    def write(self, round: int, rows: str, size: int, checksum: Checksum | None) -> dict[int, str]:
        """Write the rows past the watermark, by their `state`. Gives the lines that the database refused, and why."""
        with closing(ahead(self._cut(rows, self.watermark(round), size, checksum))) as batches:
            for batch in batches:
                self._commit(round, batch)
                if self.stop:
                    break
        return {b.last_line: b.refusal for b in self.batches if b.round == round and b.refusal is not None}

    def _cut(self, rows: str, watermark: int, size: int, checksum: Checksum | None) -> Iterator[pa.Table]:
        contract, engine = self._contract, self._engine
        cells = [(contract.value(name), Type.of(rules.sql_type)) for name, rules in contract.columns.items()]
        size = min(size, rows_within(_BATCH_BYTES, cells, rows, engine))
        due = engine.rows(f"select distinct line // {size} from {rows} where line > {watermark} and state is not null")
        sent = commas(f"{self._target.sent(name)} as {contract.value(name)}" for name in contract.columns)
        for place, (number,) in enumerate(sorted(due)):
            engine.stage(f"Writing {self._target.label}", (place / len(due)).__float__)
            batch = engine.connection.sql(
                f"select line, state = 'missing' as is_new, {_digest(contract)} as digest, {sent} from {rows}"
                f" where line between {max(watermark + 1, number * size)} and {(number + 1) * size - 1}"
            ).to_arrow_table()
            if checksum:
                checksum.add(batch.select(contract.values))
            yield _in_order(batch)

    def _commit(self, round: int, rows: pa.Table) -> None:
        """A batch that the database refuses is cut down until the rows at fault stand alone.

        That needs no savepoint, and also finds a row that is refused only at the commit.
        """
        due = rows.filter(rows["is_new"].is_valid()) if rows["is_new"].null_count else rows
        if self.stop or not len(due):
            return
        new = pc.sum(due["is_new"]).as_py()
        lines, checksum = rows["line"], _checksum(pc.sum(rows["digest"]).as_py())
        batch = Batch(round, lines[0].as_py(), lines[-1].as_py(), checksum, new, len(due) - new)
        try:
            with self._target.refusing():
                self._prover.commit(due, lambda: self._ledger.record(self._run, batch))
        except Meddled as meddled:
            place = f"line {batch.first_line}" if len(rows) == 1 else f"lines {batch.first_line} to {batch.last_line}"
            self.stop = Stop(
                f"while {place} {'was' if len(rows) == 1 else 'were'} written, the database {meddled}", meddled.rows
            )
            return
        except Refused as refusal:
            if len(rows) > 1:
                step = -(-len(rows) // _PARTS)
                for start in range(0, len(rows), step):
                    self._commit(round, rows.slice(start, step))
                return
            batch = replace(batch, inserted=0, updated=0, refusal=str(refusal))
            with self._target.transaction():
                self._ledger.record(self._run, batch)
        self.batches.append(batch)
