"""Faults that other tools have had between PostgreSQL and MySQL. Every strategy must give the right answer."""

import pytest
from support import servers
from support.conformance import by_every_strategy
from support.helpers import raised
from support.routes import tune

pytestmark = pytest.mark.server

P, M = "postgres", "mariadb"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
HUGE = "1" + "0" * 45

# fmt: off
# Each side's server, type and values, and the rows that differ.
VALUES = {
    "sign": (P, "numeric", "5; 7", P, "numeric", "-5; 7", [1]),
    "halves": (P, "bigint", "0", P, "bigint", "4294967297", [1]),
    "folded times": (P, "timestamp", "'2000-01-01'; '2000-01-01'", P, "timestamp", "'2000-01-01 01:11:34.967297'; '2000-01-01'", [1]),
    "scaled": (P, "numeric(9,2)", "1; 2; 0", P, "numeric(9,2)", "10000; -2; null", [1, 2, 3]),
    "swap in one engine": (P, "int", "1; 2", P, "int", "2; 1", [1, 2]),
    "xor": (M, "int", "10; 10; 10; 10", M, "int", "20; 20; 20; 20", [1, 2, 3, 4]),
    "swap": (P, "int", "1; 2", M, "int", "2; 1", [1, 2]),
    "unconstrained": (P, "numeric", f"1.10; 1.5; {HUGE}.1; 1e-50; 'NaN'", P, "numeric", f"1.40; 1.500; {HUGE}.2; 0; 'NaN'", [1, 3, 4]),
    "65 digits": (P, "numeric", f"{HUGE}.5; {HUGE}; 100", M, "decimal(65,5)", f"{HUGE}.5; {HUGE}.00001; 100", [2]),
    "places": (P, "numeric(5,2)", "-0.31; 0.00; 0.4; 10", M, "decimal(9,4)", "-0.31; 0.00; 0.4; 1", [4]),
    "decimal NaN": (P, "numeric(5,2)", "'NaN'; 'NaN'; 1", P, "numeric(5,2)", "'NaN'; null; 2", [2, 3]),
    "floats": (P, "float8", "0.125; 0.375; 2.5; 1e-7; 1e21; 5e-324", M, "double", "0.125; 0.375; 2.5; 1e-7; 1e21; 5e-324", []),
    "float edges": (P, "float8", "'NaN'; 'NaN'; 'inf'; '-0'; 0.3; 2e6", P, "float8", "'NaN'; null; '-inf'; 0; 0.30000000000000004; 3e6", [2, 3, 6]),
    "float32": (M, "float", "0.1; 1234567; 0.123456789", P, "float8", "0.1; 1234568; 0.123456789", [2, 3]),
    "float and exact": (P, "float8", "19.99; 9007199254740992", M, "decimal(20,2)", "19.99; 9007199254740993", [2]),
    "collation": (M, "varchar(9)", "'Ann'; 'a'; 'b'", M, "varchar(9)", "'ann'; 'a '; 'b'", [1, 2]),
    "line feed": (P, "text", "E'a\\n'", M, "text", "'a'", [1]),
    "NUL": (M, "text", "x'610062'; x'6100'; x'00'", M, "text", "x'610063'; 'a'; x'00'", [1, 2]),
    "CHAR": (P, "char(4)", "'a'; 'a'", M, "varchar(4)", "'a'; 'a   '", [2]),
    "zones": (P, "timestamptz", "'2024-01-01 09:00+02'; '2024-01-01 07:00Z'; '2024-01-01 02:00-05'", M, "datetime", "'2024-01-01 07:00'; '2024-01-01 07:00'; '2024-01-01 07:00'", []),
    "midnight": (P, "date", "'2024-01-01'; '2024-01-01'", M, "datetime", "'2024-01-01'; '2024-01-01 12:00'", [2]),
    "zero dates": (M, "date", "'0000-00-00'; null; '2024-00-09'", P, "date", "'1970-01-01'; null; null", [1, 3]),
    "zero times": (M, "datetime", "'0000-00-00'; '0000-00-00'; '2024-01-01'", M, "datetime(3)", "'0000-00-00'; null; '2024-01-01'", [2]),
    "infinity": (P, "timestamp", "'9999-12-31'; '2300-01-01'; 'infinity'; 'infinity'; 'infinity'", P, "timestamptz", "'9999-12-31Z'; '2300-01-01Z'; 'infinity'; null; '-infinity'", [4, 5]),
    "BC": (P, "date", "'0044-03-15 BC'; '0044-03-15 BC'; 'infinity'", P, "date", "'0044-03-15 BC'; '0044-03-15'; 'infinity'", [2]),
    "times": (P, "time", "'09:00'; '24:00'; '09:00:00.5'; null", M, "time(6)", "'09:00'; '24:00'; '09:00:00.500001'; '838:59:59'", [3, 4]),
    "intervals": (P, "interval", "'1 month'; '1 day 2 hours'", P, "interval", "'30 days'; '1 day 2 hours'", [1]),
    "JSON": (P, "jsonb", """'{"a":1,"b":2}'; '[1,2]'; 'null'; '1.0'""", M, "json", """'{"b":2,"a":1}'; '[2,1]'; null; '1'""", [2, 3]),
    "arrays": (P, "int[]", "'{{1},{2}}'; '{}'; '{null}'; '[0:0]={1}'; '{1,2}'", P, "int[]", "'{{1,2}}'; null; '{}'; '{1}'; '{1,2}'", [1, 2, 3, 4]),
    "array and JSON": (P, "text[]", "'{a,b}'; '{a,b}'", M, "json", """'["a", "b"]'; '["a,b"]'""", [2]),
    "enum": (M, "enum('a','b')", "'a'; 'b'", P, "text", "'a'; 'B'", [2]),
    "unsigned": (M, "bigint unsigned", f"1; {2**63}; {2**64 - 1}", P, "bigint", f"1; {-2**63}; -1", [2, 3]),
    "zerofill": (M, "int(5) zerofill", "1; 2", P, "int", "1; 3", [2]),
    "tinyint": (M, "tinyint(1)", "0; 1; 6", P, "boolean", "false; true; true", [3]),
    "bit": (M, "bit(1)", "0; 1; 1", P, "boolean", "false; true; false", [3]),
    "UUID": (P, "uuid", f"'{UUID}'; '{UUID}'", M, "uuid", f"'{UUID}'; '{UUID[:-1]}2'", [2]),
    "UUID text": (P, "uuid", f"'{UUID}'; null; '{UUID}'", M, "varchar(36)", f"upper('{UUID}'); ''; 'guest7'", [2, 3]),
    "UUID bytes": (P, "uuid", f"'{UUID}'; null", M, "varbinary(16)", f"x'{UUID.replace('-', '')}'; ''", [2]),
    "number text": (M, "varchar(9)", "'2134'; '02134'", P, "int", "2134; 2134", [2]),
    "no rule": (P, "inet", "'10.0.0.1'; '10.0.0.0/8'", P, "inet", "'10.0.0.1'; '10.0.0.0/9'", [2]),
    "addresses": (P, "inet", "'10.0.0.1'; '::1'; '10.0.0.0/8'; '10.0.0.1/8'", M, "text", "'10.0.0.1'; '::1'; '10.0.0.0/8'; '10.0.0.1'", [4]),
    "money": (P, "money", "1.50; 2", M, "decimal(9,2)", "1.5; 2.01", [2]),
    "geometry": (M, "point", "point(1, 2); point(1, 2)", M, "point", "point(1, 2); point(1, 3)", [2]),
}
# fmt: on


@pytest.fixture(autouse=True)
def as_for_large_tables(monkeypatch):
    """Only rows whose own hashes differ are fetched, so a hash that misses a difference cannot be covered for."""
    tune(monkeypatch, few_server_rows=0, most_differing_server_share=1)


@pytest.fixture(params=[(P, P), (M, P)], ids="-".join)
def compared(request):
    """Compare rows under one declaration, inside one database and between two servers."""
    first, second = map(request.getfixturevalue, request.param)

    def compare(declaration, before, after, **options):
        tables = first.table(declaration, *before), second.table(declaration, *after)
        return by_every_strategy(*tables, **options)

    return compare


@pytest.mark.parametrize("case", VALUES)
def test_values(case, request):
    if case == "UUID" and isinstance(request.getfixturevalue(M), servers.MySql):
        pytest.skip("only MariaDB has this type")
    *sides, differing = VALUES[case]
    tables = [
        request.getfixturevalue(server).table(
            f"id int primary key, v {type}", *(f"{id}, {value}" for id, value in enumerate(values.split(";"), 1))
        )
        for server, type, values in (sides[:3], sides[3:])
    ]
    result = by_every_strategy(*tables, control_totals=True)
    assert [int(example[0]) for example in result.columns[1].examples] == differing
    assert (result.verdict == "pass") == (not differing)


def test_text_keys_are_their_code_points(compared):
    keys = ["'k-2'", "'k1'", "'K3'", "'k3'", "'q'", "'q '", "''", f"'{UUID}'", "'guest7'", "null"]
    rows = [f"{key}, 1" for key in keys]
    same = compared("id varchar(40), v int", rows, rows[::-1], key="id")
    assert (same.verdict, same.facts.keys_before, same.facts.repeats.before) == ("pass", 10, 0)
    assert compared("id varchar(40), v int", rows, rows[:5] + rows[6:], key="id").facts.missing.examples == [("q ",)]


def test_null_and_repeated_keys(compared):
    declaration, rows = "a int, b varchar(9), v int", ["1, null, 0", "2, null, 0", "3, 'c', 0", "null, null, 0"]
    assert compared(declaration, rows, rows, key="a,b").facts.matched_rows == 4
    for key in ("a", "a,b", None):
        lost = compared(declaration, [*rows, rows[0], rows[2]], [*rows, rows[2]], key=key)
        assert (lost.facts.removed_rows, lost.facts.added_rows, lost.facts.changed_rows) == (1, 0, 0)
        assert "duplicate_keys" in raised(compared(declaration, rows, rows * 2, key=key)) or not key


def test_text_cannot_move_between_columns(compared):
    before, after = ["1, 'a,1', 'b'", "2, '', null", "3, 'a', 'b'"], ["1, 'a', '1,b'", "2, null, ''", "3, 'ab', ''"]
    assert compared("id int, x text, y text", before, after, key="id").facts.changed_rows == 3


def test_300_columns(compared):
    declaration = ", ".join(["id int primary key", *(f"c{n} {('int', 'varchar(5)')[n % 2]}" for n in range(299))])
    rows = [", ".join([str(id), *["'7'"] * 299]) for id in range(3)]
    result = compared(declaration, rows, [*rows[:2], rows[2][:-3] + "'8'"])
    assert [(column.name, column.changed) for column in result.columns if column.changed] == [("c298", 1)]


def test_totals_are_exact(compared):
    rows = ["1, 0.10, 0", "2, 0.20, 0", "3, 90071992547409.93, 9007199254740993"]
    after = [*rows[:2], "3, 90071992547409.93, 9007199254740992"]
    result = compared("id int primary key, v decimal(38,2), n bigint", rows, after, control_totals=True)
    assert str(result.columns[1].control_totals[0].total) == "90071992547410.23"
    assert (result.columns[2].bridge.before, result.columns[2].bridge.changed) == (9007199254740993, -1)


def test_empty_tables(compared):
    assert compared("id int primary key, v decimal(9,2), d date", [], [], control_totals=True).verdict == "pass"
    assert compared("id int primary key, v decimal(9,2), d date", ["1, 1, null"], []).facts.missing.rows == 1
    assert compared("id int, v decimal(9,2), d date", [], ["1, 1, null"]).facts.added_rows == 1
