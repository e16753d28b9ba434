"""Telling replication lag from loss. The replica catches up while tieout waits."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pyarrow as pa
import pytest
from support.helpers import finding, raised, sqlite

import tieout
from tieout.databases import registry
from tieout.diff import recheck

SOURCE = [(1, "a"), (2, "b"), (3, "c"), (4, "d")]
REPLICA = [(1, "a"), (2, "old"), (4, "d"), (4, "d"), (9, "deleted")]
CATCHING_UP = [
    "update {} set v = 'b' where v = 'old'",
    "delete from {} where v in ('deleted', 'd')",
    "insert into {} values ('4', 'd')",
    "insert into {} values ('3', 'c')",
]


@pytest.fixture
def meanwhile(monkeypatch):
    """Things to do during the wait."""
    steps = []

    def sleep(seconds):
        assert seconds == 30
        while steps:
            steps.pop(0)()

    monkeypatch.setattr(recheck, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: 0))
    return steps


def change(source, *statements):
    def run():
        with closing(sqlite3.connect(source.split(":")[1])) as database:
            database.executescript(";".join(each.format("t") for each in statements))

    return run


@pytest.mark.parametrize("key", ["integer", "varchar(9)"])
@pytest.mark.parametrize("lost", [False, True])
def test_on_servers_only_the_differing_keys_are_read_again(postgres, server, meanwhile, capsys, key, lost):
    before, after = (
        each.table(f"id {key}, v varchar(9)", *(f"'{id}', '{v}'" for id, v in rows), database=database)
        for each, rows, database in ((postgres, SOURCE, "one"), (server, REPLICA, "two"))
    )
    statements = [each.format(after.rpartition(":")[2]) for each in CATCHING_UP[: 3 if lost else 4]]
    meanwhile += [lambda: server.run(*statements, database="two"), capsys.readouterr]
    result = tieout.verify(before, after, key="id", recheck=30, show_sql=True)
    assert f"4 differing keys after 30 s: {4 - lost} had caught up" in finding(result, "coverage").message
    assert (result.stats["missing_keys"], result.stats["rows_after"]) == (lost, 4 - lost)
    assert (result.verdict == "pass") != lost
    assert "9" in capsys.readouterr().err.partition(" in (")[2]


@pytest.mark.parametrize("keys", [("a", "A ", "it's", "b\\"), ("é", "É", "e", "😀")])
def test_a_listed_key_finds_its_row_however_it_is_spelt(postgres, server, meanwhile, capsys, keys):
    def rows(each, values):
        dialect = registry.find(each.scheme).dialect()
        return [f"{dialect.literal(key)}, {value}" for key, value in zip(keys, values, strict=True)]

    before = postgres.table("id varchar(9), v int", *rows(postgres, (1, 1, 1, 1)))
    after = server.table("id varchar(9), v int", *rows(server, (2, 3, 3, 3)), database="two")
    catch_up = f"update {after.rpartition(':')[2]} set v = 1 where v = 2"
    meanwhile += [lambda: server.run(catch_up, database="two"), capsys.readouterr]
    result = tieout.verify(before, after, key="id", recheck=30, show_sql=True)
    assert "4 differing keys after 30 s: 1 had caught up" in finding(result, "coverage").message
    assert result.facts.changed_rows == 3
    hash_queries = [line for line in capsys.readouterr().err.splitlines() if " as g, " in line]
    assert hash_queries
    assert all(" in (" in query for query in hash_queries)


def test_a_change_of_the_table_during_the_wait_is_no_deadlock(server, meanwhile, monkeypatch):
    monkeypatch.setattr(recheck, "LOCK_SECONDS", 1)
    before, after = server.table("id int primary key", "1"), server.table("id int primary key")
    waiting = {
        "postgresql": "select 1 from pg_locks where not granted",
        "mysql": "select 1 from information_schema.processlist where state like '%metadata lock'",
    }

    def truncate():
        change = pool.submit(server.run, f"truncate table {after.rpartition(':')[2]}")
        while not (change.done() or server.run(waiting[server.scheme])):
            time.sleep(0.01)

    meanwhile.append(truncate)
    with ThreadPoolExecutor() as pool, pytest.raises(tieout.TieoutError, match=r"(?i)timed out.*lock"):
        tieout.verify(before, after, recheck=30)


def test_only_what_differs_both_times_is_reported(meanwhile, any_size):
    before, after = sqlite("id, v", *SOURCE), sqlite("id, v", *REPLICA)
    meanwhile += [change(after, "insert into t values (3, 'c')", "update t set v = 'new lag' where id = 1")]
    result = tieout.verify(before, after, key="id", recheck=30)
    assert {"changed_values", "duplicate_keys", "new_keys"} <= raised(result)
    assert result.differing_rows()["id"].to_pylist() == [2, 4, 9]


def test_a_row_that_arrives_wrong_is_no_lag(meanwhile):
    before, after = sqlite("id integer primary key, v", *SOURCE), sqlite("id integer, v")
    meanwhile += [change(after, "insert into t values (1, 'a'), (2, 'b'), (3, 'c'), (4, 'D')")]
    assert tieout.verify(before, after, recheck=30).stats["missing_keys"] == 1


def test_a_key_that_is_spelt_anew_gives_no_verdict(meanwhile):
    before, after = sqlite("id, v", *SOURCE), sqlite("id, v", *SOURCE[1:])
    meanwhile += [change(side, "insert into t values (0.5, 'x')") for side in (before, after)]
    with pytest.raises(tieout.TieoutError, match="changed while waiting"):
        tieout.verify(before, after, key="id", recheck=30)


def test_what_cannot_be_rechecked_says_so(tieout_cli):
    before, after = sqlite("id, v", *SOURCE), sqlite("id, v", *SOURCE[1:])
    outcome = tieout_cli("compare", before, after, "--recheck", 3000)
    assert (outcome.code, "without a key" in outcome.out) == (1, True)
    with pytest.raises(tieout.TieoutError, match="reads both sides twice"):
        tieout.verify(pa.table({"id": [1]}).to_reader(), after, key="id", recheck=1)


def test_the_second_reading_keeps_a_sources_own_filter(server, meanwhile):
    before, after = (server.table("id integer, deleted integer", "1, 0", f"2, {flag}") for flag in (0, 1))
    url, _, table = after.rpartition("::")
    live = {"url": url, "table": table, "where": "deleted = 0"}
    result = tieout.verify(before, live, key="id", ignore="deleted", recheck=30)
    assert (result.verdict, result.stats["missing_keys"]) == ("block", 1)


OPEN = "st = 'open'"


def filtered(source, way):
    path = source.split(":")[1]
    own = {"own": {"table": "t", "where": OPEN}, "query": {"query": f"select * from t where {OPEN}"}}
    return {"sqlite": path, **own.get(way, {"table": "t"})}


@pytest.mark.parametrize("way", ["option", "own", "query"])
@pytest.mark.parametrize("second_row", [[], [(2, "open", 5)]], ids=["unique", "repeated"])
def test_a_row_that_left_the_filter_has_not_caught_up(meanwhile, way, second_row):
    sides = [sqlite("id, st, v", (1, "open", 1), (2, "open", v), *second_row) for v in (100, 999)]
    meanwhile += [change(side, "update t set st = 'closed' where v > 5") for side in sides]
    where = OPEN if way == "option" else None
    result = tieout.verify(*(filtered(side, way) for side in sides), key="id", where=where, recheck=30)
    assert (result.verdict, result.stats["changed_rows"]) == ("block", 1)


@pytest.mark.parametrize(("step", "verdict"), [("set st = 'closed'", "pass"), ("set st = 'closed', v = 0", "block")])
def test_a_row_that_leaves_the_filter_late_is_lag_if_it_is_equal(server, meanwhile, step, verdict):
    columns = "id int primary key, st varchar(9), v int"
    before, after = (server.table(columns, "1, 'open', 1", f"2, '{st}', 2") for st in ("closed", "open"))
    meanwhile.append(lambda: server.run(f"update {after.rpartition(':')[2]} {step} where id = 2"))
    assert tieout.verify(before, after, where=OPEN, recheck=30).verdict == verdict


def test_a_difference_in_the_filters_column_is_no_lag_though_that_is_ignored(meanwhile):
    before, after = (sqlite("id, st", (1, "open"), (2, st)) for st in ("open", "closed"))
    assert tieout.verify(before, after, key="id", ignore="st", where=OPEN, recheck=30).stats["missing_keys"] == 1
