"""The short way to a load's proof: it serves where all is well, and nowhere else."""

import pytest
from support.helpers import text_file
from support.load_targets import Database

import tieout
from tieout.databases.writer import writer_for

COLUMNS = {"id": "integer", "n": "integer", "m": "integer", "d": {"type": "decimal", "places": 2}}
COLUMNS |= {"day": "date", "moment": "timestamp", "flag": "boolean", "t": "text", "u": "text"}
CONTRACT = {"key": "id", "columns": COLUMNS}
ROWS = [
    "1,5,7,12.50,2026-03-01,2026-03-01 12:00:00.000001,true,paid,open",
    f"2,-1,0,-0.01,1969-12-31,1969-12-31 23:59:59.999999,false,{'é' * 300}a,x",
    "3,,,,,,,,",
    "4,-9223372036854775808,9223372036854775807,0,1000-01-01,9999-12-31 23:59:59.999999,t,a,b",
    *(f"{n},0,0,0,1970-01-01,1970-01-01,f,{'abcdefghijk' * 30:.{n}}," for n in (*range(5, 40), 240, 241)),
]
FAULTS = [
    "n = n + 4294967296 where id = 1",
    "n = 0 where id = 2",
    "n = m, m = n where id = 1",
    "n = 4 - n where id in (1, 2)",  # a swap between rows
    "n = 0 where id = 3",
    "m = null where id = 2",
    "d = -d where id = 2",
    "day = 'infinity' where id = 3",
    "day = day + 1 where id = 2",
    "moment = moment + interval '1 microsecond' where id = 2",
    "flag = false where id = 3",
    "t = 'PAID' where id = 1",
    "t = t || ' ' where id = 12",
    "t = '' where id = 3",
    "t = u, u = t where id = 1",
    "t = left(t, 300) || 'b' where id = 2",
    "t = md5(t) where id = 2",
    "id = 99 where id = 3",
]


@pytest.fixture(params=["duckdb", "postgres"])
def db(request):
    return Database(request.param, request)


def load(db, rows=ROWS, **options):
    return tieout.load(text_file("\n".join([",".join(COLUMNS), *rows])), db.target, contract=CONTRACT, **options)


def test_a_faithful_table_is_not_fetched(db, monkeypatch):
    monkeypatch.setattr(type(writer_for(db.target)), "read", lambda *_: pytest.fail("the rows were fetched"))
    first, again = load(db, batch_rows=7), load(db)
    assert (first.verdict, first.loaded, first.inserted, first.table_rows) == ("pass", *[len(ROWS)] * 3)
    assert (again.verdict, again.unchanged) == ("pass", len(ROWS))


@pytest.mark.slow
def test_no_smallest_fault_has_the_checksum(db):
    load(db)
    for fault in FAULTS:
        db.run(f"update t set {fault}")
        mended = load(db)
        assert mended.inserted + mended.updated == 1 + (" in " in fault), fault
        db.run("delete from t where id = 99")


def test_a_collation_hides_no_change(request):
    db = Database("duckdb", request)
    db.run("create table t (id bigint, t varchar collate nocase)", "insert into t values (1, 'PAID')")
    contract = {"key": "id", "columns": {"id": "integer", "t": "text"}}
    assert tieout.load(text_file("id,t\n1,paid\n"), db.target, contract=contract).updated == 1


@pytest.mark.parametrize(
    ("written", "held"),
    [("12.50", "12.501"), ("12.50", "'NaN'"), (f"{2**64 // 100}.{2**64 % 100 + 1}", "0.01")],
)
@pytest.mark.server
def test_a_first_load_notices_a_decimal_that_only_its_number_equals(written, held, request):
    db = Database("postgres", request)
    db.run(
        "create table t (id bigint, d numeric)",
        f"create function f() returns trigger language plpgsql as $$ begin new.d = {held}; return new; end $$",
        "create trigger f before insert on t for each row execute function f()",
    )
    contract = {"key": "id", "columns": {"id": "integer", "d": COLUMNS["d"]}}
    result = tieout.load(text_file(f"id,d\n1,{written}\n"), db.target, contract=contract)
    assert (result.verdict, result.altered) == ("block", 1)
