"""Two sides that are opened at the same time."""

import sqlite3
import threading
from contextlib import closing

import pytest
from helpers import text_file, workbook

from tieout import TieoutError, sources
from tieout.engine import Engine
from tieout.model.options import Spelling


@pytest.fixture
def engine():
    with Engine() as engine:
        engine.threads = 2
        yield engine


def source(kind, column):
    if kind == "sqlite":
        with closing(sqlite3.connect(f"{column}.db")) as database:
            database.execute(f"create table t as select 1 as {column}")
        return f"sqlite:{column}.db:t"
    return workbook(data=[[column], [1]]) if kind == "xlsx" else text_file(f"{column}\n1\n")


def opened(engine, *both):
    return sources.open_both(*(sources.parse(each, Spelling()) for each in both), engine)


@pytest.mark.parametrize("kinds", [("xlsx", "xlsx"), ("sqlite", "csv"), ("csv", "sqlite")], ids="-".join)
def test_they_are_open_at_once_and_keep_their_order(kinds, engine, monkeypatch):
    both, open_table = threading.Barrier(2, timeout=30), sources.open_table

    def once_both_have_begun(*arguments, lazily):
        both.wait()
        return open_table(*arguments, lazily=lazily)

    monkeypatch.setattr(sources, "open_table", once_both_have_begun)
    tables = opened(engine, *map(source, kinds, ("old", "new")))
    assert [table.columns[0].name for table in tables] == ["old", "new"]


@pytest.mark.parametrize("after", ["new.csv", "sqlite:new.db:t"])
@pytest.mark.parametrize("before", ["old.csv", "sqlite:old.db:t", "old.xlsx"])
def test_where_both_fail_the_error_is_the_first_one_s(before, after, engine):
    with pytest.raises(TieoutError, match="there is no file old"):
        opened(engine, before, after)


def test_sheets_that_may_not_fit_together_are_read_in_turn(engine, monkeypatch):
    large = workbook(data=[["v", "w"], *[[1, 2]] * 5000])
    engine.most_mb, threads = 4, set()
    monkeypatch.setattr(sources, "open_table", lambda *_, lazily: threads.add(threading.current_thread()))
    opened(engine, large, large)
    assert threads == {threading.current_thread()}
