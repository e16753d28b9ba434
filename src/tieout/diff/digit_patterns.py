"""A few texts that stand for a long column in a survey, which then need not match a pattern to each cell.

A cell's specimen is the cell with every digit made 1, except for zeros in its first two places. It has the cell's
lengths. If its shape is one of BLIND, it has the cell's shape too: those ask of a digit only whether it leads with 0.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tieout.diff.inputs import Input
from tieout.diff.pairs import Pair
from tieout.engine import Engine
from tieout.engine.parallel import in_parallel
from tieout.engine.sql import commas, literal
from tieout.equality import inference
from tieout.equality.text_formats import TextFormat
from tieout.model.types import TEXT
from tieout.sources.table import stored

if TYPE_CHECKING:
    import pyarrow as pa

_FEW_COLUMNS = 4  # more of them need fewer rows
_PLAIN = TextFormat.WHOLE | TextFormat.POINT | TextFormat.POINT_OR_GROUP | TextFormat.COMMA | TextFormat.COMMA_OR_GROUP
BLIND = _PLAIN | TextFormat.ISO | TextFormat.ISO_NANOS | TextFormat.ZONED | TextFormat.NULL_WORD
_MOST_SPECIMENS = 2000
_BATCH_ROWS, _BATCH_CELLS = 1 << 16, 1 << 21


def to_survey(input: Input, pairs: Sequence[Pair], engine: Engine) -> str:
    """A relation with all the shapes and lengths that the pairs' cells have on one side, filtered or not."""
    rows, side = input.rows(pairs, filtered=False), input.side
    least = engine.tuning.digit_patterns_from_rows * _FEW_COLUMNS // max(_FEW_COLUMNS, len(pairs))
    if input.table.on_server or engine.value(f"select count(*) from (from {rows} limit {least})") < least:
        return rows
    places = dict(zip(pairs, input.positions(pairs), strict=True))
    found = {pair.raw(side): known for pair in pairs if (known := input.specimens.get(places[pair])) is not None}
    texts = [pair.raw(side) for pair in pairs if pair.columns[side].type == TEXT and pair.raw(side) not in found]
    hopeful = [
        text for text, seen in zip(texts, inference.sample(engine, rows, texts)[0], strict=True) if seen in BLIND
    ]
    if not (found := found | _of_columns(rows, hopeful, engine)):
        return rows
    listed = commas(f"unnest([{commas(map(literal, sorted(each)))}]::varchar[]) as {c}" for c, each in found.items())
    others = commas(pair.raw(side) for pair in pairs if pair.raw(side) not in found)
    return f"(select {listed}" + f" union all by name select {others} from {rows}" * bool(others) + ")"


def take_early(input: Input, pairs: Sequence[Pair]) -> None:
    """While a file is parsed, which spares `to_survey` a scan."""
    places = [] if input.null_words else [place for place in input.positions(pairs) if place < input.column_count]
    collection = _Collection(map(stored, places))
    if places and input.table.parse_now(places, collection.add):
        input.specimens |= {
            place: collection.found[name] for place in places if (name := stored(place)) in collection.found
        }


class _Collection:
    """The specimens of some columns, for as long as they are few and all have a blind shape. For any thread."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.found: dict[str, set[str]] = {column: set() for column in columns}

    def add(self, batch: "pa.RecordBatch") -> None:
        for column, known in self.found.copy().items():
            new = set(of(batch[column])[: _MOST_SPECIMENS + 1].to_pylist()) - known
            known |= new
            if len(known) > _MOST_SPECIMENS or inference.formats_of(new) not in BLIND:
                self.found.pop(column, None)


def _of_columns(rows: str, columns: list[str], engine: Engine) -> dict[str, set[str]]:
    collection = _Collection(columns)
    if columns:
        batch_rows = min(_BATCH_ROWS, _BATCH_CELLS // len(columns))
        batches = engine.connection.sql(f"select {commas(columns)} from {rows}").to_arrow_reader(batch_rows)
        list(in_parallel(collection.add, batches, engine))
    return collection.found


def of(cells: "pa.Array") -> "pa.Array":
    """The distinct specimens of some texts."""
    import numpy as np
    import pyarrow as pa

    validity, offsets, data = cells.buffers()
    if not data:
        return cells.unique().drop_null()
    codes = np.frombuffer(data, np.uint8)
    starts = np.zeros(len(codes) + 2, bool)
    starts[1:][np.frombuffer(offsets, np.int32, len(cells), 4 * cells.offset).astype(np.intp)] = True
    digits = codes - np.uint8(ord("0"))
    is_kept = (digits == 0) & (starts[1:-1] | starts[:-2])
    plain = codes - (digits - np.uint8(1)) * ((digits < 10) & ~is_kept)
    made = pa.Array.from_buffers(pa.string(), len(cells), [validity, offsets, pa.py_buffer(plain)], offset=cells.offset)
    return made.unique().drop_null()
