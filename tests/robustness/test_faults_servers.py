"""Real servers that die, hang, or have their tables changed, in the middle of a comparison."""

import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import faults
from support.conformance import through_sqlalchemy
from support.faults import files_up_to, wait_until
from support.helpers import parquet

import tieout
from tieout.databases import connection, rows, waiting
from tieout.databases.postgres import write_session


def slow(server, seconds=60):
    sleep = f"pg_sleep({seconds})::text" if server.scheme == "postgresql" else f"sleep({seconds})"
    return f"{server.url()}::select id, {sleep} as v from {server.table('id int', '1').rpartition('::')[2]}"


def sleepers(server):
    if server.scheme == "postgresql":
        return [pid for (pid,) in server.run("select pid from pg_stat_activity where wait_event = 'PgSleep'")]
    return server.run("select id from information_schema.processlist where state = 'User sleep'")


def sessions(server):
    if server.scheme == "postgresql":
        return server.run("select pid from pg_stat_activity where usename = 'reader'")
    return server.run("select id from information_schema.processlist where user = 'reader'")


def processes(server):
    """Those that serve a sleeping statement, once there is one."""
    sleeping = wait_until(lambda: sleepers(server))
    return [server._process.pid, *(sleeping if server.scheme == "postgresql" else ())]


@contextmanager
def frozen(pids):
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def compared(source):
    return waiting.in_background(lambda: tieout.verify(source, parquet({"id": [1], "v": ["0"]}), strategy="stream"))


def test_a_server_that_hangs_is_given_up_and_its_session_ends(server, monkeypatch):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 1)
    monkeypatch.setattr(waiting, "MOST_UNANSWERED", 1)
    result = compared(slow(server))
    pids = processes(server)
    monkeypatch.setattr(waiting, "CONNECT_SECONDS", 2)
    with frozen(pids):
        with pytest.raises(tieout.TieoutError, match="has stopped answering"):
            result.result(100)
        with pytest.raises(tieout.TieoutError, match="timed out"):
            compared(f"{server.url()}::t").result(100)
    if server.scheme == "mysql":  # it could not log in to say so, whereas PostgreSQL's request has been waiting
        server.run(*(f"kill query {number}" for (number,) in sleepers(server)))
    wait_until(lambda: not sessions(server))


def test_a_slow_statement_is_waited_for(server, monkeypatch):
    asked, answers = [], connection.Database.responds
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 1)
    monkeypatch.setattr(waiting, "MOST_UNANSWERED", 1)
    monkeypatch.setattr(connection.Database, "responds", lambda database: asked.append(1) or answers(database))
    assert compared(slow(server, 2)).result(100).stats["rows_before"] == 1
    assert asked


def test_a_server_that_is_killed_in_the_middle_of_its_rows(server, monkeypatch):
    with type(server)() as doomed:
        numbers = "generate_series(1, 3000000) as seq" if server.scheme == "postgresql" else "seq_1_to_3000000"
        take, alive = rows._Arrival.take, [doomed._process.pid]

        def kill_then_take(arrival, batch):
            if alive and doomed.scheme == "postgresql":
                alive[:0] = [pid for (pid,) in sessions(doomed)]
            while alive:
                os.kill(alive.pop(), signal.SIGKILL)
            take(arrival, batch)

        monkeypatch.setattr(rows._Arrival, "take", kill_then_take)
        with pytest.raises(tieout.TieoutError, match="the connection was lost"):
            compared(f"{doomed.url()}::select seq as id, repeat('x', 100) as v from {numbers}").result(100)


@pytest.mark.parametrize("fault", ["hangs", "drops the connection", "signal"])
def test_a_load_whose_server_fails_is_finished_by_the_next(postgres, monkeypatch, fault):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 1)
    monkeypatch.setattr(waiting, "MOST_UNANSWERED", 1)
    name = postgres.table("id bigint primary key").rpartition("::")[2]
    postgres.run(f"alter table {name} add constraint slow check (id < 3 or pg_sleep(600) is not null)")
    Path("a.csv").write_text("id\n1\n2\n3\n")
    Path("c.yml").write_text("key: [id]\ncolumns: {id: {type: integer}}")
    target = f"{postgres.admin_url()}::{name}"

    def load():
        return tieout.load("a.csv", target, contract="c.yml", batch_rows=2)

    if fault == "signal":
        with faults.started("load", "a.csv", target, "--contract", "c.yml", "--batch-rows", 2) as process:
            processes(postgres)
            process.terminate()
            assert faults.ended(process) == (2, "tieout: interrupted\n")
    else:
        result, pids = waiting.in_background(load), processes(postgres)
        monkeypatch.setattr(waiting, "CONNECT_SECONDS", 2)
        if fault != "hangs":
            postgres.run(f"select pg_terminate_backend({pids.pop()})")
        with frozen(pids * (fault == "hangs")), pytest.raises(tieout.TieoutError, match=r"answering|cannot load"):
            result.result(100)
    wait_until(lambda: not sleepers(postgres))
    monkeypatch.setattr(waiting, "CONNECT_SECONDS", 100)
    postgres.run(f"alter table {name} drop constraint slow")
    again = load()
    assert (again.passed, again.skipped_batches, again.table_rows) == (True, 1, 3)


def test_no_room_for_a_servers_rows_ends_its_statement(server, monkeypatch):
    monkeypatch.setattr(rows, "_PART_BYTES", 1)
    endless = (
        "(select generate_series(1, 2000000000) as seq) s" if server.scheme == "postgresql" else "seq_1_to_2000000000"
    )
    with files_up_to(10_000), pytest.raises(tieout.TieoutError, match="no room for scratch files"):
        compared(f"{server.url()}::select seq as id, repeat('x', 100) as v from {endless}").result(100)
    wait_until(lambda: not sessions(server))


def test_a_signal_cancels_the_statements_of_every_worker(postgres, mariadb):
    tables = [f"- {{name: {each.scheme}, before: '{slow(each, 600)}', after: a.csv}}\n" for each in (postgres, mariadb)]
    Path("tieout.yml").write_text("tables:\n" + "".join(tables))
    Path("a.csv").write_text("id,v\n1,0\n")
    with faults.started("run", "-j", "2") as process:
        wait_until(lambda: sleepers(postgres) and sleepers(mariadb))
        process.terminate()
        assert faults.ended(process) == (2, "tieout: interrupted\n")
    wait_until(lambda: not sessions(postgres) and not sessions(mariadb))


@pytest.mark.parametrize("changed", ["postgres", "mariadb"])
@pytest.mark.parametrize("change", ["delete from {} where id = 0", "truncate {}"])
def test_a_table_that_changes_between_passes_is_judged_as_it_was(postgres, mariadb, monkeypatch, changed, change):
    one, other = (postgres, mariadb) if changed == "postgres" else (mariadb, postgres)
    same = [f"{n}, 1" for n in range(1, 300)]
    before, after = other.table("id int, v int", *same), one.table("id int, v int", "0, 1", *same)
    name, read, passes = after.rpartition("::")[2], connection.Database.read, []

    def change_then_read(database, sql, *more):
        if name in sql and ("group by" in sql or passes):
            passes.append(sql)
            if len(passes) == 2:
                impatient = "set lock_timeout = 50" if one is postgres else "set lock_wait_timeout = 0"
                with suppress(Exception):  # a TRUNCATE must wait for the comparison
                    one.run(impatient, change.format(name))
        read(database, sql, *more)

    monkeypatch.setattr(connection.Database, "read", change_then_read)
    result = tieout.verify(before, after, key="id", strategy="checksum")
    assert len(passes) > 1
    assert result.differing_rows().select(["diff_status", "id"]).to_pylist() == [{"diff_status": "new", "id": 0}]


@pytest.mark.parametrize(
    ("engine", "moment"), [("postgres", 0), ("postgres", 0.5), ("mariadb", 0.8), ("snowflake", 0.5)]
)
def test_a_server_that_hangs_behind_another_driver_is_given_up(request, monkeypatch, engine, moment):
    """It falls silent after this share of the messages that a whole comparison sends."""
    server = request.getfixturevalue(engine)
    table, port = server.table("id int", "1"), server.port

    def through(relay):
        monkeypatch.setenv("SNOWFLAKE_PORT", str(relay.port))
        source = through_sqlalchemy(table.replace(f":{port}/", f":{relay.port}/"))
        return waiting.in_background(lambda: tieout.verify(source, parquet({"id": [1]}))).result(100)

    with faults.Relay(port) as whole:
        assert through(whole).verdict == "pass"
    for name in ("QUIET_SECONDS", "CONNECT_SECONDS", "MOST_UNANSWERED"):
        monkeypatch.setattr(waiting, name, 1)
    with (
        faults.Relay(port, whole.messages * moment) as cut,
        pytest.raises(tieout.TieoutError, match="stopped answering"),
    ):
        through(cut)


def load_through(pooler, postgres, **options):
    name = postgres.table("id bigint primary key").rpartition("::")[2]
    Path("a.csv").write_text("id\n1\n2\n3\n")
    Path("c.yml").write_text("key: [id]\ncolumns: {id: {type: integer}}")
    return tieout.load("a.csv", f"{pooler.admin_url()}::{name}", contract="c.yml", **options)


@pytest.mark.parametrize("pooler", ["pool_mode=session"], indirect=True)
def test_a_load_through_a_pooler_of_sessions(pooler, postgres):
    assert load_through(pooler, postgres).passed


@pytest.mark.parametrize(
    "pooler", ["pool_mode=transaction", "pool_mode=transaction server_round_robin=1"], indirect=True
)
def test_a_pooler_of_transactions_is_refused_and_its_sessions_stay_as_they_were(pooler, postgres):
    with pooler.connect() as one, pooler.connect() as other, one.transaction(), other.transaction():
        pass  # the pool now has two sessions
    for dry_run in (False, True):
        with pytest.raises(tieout.TieoutError, match="pooler in transaction mode"):
            load_through(pooler, postgres, dry_run=dry_run)
    assert not postgres.run("select 1 from pg_locks where locktype = 'advisory'")
    asked = "select current_setting('synchronous_commit'), current_setting('transaction_read_only')"
    assert pooler.run(asked) == pooler.run(asked) == [("on", "off")]


@pytest.mark.parametrize("pooler", ["pool_mode=transaction server_reset_query_always=1"], indirect=True)
def test_a_load_writes_nothing_once_its_session_is_another(pooler, postgres, monkeypatch):
    monkeypatch.setattr(write_session, "_POOLER_CHECKS", 0)
    with pytest.raises(tieout.TieoutError, match="pooler in transaction mode"):
        load_through(pooler, postgres)
