"""A value that the table's own column would alter is rejected before it is written, in a dry run too."""

import re

import pyarrow as pa
import pytest
from support.helpers import text_file
from support.load_targets import KINDS, Database

import tieout

NOON = "2026-03-01 12:00:00"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# The column's type, the contract's, values that fit, and values that do not.
TYPED = [
    ("decimal(10,0)", "decimal", ["100", "-9999999999"], ["100.75", "0.000000001", "10000000000"]),
    ("decimal(5,2)", "integer", ["999"], ["1000"]),
    ("smallint", "decimal", ["7.00", "-32768"], ["7.5", "32768"]),
    ("integer", "text", ["7", "-7"], ["007", "+7", "7.0", "seven"]),
    ("real", "decimal", ["0.1", "1234.567", "16777216"], ["1234.56789", "16777217", "11000000000"]),
    ("float8", "decimal", ["1.14", "0.1"], ["12345678901.123456789"]),
    ("float8", "integer", [str(2**53), str(10**18)], [str(2**53 + 1), str(2**60), "123456789012345000"]),
    ("date", "timestamp", ["2026-03-01 00:00:00"], [NOON]),
    ("date", "text", ["2026-03-01"], ["2026-3-1", NOON]),
    ("float8", "text", ["0.5"], ["0.50"]),
    ("boolean", "integer", [], ["2"]),
    ("uuid", "text", [UUID.upper()], ["abc"]),
]
CASES = {
    "sqlite": [
        ("decimal(10,0)", "decimal", ["100.75", "3"], ["1234567890123456.78"]),
        ("integer", "text", ["7", "seven"], ["007", "7.0", "1e3"]),
        ("real", "integer", ["7", str(2**53)], [str(2**53 + 1)]),
        ("real", "text", ["1.5"], ["7", "1.50"]),
        ("real", "boolean", ["true"], []),
        ("", "text", ["007"], []),
        ("varchar(2)", "text", ["007"], []),
    ],
    "duckdb": [
        *TYPED,
        ("timestamp_s", "timestamp", [NOON], [f"{NOON}.5"]),
        ("enum('ok')", "text", ["ok"], ["OK"]),
        ("utinyint", "integer", ["255"], ["-1"]),
        ("integer[]", "text", ["[1,2]"], ["[1.5]"]),
    ],
    "postgres": [
        *TYPED,
        ("timestamptz(0)", "timestamp", [NOON], [f"{NOON}.5"]),
        ("numeric(3,-2)", "integer", ["1200"], ["1250"]),
        ("varchar(2)", "text", ["ab", "a "], ["abc", "ab "]),
        ("char(3)", "text", ["ab"], ["ab ", "abcd"]),
        ("name", "text", ["x" * 63], ["x" * 64]),
        ("money", "decimal", ["1234.50"], ["1.005"]),
        ("cents", "decimal", ["1.25"], ["1.255", "-1"]),
        ("int[]", "text", ["{1,2}"], ["{1, 2}"]),
        ("interval", "text", ["1 day"], ["24:00"]),
        ("jsonb", "text", ['{"b":1.0,"a":2}'], ['{"a":1,"a":2}', "{"]),
    ],
}


@pytest.fixture(params=KINDS)
def db(request):
    return Database(request.param, request)


def rejected(result):
    return [row.line for row in result.rows if row.outcome == "rejected"]


@pytest.mark.parametrize("only", ["decimal|smallint|real|float8|timestamptz", ""])
@pytest.mark.slow
def test_only_values_that_a_column_holds_as_they_are_get_written(db, only):
    """One table has every type, and each row has one value. A frame keeps the spaces that a text file would lose.

    A table with only the usual types is read back in another way than one that also has others.
    """
    cases = [case for case in CASES[db.kind] if not only or (re.match(only, case[0]) and case[1] != "text")]
    if db.kind == "postgres":
        db.run("create domain cents as numeric(10, 2) check (value > 0)")
    db.run(f"create table t (id bigint, {', '.join(f'c{n} {case[0]}' for n, case in enumerate(cases))})")
    contract = {"key": "id", "columns": {"id": "integer"} | {f"c{n}": case[1] for n, case in enumerate(cases)}}
    cells = [(n, value, value in bad) for n, (_, _, good, bad) in enumerate(cases) for value in good + bad]
    columns = {f"c{n}": [value if own == n else None for own, value, _ in cells] for n in range(len(cases))}
    file = pa.table({"id": list(range(len(cells))), **columns})
    fitting = sum(not is_bad for *_, is_bad in cells)
    for dry_run, inserted in ((True, fitting), (False, fitting), (False, 0)):
        result = tieout.load(file, db.target, contract=contract, dry_run=dry_run)
        found = [(cases[n][0], value) for line, (n, value, _) in enumerate(cells, 1) if line in rejected(result)]
        assert found == [(cases[n][0], value) for n, value, is_bad in cells if is_bad]
        assert not [row for row in result.rows if row.outcome != "rejected" or "refused it" in row.reasons[0]]
        assert (result.verdict, result.inserted, result.updated) == ("review", inserted, 0)


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_an_amount_that_would_be_rounded_leaves_the_old_one(kind, request):
    db = Database(kind, request)
    db.run("create table t (id int, n decimal(10,0))", "insert into t values (1, 100)")
    contract = {"key": "id", "columns": {"id": "integer", "n": "decimal"}}
    result = tieout.load(text_file("id,n\n1,100.75\n"), db.target, contract=contract)
    assert (result.verdict, db.rows()) == ("review", [("1", "100")])
    assert result.rows[0].reasons[0].startswith("n: '100.75' would become '101' in the table's ")


def test_a_code_is_not_added_again_with_each_run_as_a_number(db):
    db.run("create table t (id integer, n text)", "insert into t values (7, 'old')")
    contract = {"key": "id", "columns": {"id": "text", "n": "text"}}
    for _ in range(2):
        assert rejected(tieout.load(text_file("id,n\n007,new\n"), db.target, contract=contract)) == [2]
    assert db.rows() == [("7", "old")]


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_key_that_a_collation_takes_for_another_is_rejected(db, dry_run):
    if db.kind == "postgres":
        db.run("create extension if not exists citext schema public")
    type = "public.citext" if db.kind == "postgres" else "text collate nocase"
    db.run(f"create table t (id {type}, n text)", "insert into t values ('a', 'old')")
    contract = {"key": "id", "columns": {"id": "text", "n": "text"}}
    result = tieout.load(text_file("id,n\nA,1\nb,2\nB,3\n"), db.target, contract=contract, dry_run=dry_run)
    assert {row.line: row.reasons for row in result.rows} == {
        2: ("the table takes its key for the same as 'a', which it has",),
        4: ("the table takes its key for the same as that of line 3",),
    }
    assert db.rows() == [("a", "old"), *[("b", "2")] * (not dry_run)]


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_two_spellings_of_one_uuid_are_one_key(kind, request):
    db = Database(kind, request)
    db.run("create table t (id uuid, n text)")
    contract = {"key": "id", "columns": {"id": "text", "n": "text"}}
    result = tieout.load(text_file(f"id,n\n{UUID},1\n{UUID.upper()},2\n"), db.target, contract=contract)
    assert (rejected(result), db.rows()) == ([3], [(UUID, "1")])


def test_sqlite_gives_an_empty_cell_no_rowid_and_knows_strict_tables(request):
    db = Database("sqlite", request)
    db.run("create table t (id any, n integer primary key, m int) strict")
    contract = {"key": "id", "columns": {"id": "text", "n": "integer", "m": "text"}}
    file = text_file("id,n,m\n007,1,1\n008,,1\n009,3,x\n")
    assert rejected(tieout.load(file, db.target, contract=contract, dry_run=True)) == [3, 4]
    assert (rejected(tieout.load(file, db.target, contract=contract)), db.rows()) == ([3, 4], [("007", "1", "1")])


EMAILS = {"key": "id", "columns": {"id": "integer", "email": "text"}}


def with_more_columns(kind, request):
    db = Database(kind, request)
    db.run(
        "create table t (id bigint primary key, email text, store integer not null, name text not null)",
        "insert into t values (1, 'a', 7, 'Ann'), (2, 'b', 8, 'Bob')",
    )
    return db


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_needs_no_value_for_other_columns_that_are_not_null(kind, request):
    db = with_more_columns(kind, request)
    result = tieout.load(text_file("id,email\n1,x\n2,b\n"), db.target, contract=EMAILS)
    assert (result.verdict, result.updated, result.unchanged) == ("pass", 1, 1)
    assert db.rows() == [("1", "x", "7", "Ann"), ("2", "b", "8", "Bob")]


@pytest.mark.parametrize("kind", KINDS)
def test_new_rows_among_updates_are_rejected_if_a_column_would_have_no_value(kind, request):
    db, file = with_more_columns(kind, request), text_file("id,email\n3,y\n1,x\n3,z\n1,x\n")
    rehearsed = tieout.load(file, db.target, contract=EMAILS, dry_run=True)
    for result in (rehearsed, tieout.load(file, db.target, contract=EMAILS, plan=rehearsed.plan)):
        assert (result.verdict, result.inserted, result.updated, result.unchanged) == ("review", 0, 1, 0)
        assert [(row.line, row.outcome) for row in result.rows] == [(2, "rejected"), (4, "rejected"), (5, "duplicate")]
        assert result.rows[0].reasons[0].endswith("what a new row needs: 'store', 'name'")
    assert db.rows() == [("1", "x", "7", "Ann"), ("2", "b", "8", "Bob")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("contract", [EMAILS, {"columns": EMAILS["columns"]}])
def test_a_file_of_new_rows_alone_is_an_error_if_a_column_would_have_no_value(kind, contract, request):
    db = with_more_columns(kind, request)
    with pytest.raises(tieout.TieoutError, match="needs a value for 'store', 'name', which are not in the contract"):
        tieout.load(text_file("id,email\n3,y\n"), db.target, contract=contract)
    assert (len(db.rows()), tieout.runs(db.target)) == (2, [])


@pytest.mark.server
def test_a_trigger_may_fill_a_column_that_is_not_null(request):
    db = Database("postgres", request)
    db.run(
        "create table t (id bigint, email text, words tsvector not null, size integer not null)",
        "create trigger words before insert or update on t for each row"
        " execute function tsvector_update_trigger('words', 'pg_catalog.english', 'email')",
        "create function size() returns trigger language plpgsql"
        " as $$ begin new.size = length(new.email); return new; end $$",
        "create trigger size before update on t for each row execute function size()",
    )
    file = text_file("id,email\n1,cats\n2,\n")
    with pytest.raises(tieout.TieoutError, match="needs a value for 'size', which"):
        tieout.load(file, db.target, contract=EMAILS)
    db.run("create trigger first_size before insert on t for each row execute function size()")
    result = tieout.load(file, db.target, contract=EMAILS)
    assert (result.verdict, result.inserted, result.rejected) == ("review", 1, 1)
    assert '"size"' in result.rows[0].reasons[0]
    assert db.rows() == [("1", "cats", "'cat':1", "4")]
