"""Differences that DuckDB's own hash, or a sum of it, would miss."""

import pytest
from support.helpers import duck, parquet, text_file

import tieout
from tieout.equality import hashing
from tieout.model.types import TEXT, Type


@pytest.mark.parametrize("columns", [1, 6])
@pytest.mark.parametrize("place", range(8))
def test_texts_that_differ_at_one_place_of_two_blocks_do_not_collide(engine, place, columns):
    text = f"repeat('a', {place}) || chr(i::int) || 'bbbbbbb' || chr(j::int) || 'cccccccc'"
    hashed = hashing.hash_sql([("x", TEXT)] + [("'other'", TEXT)] * (columns - 1))
    rows = f"(select {text} as x from range(32, 127) a(i), range(32, 127) b(j))"
    assert engine.value(f"select count(*) - count(distinct {hashed}) from {rows}") == 0


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("write", [lambda v: parquet({"v": [v]}), lambda v: text_file(f"v\n{v}\n")])
def test_two_texts_that_duckdb_hashes_alike_differ(engine, write):
    one, other = engine.row(
        "select min(x), max(x) from (select 'invoice' || chr(i::int) || '-batch-' || chr(j::int) as x"
        " from range(65, 91) a(i), range(65, 91) b(j)) group by hash(x) having count(*) > 1 limit 1"
    )
    assert tieout.verify(write(one), write(other)).verdict == "block"


@pytest.mark.parametrize(
    ("type", "one", "other"),
    [
        ("hugeint", "0", "-1"),
        ("hugeint", str(2**64 + 1), str(2 * 2**64 + 2)),
        ("uhugeint", "1", str(2**64)),
        ("decimal(38,2)", "0", "-0.01"),
        ("decimal(38,30)", "0", "-0." + "0" * 29 + "1"),
        ("uuid", "00000000-0000-0001-0000-000000000002", "80000000-0000-0002-8000-000000000001"),
        ("interval", "1 month", "30 days"),
        ("blob", r"aaaaaaa\x00bbbbbbb\x00", r"aaaaaaa\x80bbbbbbb\x80"),
    ],
)
def test_wide_values_differ(type, one, other):
    before, after = (duck(f"create table t as select 1 as id, '{value}'::{type} as v") for value in (one, other))
    assert tieout.verify(before, after, key="id").facts.changed_rows == 1


def test_a_swap_between_rows_changes_the_sum_in_its_low_bits_too(engine):
    integer = Type.of("BIGINT")

    def row(key, value):
        return f"{hashing.hash_sql([(key, integer), (value, integer)])}::hugeint"

    gap = f"{row('i', 'i + 7')} + {row('i + 1', 'i + 9')} - {row('i', 'i + 9')} - {row('i + 1', 'i + 7')}"
    # By chance, 1 in 65,536. Were the last value left unmixed, 1 in 100.
    assert engine.value(f"select count_if(({gap}) % 65536 = 0) from range(100000) t(i)") < 12
