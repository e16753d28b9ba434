"""Two sides that are opened at the same time."""

import re
import threading

import pytest
from support.helpers import text_file, workbook

from tieout import TieoutError, sources
from tieout.engine import Engine
from tieout.model.options import ReadOptions


@pytest.fixture
def engine():
    with Engine() as engine:
        engine.threads = 2
        yield engine


def source(kind, column):
    return workbook(data=[[column], [1]]) if kind == "xlsx" else text_file(f"{column}\n1\n")


def opened(engine, *both):
    return sources.open_both(*(sources.parse(each, ReadOptions()) for each in both), engine)


@pytest.mark.parametrize("kinds", [("xlsx", "xlsx"), ("xlsx", "csv"), ("csv", "xlsx")], ids="-".join)
def test_they_are_open_at_once_and_keep_their_order(kinds, engine, monkeypatch):
    both, open_table = threading.Barrier(2, timeout=30), sources.open_table

    def once_both_have_begun(*arguments, lazily):
        both.wait()
        return open_table(*arguments, lazily=lazily)

    monkeypatch.setattr(sources, "open_table", once_both_have_begun)
    tables = opened(engine, *map(source, kinds, ("old", "new")))
    assert [table.columns[0].name for table in tables] == ["old", "new"]


@pytest.mark.parametrize(("before", "after"), [("xlsx", "xlsx"), ("xlsx", "csv"), ("csv", "xlsx")])
def test_where_both_fail_the_error_is_the_first_one_s(before, after, engine):
    first, second = (workbook(data=[]) if kind == "xlsx" else text_file("") for kind in (before, after))
    with pytest.raises(TieoutError, match=re.escape(f"{first} is empty")):
        opened(engine, first, second)


def test_sheets_that_may_not_fit_together_are_read_in_turn(engine, monkeypatch):
    large = workbook(data=[["v", "w"], *[[1, 2]] * 5000])
    engine.most_mb, threads = 4, set()
    monkeypatch.setattr(sources, "open_table", lambda *_, lazily: threads.add(threading.current_thread()))
    opened(engine, large, large)
    assert threads == {threading.current_thread()}
