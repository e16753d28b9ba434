"""A few texts that stand for a long column in a survey, which then need not match a pattern to each cell.

A cell's specimen is the cell with every digit made 1, except for zeros in its first two places. It has the cell's
lengths. If its shape is one of BLIND, it has the cell's shape too: those ask of a digit only whether it leads with 0.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair
from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.engine.sql import commas, literal
from tieout.equality import survey
from tieout.equality.shapes import Shape
from tieout.model.types import TEXT

if TYPE_CHECKING:
    import pyarrow as pa

LEAST_ROWS = 400_000  # below this, loading Arrow takes longer than it saves
_FEW_COLUMNS = 4  # more of them need fewer rows
_PLAIN = Shape.WHOLE | Shape.POINT | Shape.POINT_OR_GROUP | Shape.COMMA | Shape.COMMA_OR_GROUP
BLIND = _PLAIN | Shape.ISO | Shape.ISO_NANOS | Shape.ZONED | Shape.NULL_WORD
_MOST_SPECIMENS = 2000
_BATCH_ROWS, _BATCH_CELLS = 1 << 16, 1 << 21


def to_survey(input: Input, pairs: Sequence[Pair], engine: Engine) -> str:
    """A relation with all the shapes and lengths that the pairs' cells have on one side, filtered or not."""
    rows, side = input.rows(pairs, filtered=False), input.side
    least = LEAST_ROWS * _FEW_COLUMNS // max(_FEW_COLUMNS, len(pairs))
    if input.table.on_server or engine.value(f"select count(*) from (from {rows} limit {least})") < least:
        return rows
    texts = [pair.raw(side) for pair in pairs if pair.columns[side].type == TEXT]
    hopeful = [text for text, seen in zip(texts, survey.sample(engine, rows, texts)[0], strict=True) if seen in BLIND]
    if not (found := _of_columns(rows, hopeful, engine)):
        return rows
    listed = commas(f"unnest([{commas(map(literal, sorted(each)))}]::varchar[]) as {c}" for c, each in found.items())
    others = commas(pair.raw(side) for pair in pairs if pair.raw(side) not in found)
    return f"(select {listed}" + f" union all by name select {others} from {rows}" * bool(others) + ")"


def _of_columns(rows: str, columns: list[str], engine: Engine) -> dict[str, set[str]]:
    """Of those columns whose specimens all have a blind shape."""
    if not columns:
        return {}
    found: dict[str, set[str]] = {column: set() for column in columns}

    def work(batch: "pa.RecordBatch") -> dict[str, "pa.Array"]:
        return {column: of(batch[column]) for column in list(found)}

    batch_rows = min(_BATCH_ROWS, _BATCH_CELLS // len(columns))
    batches = engine.connection.sql(f"select {commas(columns)} from {rows}").to_arrow_reader(batch_rows)
    for batch in in_parallel(work, batches, engine):
        for column in batch.keys() & found.keys():
            found[column].update(batch[column][: _MOST_SPECIMENS + 1].to_pylist())
            if len(found[column]) > _MOST_SPECIMENS:
                del found[column]
    return {column: each for column, each in found.items() if survey.shapes_of(each) in BLIND}


def of(cells: "pa.Array") -> "pa.Array":
    """The distinct specimens of some texts."""
    import numpy as np
    import pyarrow as pa

    validity, offsets, data = cells.buffers()
    if not data:
        return cells.unique().drop_null()
    codes = np.frombuffer(data, np.uint8)
    digits = codes - np.uint8(ord("0"))
    plain = codes - (digits - np.uint8(1)) * (digits < 10)
    starts = np.frombuffer(offsets, np.int32, len(cells), 4 * cells.offset)
    for place in (0, 1):
        at = np.minimum(starts + place, len(codes) - 1)
        plain[at[codes[at] == ord("0")]] = ord("0")
    made = pa.Array.from_buffers(pa.string(), len(cells), [validity, offsets, pa.py_buffer(plain)], offset=cells.offset)
    return made.unique().drop_null()
