"""Reading blocks of JSON Lines with Arrow, on all cores.

Only lines of one flat object each are read here, with fields and types that earlier lines had.
Any other block is left to the exact reader, which either makes sense of it or names the line.
"""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tieout.engine import Engine

FIRST_BYTES = 1 << 17  # read by the exact reader, to learn the fields
BLOCK_BYTES = 4 << 20
Parsed = tuple[int, list[dict[str, pa.Array]]]  # the number of rows, and each field as `cells.split` gives it

_TYPES = {"": pa.null(), "s": pa.string(), "i": pa.int64(), "l": pa.bool_(), "n": pa.float64(), "in": pa.float64()}


def blocks(path: Path, engine: Engine, stage: str) -> Iterator[bytes]:
    """Runs of whole lines. Nothing, unless the file begins with several lines that are objects."""
    size, done = path.stat().st_size, 0
    engine.stage(stage, lambda: done / size)
    with path.open("rb") as file:
        block = file.read(FIRST_BYTES).removeprefix(codecs.BOM_UTF8)
        if not re.match(rb"\{[^\n]*\}\r?\n\{", block):
            return
        while block:
            # A block that ends within a record is read by neither reader, and the file then as a whole.
            yield block + file.readline(4 * BLOCK_BYTES)
            block, done = file.read(BLOCK_BYTES), file.tell()


def parse(block: bytes, letters: Mapping[str, str]) -> Parsed | None:
    """`letters` holds the types that each field has shown."""
    if not (letters and _TYPES.keys() >= set(letters.values())):
        return None
    schema = pa.schema({name: _TYPES[seen] for name, seen in letters.items()})
    try:
        lines = pc.split_pattern(pa.array([block.rstrip(b"\r\n")]).cast(pa.string()), "\n").flatten()
        if not pc.all(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(pc.ascii_rtrim(lines, "\r"), "}"))).as_py():
            return None
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)  # an escape can spell half of a surrogate pair
    except (pa.ArrowException, OverflowError):
        return None
    if len(table) != len(lines) or b"\0" in block:
        return None
    columns = []
    for (name, seen), column in zip(letters.items(), table.columns, strict=True):
        if pa.types.is_floating(column.type):
            doubles, column = column, _as_written(name, lines)
            if column.null_count != doubles.null_count:  # NaN, or a name that is spelt otherwise
                return None
        columns.append({seen[-1]: column} if seen else {})
    return len(table), columns


def _as_written(name: str, lines: pa.Array) -> pa.Array:
    """A field's numbers as their text, which Arrow has checked but would round.

    In a flat object, a quote after { or , opens a string, or else ends one and is followed by one of `:,}`.
    """
    if not re.fullmatch(r'[^\s:,}"\\][^"\\]*', name):
        return pa.nulls(len(lines), pa.string())
    pattern = rf'[{{,]\s*"\Q{name}\E"\s*:\s*(?P<number>-?[0-9][-+.0-9eE]*)'
    return pc.struct_field(pc.extract_regex(lines, pattern), "number")
