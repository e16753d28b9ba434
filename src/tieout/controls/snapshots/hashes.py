"""The hash that a snapshot stores: 64 bits of the MD5 of a text that stands for the row.

docs/snapshots.md defines that text, and stored files depend on every character of it. So it rests on
nothing that a library may change, such as how a float is printed, and on no width of a type.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from tieout.controls.reading import STAND_INS, ZONED, Reader, Value, number_text
from tieout.diff.pairs import Pair
from tieout.engine import Engine
from tieout.engine.sql import any_of, case, commas, let, literal
from tieout.equality import nested, sums, times
from tieout.model.types import Family, Type
from tieout.sources.snapshot import Recorded

_KEPT_BY_PARQUET = re.compile(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL.*\)|FLOAT|DOUBLE|BOOLEAN|DATE|TIME.*|BLOB|UUID")


def stand_in(recorded: Recorded) -> Type:
    if recorded.read_as is Family.FLOAT and recorded.column.type.sql == "FLOAT":
        return Type.of("FLOAT")  # a double that is just its widening is then the same
    return ZONED if recorded.zoned else STAND_INS.get(recorded.read_as, STAND_INS[Family.TEXT])


def in_order(names: Sequence[str]) -> list[int]:
    """The places of the columns in the order in which they are hashed, which no reordering changes."""
    return sorted(range(len(names)), key=lambda place: (re.sub("[^a-z0-9]", "", names[place].lower()), names[place]))


def write(reader: Reader, recorded: Sequence[Recorded], key: Sequence[Pair], engine: Engine) -> tuple[Path, int]:
    """A Parquet file of the rows' keys and hashes, and the number of rows. Nothing recorded gives no hash."""
    pieces, marks = ["''"], []
    for number, place in enumerate(in_order([each.column.name for each in recorded]), 1):
        pair = reader.pairs[place]
        pieces += _pieces(reader, pair, recorded[place])
        marks += _marks(reader, pair, recorded[place], number)
    fine = "null::ubigint"
    if marks:
        listed = commas(f"if({test}, '{mark};', '')" for test, mark in marks)
        fine = case((any_of(test for test, _ in marks), _md5(f"concat(hash, ';', {listed})")))
    keys = [f"{_key(reader, pair)} as key{place}" for place, pair in enumerate(key)]
    hashed = f"(select *, {_md5(f'concat({commas(pieces)})')} as hash from {reader.rows()})"
    file = engine.scratch(".parquet")
    engine.stage(f"Hashing {reader.input.label}")
    rows = engine.value(
        f"copy (select {commas([*keys, 'hash', f'{fine} as fine_hash'])} from {hashed})"
        f" to {literal(str(file))} (format parquet, compression zstd, dictionary_size_limit 0)"
    )
    return file, rows


def _md5(text: str) -> str:
    return f"md5_number_lower({text})"


def _key(reader: Reader, pair: Pair) -> str:
    type = reader.column(pair).type
    as_it_is = type.sql == "VARCHAR" or (type.family is not Family.NESTED and _KEPT_BY_PARQUET.fullmatch(type.sql))
    return pair.raw(reader.side) if as_it_is else pair.printed(reader.side)


def _pieces(reader: Reader, pair: Pair, recorded: Recorded) -> list[str]:
    value = reader.value(pair)
    if recorded.read_as is Family.TIMESTAMP and not recorded.zoned and pair.terms.zone and reader.is_zoned(pair):
        value = _on_the_clock(value, pair.terms.zone)
    if recorded.read_as is Family.NESTED:
        value = Value(nested.canonical(value.sql, (recorded.column.type,)), value.type)
    if recorded.read_as in (Family.TEXT, Family.NESTED):
        return [f"nullif(strlen({value.sql}), 0)", "':'", value.sql, "','"]
    rest = [f"'!' || strlen({value.rest}) || ':' || {value.rest}"] if value.rest else []
    return [_text(value), *rest, "','"]


def _on_the_clock(value: Value, zone: str) -> Value:
    """An instant as a local time. Of two instants that share one, only that which the zone means by it."""
    local = f"timezone({literal(zone)}, timezone('UTC', {value.sql}))"
    kept = let("o", local, f"if({times.in_zone('o', zone)} = {value.sql}, o, null)")
    rest = f"if({kept} is null, coalesce({value.sql}::varchar, {value.rest or 'null'}), {value.rest or 'null'})"
    return Value(kept, value.type, rest)


def _text(value: Value) -> str:
    sql, family = value.sql, value.type.family
    if family is Family.FLOAT:
        double = sql if value.type.sql == "DOUBLE" else f"{sql}::varchar::double"
        return case(
            (f"{double} = 0", "'0'"), (f"isnan({double})", "'nan'"), otherwise=f"{double}::bit::bigint::varchar"
        )
    if family is Family.TIMESTAMP:
        endless = f"if({sql} > '2000-01-01', 'inf', '-inf')"
        return case((f"not isfinite({sql})", endless), otherwise=f"epoch_us({sql})::varchar")
    ways = {Family.BOOLEAN: "{}::tinyint", Family.TIME: "epoch_ns({})", Family.BINARY: "hex({})", Family.UUID: "{}"}
    return ways[family].format(sql) if family in ways else number_text(value)


def _marks(reader: Reader, pair: Pair, recorded: Recorded, number: int) -> list[tuple[str, str]]:
    """What only a typed store can tell apart: empty from NULL, and in a mixed column 1 from '1'."""
    value, own, marks = reader.value(pair), reader.column(pair).type.family, []
    if recorded.read_as in (Family.TEXT, Family.BINARY):
        marks.append((f"{value.sql} = ''", f"{number}e"))
    if recorded.column.type.family is Family.MIXED and recorded.read_as is Family.TEXT and own is not Family.TEXT:
        typed = f"{pair.raw(reader.side)}[1] <> 's'" if own is Family.MIXED else f"{value.sql} is not null"
        marks.append((typed, f"{number}t"))
    return marks


def totals(reader: Reader, summed: Sequence[bool], engine: Engine) -> list[tuple[int, Decimal | None]]:
    """Each column's NULLs, and its sum where that is wanted."""
    engine.stage(f"Totalling {reader.input.label}")
    pairs = list(zip(reader.pairs, summed, strict=True))
    aggregates = commas(
        f"count_if({reader.value(pair).is_null}), {sums.aggregate(pair.value(reader.side), pair.rule) if add else 0}"
        for pair, add in pairs
    )
    found = engine.row(f"select {aggregates} from {reader.rows()}")
    return [
        (nulls or 0, sums.tidy(sums.total(total), pair.rule) if add else None)
        for (pair, add), nulls, total in zip(pairs, found[::2], found[1::2], strict=True)
    ]
