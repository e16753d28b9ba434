"""Each batch is proven inside its transaction: one that the database meddles with is rolled back."""

import json

import pytest
from support.helpers import text_file
from support.load_targets import Database

import tieout
from tieout.loading.proof import Prover

CONTRACT = {"key": "id", "columns": {"id": "integer", "n": "integer"}}
FILE = "id,n\n1,1\n2,2\n3,3\n"
OLD = [("7", "7"), ("8", "8")]
# What a trigger does when row 2 has been written, and what the load then says.
MEDDLING = [
    ("delete from t where id in (7, 8)", "removed 2 other rows"),
    ("delete from t where id = 1", "removed 1 other row"),
    ("update t set own = 'x' where id = 7", "changed 1 other row"),
    ("update t set id = 9 where id = 7", "removed 1 other row and added 1 other row"),
    ("delete from t where id = 7; insert into t values (9, 9, null)", "removed 1 other row and added 1 other row"),
    ("update t set own = 'x' where id in (2, 7)", "changed 1 other row"),
    ("update t set n = 0 where id = 2", "did not hold 1 row as written"),
    ("delete from t where id = 2", "did not hold 1 row as written"),
    ("insert into t values (2, 0, null)", "did not hold 1 row as written"),
]


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return filled(request.param, request)


@pytest.fixture
def pg(request):
    return filled("postgres", request)


@pytest.fixture
def no_scan(monkeypatch):
    monkeypatch.setattr(Prover, "_write_scanned", lambda *_: pytest.fail("the whole table was scanned"))


def filled(kind, request, table="create table t (id bigint, n bigint, own text)"):
    db = Database(kind, request)
    db.run(table, "insert into t values (7, 7, null), (8, 8, null)")
    return db


def load(db, file=FILE, contract=CONTRACT, **options):
    return tieout.load(text_file(file), db.target, contract=contract, **({"batch_rows": 1} | options))


def trigger(db, body, event="after insert", when="new.n = 2", deferred=False):
    name = event.replace(" ", "_")
    if db.kind == "sqlite":
        db.run(f"create trigger {name} {event} on t when {when} begin {body}; end")
        return
    kind, late = ("constraint trigger", "initially deferred") if deferred else ("trigger", "")
    db.run(
        f"create function {name}() returns trigger language plpgsql set search_path from current"
        f" as $$ begin {body}; return new; end $$",
        f"create {kind} {name} {event} on t {late} for each row when ({when}) execute function {name}()",
    )


def assert_stopped_at_row_2(db, result, said, old=OLD):
    assert (result.verdict, result.stopped) == ("block", f"while line 3 was written, the database {said}")
    assert (result.loaded, result.inserted, result.unchanged) == (1, 1, 0)
    assert result.not_written + result.missing + result.altered == 2
    assert db.rows("id, n") == [("1", "1"), *old]


@pytest.mark.parametrize(("body", "said"), MEDDLING)
def test_a_batch_that_a_trigger_meddles_with_is_rolled_back(db, body, said):
    trigger(db, body)
    assert_stopped_at_row_2(db, load(db), said)
    assert (set(db.rows("own")), tieout.runs(db.target)[0].verdict) == ({("None",)}, "block")


@pytest.mark.server
def test_a_deferred_trigger_is_found_out_before_the_commit(pg):
    trigger(pg, "delete from t where id = 7", deferred=True)
    assert_stopped_at_row_2(pg, load(pg), "removed 1 other row")


@pytest.mark.parametrize(
    ("body", "outcome", "reason"),
    [
        ("return null", "missing", "the database has no row with this key"),
        ("new.n = 0", "altered", "n: written as '2', but the database holds '0'"),
    ],
)
@pytest.mark.server
def test_a_row_that_is_dropped_or_altered_on_its_way_in_is_named(pg, body, outcome, reason):
    trigger(pg, body, "before insert")
    result = load(pg)
    assert_stopped_at_row_2(pg, result, "did not hold 1 row as written")
    assert [(row.key, row.outcome, row.reasons) for row in result.rows] == [(("2",), outcome, (reason,))]


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("do instead nothing", "did not hold 1 row as written"),
        ("do also delete from t where id = 7", "removed 1 other row"),
    ],
)
@pytest.mark.server
def test_a_rule_is_found_out(pg, rule, said):
    pg.run(f"create rule r as on insert to t where new.id = 2 {rule}")
    assert_stopped_at_row_2(pg, load(pg), said)


@pytest.mark.server
def test_a_default_that_deletes_is_found_out(pg):
    pg.run(
        "create function f() returns text language sql set search_path from current"
        " as 'delete from t where id = 7 and exists (select from t where id = 1) returning null'",
        "alter table t alter own set default f()",
    )
    assert_stopped_at_row_2(pg, load(pg), "removed 1 other row")


def test_an_update_that_a_trigger_drops_is_not_counted(db):
    trigger(db, "select raise(ignore)" if db.kind == "sqlite" else "return null", "before update")
    result = load(db, "id,n\n7,2\n")
    assert (result.verdict, result.altered, result.updated, result.overwritten) == ("block", 1, 0, [])


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_cascade_into_other_rows_is_rolled_back(kind, request):
    db = Database(kind, request)
    db.run("create table t (id int, n int unique, parent int references t (n) on update cascade)")
    db.run("insert into t values (7, 7, null), (8, 8, 7)")
    assert "changed 1 other row" in load(db, "id,n\n7,2\n").stopped
    assert db.rows() == [("7", "7", "None"), ("8", "8", "7")]


def test_a_sqlite_trigger_that_replaces_a_row_unseen_is_found_out(request):
    db = filled("sqlite", request, "create table t (id bigint, n bigint, own text unique)")
    db.run("update t set own = 'x' where id = 7")
    trigger(db, "update or replace t set own = 'x' where id = 2")
    assert_stopped_at_row_2(db, load(db), "removed 1 other row")


def test_audit_and_updated_at_triggers_load_without_a_scan(db, no_scan):
    db.run("create table audit (id bigint)")
    stamp = "insert into audit values (new.id); update t set own = 'now' where id = new.id"
    trigger(db, stamp, when="new.id > 0")
    trigger(db, stamp, "after update of n", when="new.id > 0")
    result = load(db, FILE + "7,0\n8,8\n", batch_rows=4)
    assert (result.verdict, result.inserted, result.updated) == ("pass", 3, 1)
    assert (db.rows("own"), db.run("select count(*) from audit")) == ([("None",), *[("now",)] * 4], [(4,)])


def test_a_sqlite_table_without_rowid_is_watched(request, no_scan):
    db = filled("sqlite", request, "create table t (id bigint primary key, n bigint, own text) without rowid")
    trigger(db, "update t set own = 'now' where id = new.id")
    assert load(db, FILE + "7,0\n").passed


@pytest.mark.server
def test_rows_may_move_between_partitions(request, no_scan):
    db = Database("postgres", request)
    db.run(
        "create table t (id bigint, n bigint, own text) partition by range (n)",
        "create table low partition of t for values from (0) to (5)",
        "create table high partition of t default",
        "insert into t values (7, 7), (8, 8)",
    )
    assert load(db, "id,n\n7,1\n").passed
    trigger(db, "new.own = 'now'", "before update", when="true")
    assert load(db, FILE + "8,1\n", batch_rows=9).passed


@pytest.mark.server
def test_a_trigger_on_one_partition_is_found_out(request):
    db = Database("postgres", request)
    db.run(
        "create table t (id bigint, n bigint) partition by range (n)",
        "create table every partition of t default",
        "create function f() returns trigger language plpgsql as $$ begin new.n = 0; return new; end $$",
        "create trigger f before insert on every for each row execute function f()",
    )
    assert (load(db).verdict, db.rows()) == ("block", [])


@pytest.mark.server
def test_a_view_that_hides_a_new_row_is_found_out(pg):
    pg.run("alter table t rename to base", "create view t as select * from base where n <> 2")
    assert_stopped_at_row_2(pg, load(pg), "did not hold 1 row as written")
    assert pg.run("select count(*) from base") == [(3,)]


@pytest.mark.parametrize("source", ["values (1)", "select 1 from t limit 1"])
def test_a_duckdb_table_with_an_audit_trigger_loads(source, request):
    if "from t" not in source:
        request.getfixturevalue("no_scan")
    db = filled("duckdb", request)
    db.run(
        "create table audit (n int)",
        f"create trigger x after insert on t for each statement insert into audit {source}",
    )
    assert (load(db, FILE + "7,0\n", batch_rows=9).verdict, db.run("from audit")) == ("pass", [(1,)])


def test_rows_without_a_key_are_proven_too(db):
    trigger(db, "delete from t where id = 7")
    result = load(db, contract={"columns": CONTRACT["columns"]})
    assert_stopped_at_row_2(db, result, "removed 1 other row")


def test_the_command_says_what_stands_and_a_rerun_does_the_rest(request, tieout_cli):
    db = filled("sqlite", request)
    trigger(db, "select raise(ignore)", "before insert")
    command = "load", text_file(FILE), db.target, "--contract", text_file(json.dumps(CONTRACT)), "--batch-rows", "1"
    done = tieout_cli(*command)
    said = ("3 rows in ≠ 1 loaded", "line 3: 2", "rolled back", "Not loaded: 2 good rows", "BLOCK  Stopped")
    assert (done.code, [words for words in said if words not in done.out]) == (1, [])
    db.run("drop trigger before_insert")
    assert "2 inserted, 0 updated, 1 unchanged" in tieout_cli(*command).out
