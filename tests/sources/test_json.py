import gzip
import json
from decimal import Decimal

import pyarrow as pa
import pytest
from support.helpers import parquet, raised, text_file

from tieout import TieoutError, verify
from tieout.sources import json_records


def lines(*records):
    return text_file("\n".join(records) + "\n", ".jsonl")


def value(written):
    return lines(f'{{"v": {written}}}')


RECORDS = [{"id": 1, "name": "Zoë"}, {"id": 2}]
SAVED_AS = {
    ".json": json.dumps(RECORDS, indent=2).encode("utf-16"),
    ".wrapped.json": json.dumps({"customers": RECORDS}),
    ".ndjson": '\ufeff{"name":"Zoë","id":1}\r\n\r\n{"id":2,"name":null}',
    ".jsonl": "".join(json.dumps(record, indent=2) for record in RECORDS),
    ".jsonl.gz": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
}


@pytest.mark.parametrize("suffix", SAVED_AS)
def test_each_layout_gives_the_same_rows(suffix):
    assert verify(text_file(SAVED_AS[suffix], suffix), parquet({"id": [1, 2], "name": ["Zoë", None]})).verdict == "pass"


@pytest.mark.parametrize(
    ("before", "after", "same"),
    [
        ("1", "1.0", True),
        ("100", "1e2", True),
        ("0.1", "0.10000000000000000001", False),
        ("9007199254740993", "9007199254740992", False),
        ("1" + "0" * 40, "1" + "0" * 39 + "1", False),
        ("1", '"1"', False),
        ("1", "true", False),
        ('""', "null", False),
        ('{"a": 1, "b": [1.50]}', '{"b": [1.5], "a": 1.0, "c": null}', True),
        ("[1, 2]", "[2, 1]", False),
        ("[0.1]", "[0.10000000000000000001]", False),
        ("[1e999999999999999999999]", "[1e999999999999999999998]", False),
        ("[1]", '["1"]', False),
    ],
)
def test_values(before, after, same):
    assert (verify(value(before), value(after)).verdict == "pass") is same


def test_a_number_is_exact_against_a_decimal():
    number = "12345678901234567.89"
    assert verify(value(number), parquet({"v": [Decimal(number)]})).verdict == "pass"
    assert verify(value(number), parquet({"v": [Decimal(number) + Decimal("0.01")]})).verdict == "block"


def test_each_cell_of_a_mixed_field_keeps_its_type():
    mixed = ['{"v": 1}', '{"v": "x"}', '{"v": [1]}', '{"v": true}']
    assert verify(lines(*mixed), lines(*reversed(mixed))).verdict == "pass"
    assert verify(lines(*mixed), lines('{"v": "1"}', *mixed[1:])).verdict == "block"


def test_a_field_may_first_appear_late(monkeypatch):
    monkeypatch.setattr(json_records, "_BATCH_RECORDS", 2)
    early = ['{"id": 1}', '{"id": 2}', "{}"]
    assert raised(verify(lines(*early, '{"v": 1}'), lines(*early, '{"v": 2}'))) >= {"changed_rows"}


def test_a_field_that_never_appears_is_null():
    assert verify(parquet({"v": [1], "w": pa.nulls(1, pa.int64())}), value("1")).verdict == "pass"
    assert "schema" in raised(verify(parquet({"v": [1], "w": [2]}), value("1")))


BROKEN = {
    "cut list": ('[{"v": 1},\n{"v": 2}', "line 2: the file ends early"),
    "cut record": ('{"v": 1}\n{"v": "a', "line 2: .*cut off"),
    "not an object": ('{"v": 1}\nnull', "line 2: expected a JSON object"),
    "two lists": ('[{"v": 1}]\n[{"v": 2}]', "line 2: more follows"),
    "repeated field": ('{"v": 1}\n{"v": {"a": 1, "a": 2}}', "line 2: .*a field twice"),
    "half a character": ('{"v": "\\ud800"}', "surrogate"),
    "half a character in a name": ('{"\\ud800": 1}', "surrogate"),
    "too deep": ('{"v": ' + "[" * 50_000 + "]" * 50_000 + "}", "nested too deeply"),
    "too many fields": (json.dumps(dict.fromkeys(range(10_001))), "limit of 10,000 fields"),
    "empty": ("", "is empty"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused(fault):
    content, message = BROKEN[fault]
    with pytest.raises(TieoutError, match=message):
        verify(value("1"), text_file(content, ".json"))


def test_a_value_that_became_text_is_shown_in_quotes():
    before = lines('{"id": 1, "v": 1}', '{"id": 2, "v": "true"}', '{"id": 3, "v": 3}')
    after = lines('{"id": 1, "v": "1"}', '{"id": 2, "v": true}', '{"id": 3, "v": 3}')
    result = verify(before, after, key="id")
    assert result.findings[0].detail == ('1: 1 -> "1"', '2: "true" -> true')
    assert {cause.summary for cause in result.causes} == {"v became text", "v is no longer text"}
    assert {"only before: 1", 'only after: "1"'} <= set(verify(before, after, cols=["v"]).findings[0].detail)
