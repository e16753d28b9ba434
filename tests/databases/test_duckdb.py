import os
import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from support.helpers import duck, parquet, raised

from tieout import TieoutError, load, verify

SHOP = """
create table t (id int primary key, v text); insert into t values (1, 'a: b');
create schema gold; create table gold."my t" as from t; create view w as from t; create sequence s
"""


@pytest.fixture
def shop():
    with duckdb.connect("shop.duckdb") as database:
        database.execute(SHOP)
    return Path("shop.duckdb")


def typed():
    return parquet({"id": [1], "v": ["a: b"]})


@pytest.mark.parametrize(
    "part", ["T", "shop.main.t", 'gold."my t"', "w", "from t where v = 'a: b';", "/* all */ select * from w -- rows"]
)
def test_tables_views_and_queries_of_one_file(shop, part):
    result = verify(f"duckdb:{shop}:t", f"duckdb:{shop}:{part}")
    assert (result.verdict, list(result.stats["key"]), result.stats["key_origin"]) == ("pass", ["id"], "declared")


@pytest.mark.parametrize("held", [False, True], ids=["closed", "open for writing"])
@pytest.mark.parametrize(
    "query", ["delete from t", "from t; drop table t", "copy t to 'out.csv'", "select nextval('s')"]
)
def test_nothing_is_written(shop, query, held):
    saved = shop.read_bytes()
    with duckdb.connect(shop if held else ":memory:"), pytest.raises(TieoutError):
        verify(f"duckdb:{shop}:t", {"duckdb": shop, "query": query})
    assert (shop.read_bytes(), list(Path().iterdir())) == (saved, [shop])


def test_a_view_reads_its_own_file_where_both_have_one_name():
    for number in (1, 2):
        Path(str(number)).mkdir()
        with duckdb.connect(f"{number}/shop.duckdb") as database:
            database.execute(f"create table t as select {number} as v; create view w as from shop.main.t")
    assert verify("duckdb:1/shop.duckdb:w", "duckdb:2/shop.duckdb:w").verdict == "block"
    assert verify("duckdb:1/shop.duckdb:w", "duckdb:1/shop.duckdb:t").verdict == "pass"


def test_a_file_that_the_program_has_open(shop):
    with duckdb.connect(shop) as database:
        database.execute("update t set v = 'new'")
        attached = database.sql("show databases").fetchall()
        assert "changed_values" in raised(verify(typed(), f"duckdb:{shop}:t"))
        assert verify(f"duckdb:{shop}:w", f"duckdb:{shop}:select 1 as id, 'new' as v").verdict == "pass"
        assert database.sql("show databases").fetchall() == attached
    with duckdb.connect(shop, read_only=True):
        assert verify(f"duckdb:{shop}:t", f"duckdb:{shop}:w").verdict == "pass"


@pytest.mark.skipif(os.sep != "/", reason="there it is a separator")
def test_a_backslash_does_not_lead_to_another_file(shop):
    Path("a").mkdir()
    for name in ("a/b.duckdb", "a\\b.duckdb"):
        shutil.copy(shop, name)
    for name in ("a/[b].parquet", "a\\[b].parquet"):
        shutil.copy(typed(), name)
    for source in ("duckdb:a\\b.duckdb:t", "a\\[b].parquet"):
        with pytest.raises(TieoutError, match="has a backslash"):
            verify(typed(), source)
    with pytest.raises(TieoutError, match="has a backslash"):
        load(typed(), "duckdb:a\\b.duckdb:new", contract={"key": ["id"], "columns": {"id": "integer"}})


def test_a_time_beyond_all_range_is_not_taken_for_null():
    with duckdb.connect("far.duckdb") as database:
        database.from_arrow(pa.table({"id": [1], "v": pa.array([2**62], pa.timestamp("s"))})).create("t")
    with pytest.raises(TieoutError, match="Could not convert"):
        verify("duckdb:far.duckdb:t", duck("create table t as select 1 as id, null::timestamp as v"), key="id")


NEIGHBOURS = [
    ("'{}'::hugeint", -1, 0),
    ("'{}'::uhugeint", 2**128 - 1, 2**128 - 2),
    ("'{}'::bignum", 10**50, 10**50 + 1),
    ("'{}'::decimal(38, 2)", "-0.01", 0),
    ("'{}'::float", 1, "1.0000001"),
    ("'{}'::interval", "1 month", "30 days"),
    ("'{}'::timetz", "12:00:00+01", "12:00:00+02"),
    ("'{}'::time_ns", "12:00:00", "12:00:00.000000001"),
    ("'{}'::timestamp", "infinity", "-infinity"),
    ("'{}'::bit", "01", "001"),
    ("'{}'::blob", r"\x00", r"\x00\x00"),
    ("'{}'::enum('a', 'A')", "a", "A"),
    ("'{}' collate nocase", "a", "A"),
    ("[{{s: '{}' collate nocase}}]", "a", "A"),
    ("'{}'::json", "1", '"1"'),
    ("['{}'::json]", "1", "1.00000000000000000001"),
    ("{}::variant", "1", "'1'"),
    ("{}::union(n int, s text)", "1", "'1'"),
    ("'{}'::geometry", "POINT(1 2)", "POINT(1 2.0000000000000004)"),
    ("{}::int[]", "[]", "[null]"),
    ("{}::int[2]", "[1, 2]", "[2, 1]"),
    ("[{}::double]", "'nan'", "null"),
    ("['{}'::hugeint]", 2**127 - 1, 2**127 - 2),
    ("map {{1: {}}}", 2, 3),
]


@pytest.mark.parametrize(("form", "value", "neighbour"), NEIGHBOURS, ids=[case[0] for case in NEIGHBOURS])
@pytest.mark.slow
def test_the_smallest_difference_is_seen(form, value, neighbour):
    old, new = (f"select {form.format(each)} as v" for each in (value, neighbour))
    file = duck(f"create table t as {old}; create table other as {new}")
    with duckdb.connect() as database:
        assert verify(file, database.sql(old)).verdict == "pass"
    assert verify(file, file.removesuffix("t") + "other").verdict == "block"
