"""A long SQLite table, read in ranges, gives the very cells that it gives row by row."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest
from support import routes

from tieout import TieoutError, sources
from tieout.databases.sqlite import ranges
from tieout.engine import Engine
from tieout.model.options import ReadOptions
from tieout.sources import cells

LATE_CELLS = [
    *("null", "''", "'5'", "5", "5.0", "1e999", "0.1 + 0.2", "-9223372036854775808", "x''", "x'35'", "'Zoë'", "' '"),
    *("char(30)", "char(31)", "'a' || char(30)", "'a' || char(0) || 'b'", "cast(x'ff' as text)"),
    *("char(9)", "char(30, 32)", "char(1114111)", "char(1114111, 97)"),
]
ROWS = "with n(i) as (select 1 union all select i + 1 from n where i < 20) select i, i, '', null, i / 3.0 from n"


@pytest.fixture(scope="module")
def engine():
    with Engine() as engine:
        yield engine


def read(engine):
    try:
        table = sources.open_table(sources.parse("sqlite:a.db:t", ReadOptions()), engine)
    except TieoutError as error:
        return str(error)
    engine.run("set preserve_insertion_order = true")
    return table.columns, engine.rows(f"from {table.scan()}")


def check(script, engine, monkeypatch):
    with closing(sqlite3.connect("a.db")) as database:
        database.executescript(script)
    plain = read(engine)
    routes.tune(monkeypatch, sqlite_ranges_from_rows=3)
    monkeypatch.setattr(cells, "BATCH_CELLS", 20)
    assert read(engine) == plain


@pytest.mark.parametrize("column", ["i", "s", "empty"])
@pytest.mark.parametrize("cell", LATE_CELLS)
def test_a_late_cell_of_any_type(cell, column, engine, monkeypatch):
    script = f"create table t (id, i, s collate rtrim, empty, f); insert into t {ROWS};"
    check(f"{script} update t set {column} = {cell} where id = 9", engine, monkeypatch)


@pytest.mark.parametrize(
    "declared",
    [
        "create table t (id integer primary key desc, i numeric, s text, e, f real); create index x on t (f desc)",
        "create table t (id primary key, i, s, e, f) without rowid",
        "create table t (id, i, RowID, e, f)",
        "create table t (id, i, s, e, f, g as (json_quote(s)))",
        "pragma encoding = 'UTF-16'; create table t (id, i, s, e, f)",
    ],
)
def test_any_kind_of_table(declared, engine, monkeypatch):
    check(f"{declared}; insert into t {ROWS}; delete from t where id in (4, 5, 11)", engine, monkeypatch)


def test_all_ranges_are_of_one_moment(engine, monkeypatch):
    with closing(sqlite3.connect("a.db", isolation_level=None, check_same_thread=False)) as writer:
        writer.executescript(f"pragma journal_mode = wal; create table t (id, i, s, e, f); insert into t {ROWS}")
        before, joined = read(engine), ranges._joined

        def meanwhile(*arguments):
            writer.execute("update t set i = i + 100")
            return joined(*arguments)

        routes.tune(monkeypatch, sqlite_ranges_from_rows=3)
        monkeypatch.setattr(ranges, "_joined", meanwhile)
        assert read(engine) == before
        assert writer.execute("select min(i) from t").fetchone()[0] > 100


def test_connections_that_began_at_different_moments_are_not_mixed(engine, monkeypatch):
    with closing(sqlite3.connect("a.db", isolation_level=None, check_same_thread=False)) as writer:
        writer.executescript(f"pragma journal_mode = wal; create table t (id, i, s, e, f); insert into t {ROWS}")
        before = read(engine)

        class WritesOnceItHasBegun(sqlite3.Connection):
            def execute(self, sql, *arguments):
                cursor = super().execute(sql, *arguments)
                if sql == 'select * from "t"':
                    writer.execute("update t set i = i + 100")
                return cursor

        monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=WritesOnceItHasBegun))
        monkeypatch.setattr(engine, "threads", 2)
        routes.tune(monkeypatch, sqlite_ranges_from_rows=3)
        monkeypatch.setattr(cells, "BATCH_CELLS", 20)
        assert read(engine) == before
        assert writer.execute("select min(i) from t").fetchone() == (201,)


@pytest.mark.parametrize("first_rows", [3, 1000])
def test_an_error_leaves_no_lock(first_rows, engine, monkeypatch):
    routes.tune(monkeypatch, sqlite_ranges_from_rows=first_rows)
    with closing(sqlite3.connect("a.db", timeout=0)) as database:
        database.executescript(
            f"create table t (id, i, s, e, f); insert into t {ROWS}; update t set s = cast(x'ff' as text) where id = 9"
        )
        with pytest.raises(TieoutError) as held:  # and with it, the frames that were reading
            sources.open_table(sources.parse("sqlite:a.db:t", ReadOptions()), engine)
        database.executescript("delete from t")
    assert "UTF-8" in str(held.value)
