"""Nested values are spelt alike on both sides, and stay what they were."""

import json
import random
from unittest.mock import patch

import duckdb
import pyarrow as pa
import pytest

import tieout
from tieout.engine import Engine
from tieout.engine.sql import commas, identifier, literal, printed
from tieout.equality import nested, typed_json
from tieout.model.types import Type

_MOMENTS = ["2026-03-01 12:00:00", "1969-12-31 23:59:59.999999999", "2000-01-01 00:00:00.0000001", "infinity"]
_DAYS = ["2026-03-01", "0001-01-01", "0999-01-01", "9999-12-31", "10000-01-01", "0001-12-31 (BC)", "-infinity"]
SCALARS = {
    "VARCHAR": ["", "null", 'a"\\\n\x1fé', "2026-03-01"],
    "BOOLEAN": ["true", "false"],
    "BIGINT": ["0", "-9223372036854775808"],
    "HUGEINT": ["-1", "1" * 38],
    "DOUBLE": ["-0.0", "10", "0.1", "1.5e-10", "1e15", "1.5e30", "123456789012345678", "nan", "-inf"],
    "DECIMAL(3,3)": ["0", "-0.5", "0.001"],
    "DECIMAL(38,18)": ["100", "0.00000000015", "12345678901234567890.123456789012345678"],
    "DATE": [*_DAYS, "5000000-01-01"],
    "TIMESTAMP": [*_MOMENTS, *_DAYS],
    "TIMESTAMP_S": _MOMENTS,
    "TIMESTAMP_NS": _MOMENTS,
    "TIMESTAMPTZ": [*_MOMENTS, *_DAYS, "1500-01-01 00:00:00+05:30"],
    "TIME": ["12:00:00.5"],
    "BLOB": ["a", ""],
    "MAP(VARCHAR, DATE)": ["{b=2026-03-01, a=NULL}"],
}


@pytest.fixture(scope="module")
def engine():
    with Engine() as engine:
        nested.install(engine)
        yield engine


@pytest.mark.parametrize("scalar", SCALARS)
def test_the_spelling_means_what_the_value_does(scalar, engine):
    values = commas([*(f"{literal(text)}::{scalar}" for text in SCALARS[scalar]), "null"])
    odd = identifier("A\"'é")
    inner = f"e := if(v is null, null, {{'in': v}}), f := [v]::{scalar}[1]"
    shapes = f"struct_pack(z := v, {odd} := [[v, null], [], null], {inner})"
    rows, _ = engine.store(
        "values", f"select {shapes} as v from (select unnest([{values}]) as v) union all select null"
    )
    type = Type.of(engine.describe(rows)[0][1])
    folded = [nested.canonical(each, (type,)) for each in (typed_json.as_json("v", type), printed("v", type))]
    for own, usual in engine.rows(f"select {commas(folded)} from {rows}"):
        assert own == usual


@pytest.mark.parametrize("other", ["json", "parquet"])
def test_equal_rows_hash_alike_whatever_the_order_of_fields(other):
    fields = ["z := i * 1.50", "n := if(i = 1, null, 'a')", "at := [timestamp '2026-03-01 12:00:00']", "d := i / 2"]
    for name, order in ((f"before.{other}", fields), ("after.parquet", fields[::-1])):
        duckdb.execute(
            f"copy (select i, struct_pack({commas(order)}) as v from range(3) t(i)) to '{name}'".replace(
                "at :=", '"at" :='
            )
        )
    result = tieout.verify(f"before.{other}", "after.parquet", key="i")
    assert (result.verdict, result.facts.columns[1].reformatted) == ("pass", 0)


USUAL_TIMES = ["2026-03-01", "2026-03-01T12:00:00", "1969-12-31 23:59:59.5", "1000-01-01 00:00:00.000001"]
ZONED_TIMES = [
    "2026-03-01T12:00:00Z",
    "2026-03-01 00:00:00.25+05:30",
    "1000-01-01T00:00:00+19",
    "2026-12-31T23:00:00-08",
]
ODD_TIMES = ["2026-03-01T12:00:00.123456789", "2026-03-01T12:00", "soon", 'a"\n', 5, None, [], {"t": "2026-03-01"}]


@pytest.mark.parametrize(
    "times",
    [
        USUAL_TIMES,
        ZONED_TIMES,
        [*USUAL_TIMES, *ZONED_TIMES, *ODD_TIMES],
        ["2026-02-30", "2026-03-01"],
        ["9999-12-31T23:00:00-05"],
    ],
)
def test_times_fold_in_a_batch_as_they_do_alone(times, engine):
    chance = random.Random(0)
    documents = [
        json.dumps({"t": chance.choice(times), "s": chance.choice(times), "l": chance.choices(times, k=n % 3)})
        for n in range(200)
    ]
    type = Type.of("STRUCT(t TIMESTAMP, s VARCHAR, l DATE[])")
    folded = f"select {nested.canonical('d', (type, type))} from {engine.arrow(pa.table({'d': documents}))}"
    with patch.object(nested, "LEAST_AT_ONCE", 1000):
        alone = engine.rows(folded)
    faulty = any(each.startswith("not JSON") for (each,) in alone)
    with patch.object(nested, "_canonical", nested._canonical if faulty else None):
        assert engine.rows(folded) == alone
