"""Every type: its edge values, its smallest faults, and the ways to store and spell it that lose nothing.

An exact number is held as a whole number of its last place, and a time as a whole number of its unit, so that
Python's own equality is the truth.
"""

import calendar
import datetime as dt
import json
import math
import re
import struct
import unicodedata
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pyarrow as pa

_WIDE = str.maketrans("-0123456789.", "−０１２３４５６７８９．")


def same(value):
    return value


@dataclass(frozen=True)
class Form:
    """How a store holds a column: as its own `type`, or as text where there is none."""

    type: object = None
    make: Callable = same
    null: str | None = None


@dataclass(frozen=True)
class Kind:
    group: str
    edges: list
    draw: Callable
    faults: dict  # each takes a value and the dice
    arrow: list  # forms of one family
    postgres: tuple = ()
    mariadb: tuple = ()
    other_families: list = field(default_factory=list)
    spellings: list = field(default_factory=list)  # each takes a value and a Style; the first is the usual one
    printouts: list = field(default_factory=list)  # spellings that only a typed column on the other side explains
    valid: Callable = lambda value: True

    def text(self, value):
        return self.spellings[0](value, Style())


@dataclass(frozen=True)
class Style:
    decimal_mark: str = "."
    date_order: str = "dmy"


def _step(value, rng):
    return value + rng.choice([-1, 1])


def _marked(text, style):
    return text.translate(str.maketrans(".,", ",.")) if style.decimal_mark == "," else text


def _exact(low, high, places, types, postgres, mariadb, other_families=()):
    def number(value):
        return Decimal(f"{value}e-{places}")

    def form(type):
        return Form(type, int if pa.types.is_integer(type) else number if pa.types.is_decimal(type) else as_float)

    def as_float(value):
        return float(number(value))

    def shortest(value, _):
        return f"{number(value):f}".rstrip("0").rstrip(".") if places else f"{value}.0"

    powers = [2**n + step for n in (7, 8, 15, 31, 32, 53, 63, 64) for step in (-1, 0, 1)]
    powers += [10**n + step for n in (places, 3, 15, 18, 18 + places, 38) for step in (-1, 0)]
    return Kind(
        "number",
        [n for n in (0, 1, -1, 1234, low, high, *powers, *(-n for n in powers)) if low <= n <= high],
        lambda rng: rng.randint(low, high) // 10 ** rng.randrange(len(str(high))),
        {
            "last digit": _step,
            "sign": lambda value, _: -value,
            "one bit": lambda value, rng: value ^ 1 << rng.choice([31, 32, 63, 64, rng.randrange(high.bit_length())]),
        },
        [form(type) for type in types],
        postgres,
        mariadb,
        [form(type) for type in other_families],
        [
            lambda value, style: _marked(f"{number(value):f}", style),
            lambda value, style: _marked(shortest(value, style), style),
            lambda value, style: _marked(f"{number(value):,f}", style),
            lambda value, style: _marked(f"{number(value):,f}".replace(",", "\u00a0"), style),
        ],
        [
            lambda value, style: _marked(f" {number(value):f} ", style),
            lambda value, style: _marked(re.sub("-(.*)", r"(\1)", f"{number(value):,f}"), style),
            lambda value, style: _marked(re.sub("-(.*)", r"\1-", f"{number(value):f}"), style),
            lambda value, style: _marked(f"{number(value):f}", style).translate(_WIDE),
        ],
        lambda value: low <= value <= high,
    )


def close(one, other):
    """Whether two doubles are equal at the default tolerance, or so nearly that rounding could decide."""
    if not math.isfinite(one - other) or (one.is_integer() and other.is_integer()):
        return False
    printed = float(f"{one:.15g}") == other or float(f"{other:.15g}") == one
    return printed or abs(one - other) <= 1.01e-15 * max(abs(one), abs(other))


def _past_tolerance(value, rng):
    way = rng.choice([-math.inf, math.inf])
    moved = math.nextafter(value, way)
    while close(value, moved):
        moved = math.nextafter(moved, way)
    return moved


def _single(number):
    """A float32, as the double that has its shortest form."""
    return float(str(np.float32(number)))


def _next_single(value, rng):
    with np.errstate(over="ignore"):
        return _single(np.nextafter(np.float32(value), np.float32(rng.choice([-math.inf, math.inf]))))


def _any_double(rng):
    bits = struct.unpack("d", rng.randbytes(8))[0]
    return rng.choice([bits if math.isfinite(bits) else 1.0, rng.random(), round(rng.uniform(-1e6, 1e6), 2)])


def _printed(format):
    return lambda value, style: _marked(format.format(value), style)


_EPOCH = dt.datetime(1970, 1, 1)
_MOMENTS = [
    *("0001-01-01", "1582-10-04", "1677-09-22", "1900-03-01", "1970-01-01", "2000-02-29T12:00", "2026-03-04"),
    *("2024-03-31T02:30", "2024-10-27T01:30", "2038-01-19T03:14:08", "2262-04-11", "2026-12-25T13:05:09", "9999-12-31"),
]
_DAYS = [
    lambda t, _: f"{t.year:04}-{t.month:02}-{t.day:02}",
    lambda t, style: ("{0:02}/{1:02}/{2:04}" if style.date_order == "dmy" else "{1}/{0}/{2:04}").format(
        t.day, t.month, t.year
    ),
    lambda t, _: f"{t.day} {calendar.month_abbr[t.month]} {t.year:04}",
    lambda t, _: f"{calendar.month_name[t.month]} {t.day}, {t.year:04}",
    lambda t, _: f"{t.year:04}/{t.month}/{t.day}",
]


def _ticks(text, per_second):
    return (dt.datetime.fromisoformat(text) - _EPOCH) // dt.timedelta(seconds=1) * per_second


def moment(value, per_second=1):
    return _EPOCH + dt.timedelta(microseconds=value * 10**6 // per_second)


def _clock(value, places, *, twelve=False):
    time, part = moment(value, 10**places), f".{value % 10**places:0{places}}"
    if twelve:
        return f"{(time.hour - 1) % 12 + 1}:{time:%M:%S}{part} {'AM' if time.hour < 12 else 'PM'}"
    return f"{time:%H:%M:%S}{part}"


def _day_for_month(value, per_second):
    time = moment(value, per_second)
    swapped = time.replace(month=time.day, day=time.month) if time.day <= 12 else time
    return value + (swapped - time).days * 86400 * per_second


def _timestamps(places, first, last, arrow, postgres=(), mariadb=(), *, zoned=False):
    per_second = 10**places
    low, high = _ticks(first, per_second), _ticks(last, per_second) + 86400 * per_second - 1

    def spelt(day, gap=" ", **clock):
        return lambda value, style: day(moment(value, per_second), style) + gap + _clock(value, places, **clock)

    def at(minutes, zone):
        local = spelt(_DAYS[0], "T")
        return lambda value, style: local(value + minutes * 60 * per_second, style) + zone

    local = [spelt(_DAYS[0]), spelt(_DAYS[0], "T"), *map(spelt, _DAYS[1:]), spelt(_DAYS[3], twelve=True)]
    local.append(lambda value, style: spelt(_DAYS[0], "-")(value, style).replace(":", "."))  # as DB2 does
    edges = [_ticks(each, per_second) + step for each in _MOMENTS for step in (-1, 0, 1)]
    return Kind(
        "timestamp",
        [value for value in (*edges, high) if low <= value <= high],
        lambda rng: rng.randrange(-(10**9), 4 * 10**9) * per_second + rng.randrange(per_second) * rng.randrange(2),
        {
            {3: "millisecond", 6: "microsecond", 9: "nanosecond"}[places]: _step,
            "hour": lambda value, rng: value + rng.choice([-1, 1, 12]) * 3600 * per_second,
            "day for month": lambda value, _: _day_for_month(value, per_second),
        },
        arrow,
        postgres,
        mariadb,
        spellings=[at(0, "+00:00"), at(0, "Z"), at(345, "+05:45"), at(-480, "-08")] if zoned else local,
        valid=lambda value: low <= value <= high,
    )


def _in_text(change):
    def fault(text, rng):
        place = rng.choice([len(text) - 1, rng.randrange(len(text))]) if text else 0
        return text[:place] + change(text[place : place + 1], rng) + text[place + 1 :]

    return fault


def _next_letter(letter, rng):
    return chr(ord(letter or "a") ^ 1 << rng.randrange(3))


def _far_letters(text, rng):
    """Hashes that mix a word at a time are weakest where the last bytes of two words change."""
    letters = list(text)
    for place in rng.sample(range(7, len(text), 8), 2) if len(text) >= 16 else ():
        letters[place] = chr(ord(letters[place]) ^ rng.choice([16, 32, 64]))
    return "".join(letters)


def _inside(value, rng):
    """One element of a nested value is changed, lost, made NULL or moved to the next list."""
    if isinstance(value, dict):
        name = rng.choice(list(value))
        return value | {name: _inside(value[name], rng)}
    if not isinstance(value, list):
        return rng.choice([None, value and (value + " " if isinstance(value, str) else value - 1)])
    place = rng.randrange(len(value) or 1)
    head, item, tail = value[:place], value[place : place + 1], value[place + 1 :]
    ways = [[*value, None], head + tail, head + tail[:1] + item + tail[1:]]
    ways += [[*head, _inside(each, rng), *tail] for each in item] * 3
    if item and tail and isinstance(item[0], list) and isinstance(tail[0], list):
        ways.append([*head, item[0][:-1], item[0][-1:] + tail[0], *tail[1:]])
    return rng.choice(ways)


def _nested(edges, draw, type, postgres):
    def reordered(value, _):
        kept = {name: value[name] for name in reversed(value)} if isinstance(value, dict) else value
        return json.dumps(kept, separators=(",", ":"), ensure_ascii=False)

    faults, spellings = {"nested element": _inside}, [lambda value, _: json.dumps(value), reordered]
    return Kind("nested", edges, draw, faults, [Form(type)], postgres, ("json",), spellings=spellings)


def _numbers(rng):
    return [rng.choice([None, 0, 1, 2**53 + 1, rng.randrange(1000)]) for _ in range(rng.randrange(4))]


def _words(true, false):
    return lambda value, _: true if value else false


def _times(factor):
    return lambda value: value * factor


_TEXTS = [Form(pa.string()), Form(pa.large_string()), Form(pa.dictionary(pa.int32(), pa.string()))]
_AS_IT_IS = [lambda value, _: value]
_SIGN = {"sign": lambda value, _: -value}
_SPECIAL = [math.nan, math.inf, -math.inf, -0.0]
_NOON = 43200 * 10**6
_FIRST_DAY, _LAST_DAY = _ticks("0001-01-01", 1) // 86400, _ticks("9999-12-31", 1) // 86400

KINDS = {
    "small integer": _exact(
        *(-(2**15), 2**15 - 1, 0, [pa.int16(), pa.int32(), pa.int64()], ("smallint", "integer"), ("smallint", "int")),
        [pa.float64(), pa.decimal128(9, 2)],
    ),
    "integer": _exact(-(2**63), 2**63 - 1, 0, [pa.int64()], ("bigint",), ("bigint",), [pa.decimal128(38, 0)]),
    "unsigned": _exact(0, 2**64 - 1, 0, [pa.uint64()], ("numeric(20)",), ("bigint unsigned",), [pa.decimal128(25, 2)]),
    "decimal": _exact(
        *(1 - 10**14, 10**14 - 1, 2, [pa.decimal128(14, 2), pa.decimal128(18, 4), pa.decimal128(38, 10)]),
        *(("numeric(14,2)", "numeric", "numeric(30,6)"), ("decimal(14,2)", "decimal(30,6)"), [pa.float64()]),
    ),
    "38 digits": _exact(
        1 - 10**38, 10**38 - 1, 10, [pa.decimal128(38, 10)], ("numeric(38,10)", "numeric"), ("decimal(38,10)",)
    ),
    "60 digits": _exact(1 - 10**60, 10**60 - 1, 20, [pa.decimal256(60, 20)], ("numeric",), ("decimal(60,20)",)),
    "double": Kind(
        "float",
        [0.0, 0.1, 0.3, 0.1 + 0.2, 1.125, 1e-7, 1e15, 2.0**53, 1e21, 1e23, 1234567890123.45, 5e-324, 1e308, *_SPECIAL],
        _any_double,
        {
            "one ulp": lambda value, rng: math.nextafter(value, rng.choice([-math.inf, math.inf])),
            "just past the tolerance": _past_tolerance,
            **_SIGN,
        },
        [Form(pa.float64())],
        ("float8",),
        ("double",),
        spellings=[_printed("{!r}")],
        printouts=[_printed("{:.17g}"), _printed("{:.16e}")],
    ),
    "float32": Kind(
        "float",
        [0.0, 0.1, 0.10000001, 16777216.0, 16777218.0, -3e38, 1e-45, 1e-7, *_SPECIAL],
        lambda rng: _single(rng.uniform(-1, 1) * 10 ** rng.randint(-12, 12)),
        {"one ulp": _next_single, **_SIGN},
        [Form(pa.float32()), Form(pa.float64())],
        ("real", "float8"),
        ("float", "double"),
        spellings=[_printed("{!r}")],
    ),
    "text": Kind(
        "text",
        [
            *("", " ", "a", "A", "a ", " a", "a\n", "a\r\nb", "a\tb", "1,a", ",", ";", '"', '""', "it's", "\\", "\\N"),
            *("NULL", "NA", "1", "1.0", "2026-03-01", "é", "e\u0301", "ß", "İ", "😀", "a\0", "\ufeffa", "x" * 300),
        ],
        lambda rng: "".join(rng.choices("abcXYZ019 é" if rng.random() < 0.3 else "qrstuv", k=rng.randrange(40))),
        {
            "one letter": _in_text(_next_letter),
            "letter case": _in_text(lambda letter, _: letter.swapcase()),
            "two far letters": _far_letters,
            "trailing space": lambda text, _: text + " ",
            "unseen character": _in_text(lambda letter, rng: letter + rng.choice("\0\u200b\u00a0\u00ad\r\n\t")),
            "normal form": lambda text, _: unicodedata.normalize("NFD", text),
        },
        _TEXTS,
        ("text", "text collate nocase", "varchar(400)"),
        ("text", "varchar(400) collate utf8mb4_unicode_ci"),
        spellings=_AS_IT_IS,
    ),
    "code": Kind(
        "code",
        ["0", "00", "007", "7", "+49", "49", "12E3", "12000", "1.1", "1.10", "9007199254740993"],
        lambda rng: f"{rng.randrange(10**5):05}",
        {
            "last digit": lambda code, _: code[:-1] + str(int(code[-1]) ^ 1) if code else "0",
            "leading zero": lambda code, _: code[1:] if code.startswith(("0", "+")) else "0" + code,
        },
        _TEXTS,
        ("text",),
        ("varchar(40)",),
        spellings=_AS_IT_IS,
        valid=bool,
    ),
    "boolean": Kind(
        "boolean",
        [True, False],
        lambda rng: rng.random() < 0.5,
        {"negation": lambda value, _: not value},
        [Form(pa.bool_())],
        ("boolean",),
        ("boolean",),
        [Form(pa.int8(), int)],
        [_words("true", "false"), _words("T", "F"), _words("Yes", "no"), _words("1", "0"), _words("1.0", "0.0")],
    ),
    "date": Kind(
        "date",
        [_ticks(each, 1) // 86400 for each in _MOMENTS],
        lambda rng: rng.randrange(-20000, 50000),
        {"day": _step, "day for month": lambda value, _: _day_for_month(value * 86400, 1) // 86400},
        [Form(pa.date32())],
        ("date",),
        ("date",),
        [Form(pa.timestamp("us"), _times(86400 * 10**6))],
        [lambda value, style, day=day: day(moment(value * 86400), style) for day in _DAYS],
        valid=lambda value: _FIRST_DAY <= value <= _LAST_DAY,
    ),
    "milliseconds": _timestamps(
        *(3, "1900-03-01", "2262-04-10"),
        [Form(pa.timestamp("ms")), Form(pa.timestamp("us"), _times(1000)), Form(pa.timestamp("ns"), _times(10**6))],
        *(("timestamp(3)", "timestamp"), ("datetime(3)", "datetime(6)")),
    ),
    "microseconds": _timestamps(
        6, "0001-01-01", "9999-12-31", [Form(pa.timestamp("us"))], ("timestamp",), ("datetime(6)",)
    ),
    "nanoseconds": _timestamps(9, "1677-09-22", "2262-04-10", [Form(pa.timestamp("ns"))]),
    "instant": _timestamps(
        *(6, "1678-01-01", "2262-04-10"),
        [Form(pa.timestamp("us", "UTC")), Form(pa.timestamp("ns", "Asia/Kathmandu"), _times(1000))],
        ("timestamptz",),
        zoned=True,
    ),
    "time": Kind(
        "time",
        [0, 1, _NOON - 1, _NOON, _NOON + 1, 2 * _NOON - 1],
        lambda rng: rng.randrange(2 * _NOON),
        {"microsecond": _step, "hour": lambda value, _: (value + _NOON) % (2 * _NOON)},
        [Form(pa.time64("us")), Form(pa.time64("ns"), _times(1000))],
        ("time",),
        ("time(6)",),
        spellings=[lambda value, _: _clock(value, 6), lambda value, _: _clock(value, 6, twelve=True)],
        valid=lambda value: 0 <= value < 2 * _NOON,
    ),
    "bytes": Kind(
        "bytes",
        [b"", b"\0", b"\0\0", b",", b"a", b"A", b"\xff", b"\\xFF", b"a "],
        lambda rng: rng.randbytes(rng.randrange(30)),
        {
            "one bit": lambda value, rng: _in_text(_next_letter)(value.decode("latin-1"), rng).encode("latin-1"),
            "trailing space": lambda value, rng: value + rng.choice([b" ", b"\0"]),
        },
        [Form(pa.binary()), Form(pa.large_binary())],
        ("bytea",),
        ("varbinary(99)", "blob"),
    ),
    "uuid": Kind(
        "uuid",
        [0, 1, 2**64, 2**64 - 1, 2**127, 2**128 - 1],
        lambda rng: rng.getrandbits(128),
        {"one bit": lambda value, rng: value ^ 1 << rng.choice([0, 63, 64, 127, rng.randrange(128)])},
        [Form(pa.uuid(), lambda value: value.to_bytes(16))],
        ("uuid",),
        ("uuid",),
        spellings=[lambda value, _: str(uuid.UUID(int=value)), lambda value, _: str(uuid.UUID(int=value)).upper()],
    ),
    "list": _nested([[], [None], [0], [1, 2], [2, 1], [2**53 + 1]], _numbers, pa.list_(pa.int64()), ("bigint[]",)),
    "record": _nested(
        [{"a": a, "b": b, "c": c} for a, b, c in [(0, [[1], [2]], ""), (None, [[1, 2]], "1"), (1, [[]], None)]],
        lambda rng: {"a": rng.getrandbits(60), "b": [_numbers(rng), _numbers(rng)], "c": rng.choice(['é"', "null"])},
        pa.struct({"a": pa.int64(), "b": pa.list_(pa.list_(pa.int64())), "c": pa.string()}),
        ("jsonb", "json"),
    ),
}
