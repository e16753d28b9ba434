import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.helpers import duck, parquet, raised, sqlite, text_file

from tieout import TieoutError, verify
from tieout.sources import cells


@pytest.fixture
def shop():
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(
            "create table t (id integer primary key, v text); insert into t values (1, 'a: b');"
            'create view "my view" as select * from t'
        )
    return Path("shop.db")


def typed():
    return parquet({"id": [1], "v": ["a: b"]})


@pytest.mark.parametrize(
    "part",
    [
        "T",
        "main.t",
        "my view",
        "select * from t where v = 'a: b';",
        "-- all\nWITH x AS (select * from t) select * from x",
    ],
)
def test_tables_views_and_queries(shop, part):
    assert verify(typed(), f"sqlite:{shop}:{part}").verdict == "pass"


@pytest.mark.parametrize(
    "query",
    [
        "delete from t returning *",
        "with x as (select 1) delete from t",
        "select 1; delete from t",
        "pragma journal_mode = wal",
        "attach 'new.db' as new",
        "vacuum into 'new.db'",
    ],
)
def test_nothing_is_written(shop, query):
    saved = shop.read_bytes()
    with pytest.raises(TieoutError):
        verify(f"sqlite:{shop}:t", {"sqlite": shop, "query": query})
    assert (shop.read_bytes(), list(Path().iterdir())) == (saved, [shop])


def test_a_wrong_name_or_kind_is_explained(shop):
    with pytest.raises(TieoutError, match="did you mean 'my view'"):
        verify(typed(), f"sqlite:{shop}:my_view")
    with pytest.raises(TieoutError, match="if it is a DuckDB file"):
        verify(typed(), duck("create table t (v int)").replace("duckdb:", "sqlite:", 1))


def test_committed_rows_in_the_write_ahead_log_are_read(shop):
    with closing(sqlite3.connect(shop)) as writer:
        writer.executescript("pragma journal_mode = wal; insert into t values (2, 'b')")
        writer.execute("insert into t values (3, 'not committed')")
        saved = shop.read_bytes()
        assert verify(f"sqlite:{shop}:t", text_file("id,v\n1,a: b\n2,b\n")).verdict == "pass"
        assert shop.read_bytes() == saved


def test_a_declared_key_is_used_in_its_order():
    result = verify(*(sqlite("a, b, v, primary key (b, a)", (1, 2, v)) for v in "xy"))
    assert list(result.stats["key"]) == ["b", "a"]
    assert "changed_values" in raised(result)


@pytest.mark.parametrize(
    ("declared", "before", "after"),
    [
        ("text collate nocase", "a", "A"),
        ("text collate rtrim", "a", "a "),
        ("text", "", None),
        ("", 1, "1"),
        ("", b"a", "a"),
        ("", 2**53 + 1, float(2**53)),
        ("blob", b"\xff", b"\xfe"),
    ],
)
def test_a_value_has_its_own_type(declared, before, after, monkeypatch):
    monkeypatch.setattr(cells, "BATCH_CELLS", 1)
    old, new = (sqlite(f"v {declared}", (0.5,), (0.5,), ("text",), (value,)) for value in (before, after))
    assert verify(old, old).verdict == "pass"
    assert "changed_rows" in raised(verify(old, new))


def test_mixed_values_equal_their_text():
    table = sqlite("v", (1,), (1.5,), ("x",), ("é".encode(),))
    assert verify(table, text_file("v\n1\n1.50\nx\né\n")).verdict == "pass"


@pytest.mark.parametrize(
    ("declared", "value", "verdict"), [("boolean", 1, "pass"), ("boolean", 6, "block"), ("int", 1, "block")]
)
def test_a_declared_boolean(declared, value, verdict):
    assert verify(sqlite(f"v {declared}", (value,)), text_file("v\ntrue\n")).verdict == verdict
