"""The columns of a block of JSON records: the very cells that the exact reader gives, without an object for each."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tieout.engine.json_outline import (
    BOOLEAN,
    MARKERS,
    NUMBER,
    STRING,
    Block,
    Flags,
    Numbers,
    Outlined,
    outlined,
    whole_records,
)
from tieout.model import exact_json

Column = dict[str, pa.Array]  # by the letters of CELL_TYPES
_NULL, _NESTED = 0, 1  # the other kinds of value go by their markers
_MARKER = re.compile(b"[%b]" % MARKERS)
_SCALAR_OR_GLUE = re.compile(r'([0-9]+)|((?:"(?:[^"\\]|\\.)*"|[^"0-9])+)')
_NUMBERS = r"\A(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?,)*\z"
_POINT, _EXPONENT = 1, 2
_NOTATION = np.zeros(256, np.uint8)
_NOTATION[list(b".eE")] = _POINT, _EXPONENT, _EXPONENT
_LONGEST_NUMBER = 300
_MOST_CELLS = 20_000_000


@dataclass(frozen=True)
class _Field:
    """What an outline says."""

    name: str
    kind: int
    template: tuple[str | int, ...] = ()  # of a nested value's canonical text: glue, and the numbers of its scalars


def parse(block: Block, gap: re.Pattern[bytes]) -> tuple[int, dict[str, Column]] | None:
    """The number of records, and their fields. None for a block that is faulty, or has too little in common."""
    try:
        return _parse(outlined(block), gap, escapes=b"\\" in block.data)
    except (ValueError, RecursionError):
        return None


def canonical(documents: pa.Array) -> pa.Array:
    """`exact_json.canonical` of each list or object. NULL for any other, and for all if one is not JSON."""
    records = pc.binary_join_element_wise('{"":', documents, "}", "")
    bounds = np.frombuffer(records.buffers()[1], np.int32, len(records) + 1)
    block = whole_records(b"}" + records.buffers()[2][: bounds[-1]].to_pybytes())
    apart = block and len(block.cuts) == 2 * len(records) + 1 and np.array_equal(block.cuts[::2], bounds)
    parsed = parse(block, re.compile(b"}")) if block and apart else None
    return parsed[1][""]["j"] if parsed and "j" in parsed[1][""] else pa.nulls(len(documents), pa.string())


def _parse(found: Outlined, gap: re.Pattern[bytes], *, escapes: bool) -> tuple[int, dict[str, Column]]:
    rows = np.cumsum(np.array([outline[0] == ord("}") for outline in found.outlines]).take(found.pieces)) - 1
    height = int(rows[-1]) + 1
    if len(found.outlines) > 1000 + len(rows) // 20:
        raise ValueError("so many outlines take longer than the exact reader does")
    fields = [None if gap.fullmatch(outline) else _field(outline) for outline in found.outlines]
    kinds: dict[str, set[int]] = defaultdict(set)
    for field in filter(None, fields):
        kinds[field.name].add(field.kind)
    if len(kinds) * height > _MOST_CELLS:
        raise ValueError("too many fields")

    # The piece that fills each cell. Piece 0 is a gap, which stands for NULL, and the gaps have a last column.
    places = {name: place for place, name in enumerate(kinds)}
    columns = np.array([places[field.name] if field else len(places) for field in fields]).take(found.pieces)
    table = np.zeros((len(places) + 1, height), np.int32)
    table.put(columns * height + rows, np.arange(len(rows), dtype=np.int32))
    if np.count_nonzero(table) != len(rows) - 1:
        raise ValueError("a record has a field twice")
    values = _Values(found, fields, escapes=escapes)
    return height, {name: values.column(table[place], kinds[name]) for name, place in places.items()}


def _field(outline: bytes) -> _Field:
    """Each marker stands in the exact parser as its scalar's number."""
    markers, numbers = _MARKER.findall(outline), count()
    text = _MARKER.sub(lambda _: b"%d" % next(numbers), outline).decode()
    if text[0] not in "{,":
        raise ValueError("not a record")
    ((name, value),) = exact_json.DECODER.decode(f"{{{text[1:]}}}").items()
    name.encode()
    if value is None or type(value) is int:
        return _Field(name, _NULL if value is None else markers[0][0])
    if not isinstance(value, dict | list):
        raise ValueError("NaN or infinity")
    template: list[str | int] = [""]
    for number, glue in _SCALAR_OR_GLUE.findall(exact_json.canonical(value)):
        quote = '"' * bool(number and markers[int(number)][0] == STRING)
        template[-1] = f"{template[-1]}{glue}{quote}"
        template += [int(number), quote] if number else []
    return _Field(name, _NESTED, tuple(template))


class _Values:
    """Checks the scalars, and puts each cell together from texts in one pool."""

    def __init__(self, found: Outlined, fields: list[_Field | None], *, escapes: bool) -> None:
        self._found = found
        self._kinds = np.array([field.kind if field else _NULL for field in fields], np.uint8).take(found.pieces)
        self._pool = [found.texts]
        self._places = np.arange(1, 2 * len(found.markers), 2, dtype=np.int32)  # of each scalar in the pool
        nested = np.repeat(self._kinds == _NESTED, np.diff(found.firsts, append=len(found.markers)))
        if not set(self._texts(np.flatnonzero(found.markers == BOOLEAN)).unique().to_pylist()) <= {"true", "false"}:
            raise ValueError("not a boolean")
        self._whole = self._read_numbers(nested)
        if escapes:
            self._read_escapes(nested)
        glue = list({part: None for field in fields if field for part in field.template[::2]})
        numbers = dict(zip(glue, self._add(pa.array(glue, pa.string())).tolist(), strict=True))
        templates = [[~numbers[p] if p in numbers else p for p in field.template] if field else [] for field in fields]
        self._templates = pa.array(templates, pa.list_(pa.int32()))
        self._pool = [pa.concat_arrays(self._pool) if sum(map(len, self._pool[1:])) else found.texts]

    def _texts(self, scalars: Numbers) -> pa.Array:
        return self._found.texts.take(2 * scalars + 1)

    def _add(self, texts: pa.Array) -> Numbers:
        self._pool.append(texts)
        end = sum(map(len, self._pool))
        return np.arange(end - len(texts), end)

    def _read_numbers(self, nested: Flags) -> Flags:
        """Gives which scalars are whole numbers. Those in a nested value get their canonical spelling."""
        whole, scalars = np.zeros(len(nested), np.bool_), np.flatnonzero(self._found.markers == NUMBER)
        if not len(scalars):
            return whole
        texts = self._texts(scalars)
        listed = pc.binary_join(
            pa.ListArray.from_arrays([0, len(texts) + 1], pa.concat_arrays([texts, pa.array([""])])), ","
        )
        if not pc.match_substring_regex(listed, _NUMBERS)[0].as_py():
            raise ValueError("not a number")
        bounds, codes = (
            np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1),
            np.frombuffer(texts.buffers()[2], np.uint8),
        )
        notation = np.maximum.reduceat(_NOTATION.take(codes[: bounds[-1]]), bounds[:-1])
        whole[scalars] = notation == 0
        if (inner := nested.take(scalars)).any():
            ends_in_zero = codes.take(bounds[1:] - 1) == ord("0")
            padded = scalars[inner & ends_in_zero & (notation == _POINT)]
            self._places[padded] = self._add(pc.ascii_rtrim(pc.ascii_rtrim(self._texts(padded), "0"), "."))
            maybe_zero = ends_in_zero & pc.starts_with(texts, "-0").to_numpy(zero_copy_only=False)
            odd = scalars[inner & (maybe_zero | (notation == _EXPONENT) | (np.diff(bounds) > _LONGEST_NUMBER))]
            numbers = exact_json.DECODER.decode(f"[{','.join(self._texts(odd).to_pylist())}]")
            self._places[odd] = self._add(pa.array(map(exact_json.canonical, numbers), pa.string()))
        return whole

    def _read_escapes(self, nested: Flags) -> None:
        strings = np.flatnonzero(self._found.markers == STRING)
        escaped = strings[pc.match_substring(self._texts(strings), "\\").to_numpy(zero_copy_only=False)]
        texts = json.loads("[{}]".format(",".join(f'"{text}"' for text in self._texts(escaped).to_pylist())))
        for place in np.flatnonzero(nested.take(escaped)).tolist():
            texts[place] = exact_json.canonical(texts[place])[1:-1]
        self._places[escaped] = self._add(pa.array(texts, pa.string()))

    def column(self, pieces: Numbers, kinds: set[int]) -> Column:
        column: Column = {}
        own, scalars = self._kinds.take(pieces), self._found.firsts.take(pieces)

        def texts(where: Flags) -> pa.Array:
            return self._pool[0].take(pa.array(self._places.take(scalars, mode="clip"), mask=~where))

        if STRING in kinds:
            column["s"] = texts(own == STRING)
        if BOOLEAN in kinds:
            column["l"] = pc.equal(texts(own == BOOLEAN), "true")
        if NUMBER in kinds:
            whole = self._whole.take(scalars, mode="clip") & (own == NUMBER)
            if (others := (own == NUMBER) > whole).any():
                column["n"] = texts(others)
            if whole.any():
                column |= _integers(texts(whole), column.get("n"))
        if _NESTED in kinds:
            column["j"] = self._documents(pieces, own == _NESTED)
        return column

    def _documents(self, pieces: Numbers, present: Flags) -> pa.Array:
        templates = self._templates.take(self._found.pieces.take(pieces))
        parts, bounds = templates.values.to_numpy(), templates.offsets.to_numpy()
        scalars = parts + np.repeat(self._found.firsts.take(pieces), np.diff(bounds))
        places = np.where(parts < 0, ~parts, self._places.take(scalars, mode="clip")) if len(self._places) else ~parts
        _, offsets, data = self._pool[0].take(places).buffers()
        ends = np.frombuffer(offsets, np.int32, len(places) + 1).take(bounds)
        return pa.Array.from_buffers(
            pa.string(), len(pieces), [pa.array(present).buffers()[1], pa.py_buffer(ends), data]
        )


def _integers(texts: pa.Array, others: pa.Array | None) -> Column:
    try:
        return {"i": texts.cast(pa.int64())}
    except pa.ArrowInvalid:
        long = pa.array([text and str(int(text)) for text in texts.to_pylist()], pa.string())
        return {"n": long if others is None else pc.coalesce(long, others)}
