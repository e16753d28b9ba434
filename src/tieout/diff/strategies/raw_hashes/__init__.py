"""A shorter way for two large files that store their rows alike, as two exports of one table do.

Rows that are stored the same are the same rows, under any rule. So they are hashed as they are stored, by Polars,
whose hash of text is sound in one pass. Each print keeps its row's place, by which the engine then reads those that
are left over: Polars gives no value that is judged or shown. Whatever does not fit this is left to the usual way,
which also names any fault.
"""

from tieout import sources
from tieout.diff.differences import Candidates
from tieout.diff.pairing import Plan
from tieout.diff.strategies import Declined, Strategy
from tieout.diff.strategies.raw_hashes import lines, parquet_rows, records
from tieout.engine import Engine
from tieout.sources.table import Spec, Table


def open_both(before: Spec, after: Spec, engine: Engine) -> tuple[Table, Table]:
    """JSON has no header, so its twins are found as it is read."""
    specs = (before, after)
    large = all(
        s.kind == "json" and s.path.is_file() and engine.tuning.allows_raw_hashes(s.path.stat().st_size) for s in specs
    )
    return (large and engine.has_room_beside and records.open_both(*specs, engine)) or sources.open_both(*specs, engine)


class RawHashes(Strategy):
    name = "raw hashes"

    def find(self, plan: Plan) -> Candidates | Declined:
        return narrow(plan, self.engine) or Declined("the two sides do not store their rows alike")


def narrow(plan: Plan, engine: Engine) -> Candidates | None:
    if any(input.filters or not engine.tuning.allows_raw_hashes(input.table.size) for input in plan.inputs.values()):
        return None
    if not engine.has_room_beside:
        return None
    return lines.narrow(plan, engine) or records.narrow(plan, engine) or parquet_rows.narrow(plan, engine)
