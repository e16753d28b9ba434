"""The registry of databases: what each declares, how it is found, and plug-ins."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from support import plugin

import tieout
from tieout.databases import registry
from tieout.databases.sqlalchemy.driver import Driver
from tieout.model.errors import TieoutError

WITH_DIALECT = [backend for backend in registry.built_in() if backend.dialect]


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    )


def test_no_two_databases_share_a_name_or_a_suffix():
    claims = [name for each in registry.built_in() for name in (each.name, *each.aliases, *each.dbt_types)]
    claims += [suffix for each in registry.built_in() for suffix in each.suffixes]
    assert len(claims) == len(set(claims))


@pytest.mark.parametrize("backend", registry.built_in(), ids=lambda backend: backend.name)
def test_each_database_has_a_way_to_be_read(backend):
    assert backend.connect or backend.source_module or backend.sqlalchemy_driver
    assert not backend.sqlalchemy_driver or isinstance(backend.sqlalchemy_driver(backend.name), Driver)


@pytest.mark.parametrize("backend", WITH_DIALECT, ids=lambda backend: backend.name)
@pytest.mark.parametrize("select", ["select a from t", "select distinct a from (select a from u) order by a"])
def test_a_row_limit_goes_on_the_outer_select(backend, select):
    dialect = backend.dialect()
    read = dialect.sqlglot or backend.name
    limited = dialect.limited(select, 5)
    assert sqlglot.transpile(limited, read=read, write=read)[0].lower() == limited  # as sqlglot would write it
    tree = sqlglot.parse_one(limited, read=read)
    assert "5" in tree.args["limit"].sql()
    tree.set("limit", None)
    assert tree == sqlglot.parse_one(select, read=read)


def test_finding_a_database_imports_only_declarations():
    loaded = loaded_by("from tieout.databases import registry; registry.find('postgresql')")
    assert not {name for name in loaded if name.startswith("tieout.databases.") and name.count(".") > 2}
    assert not loaded & {"pyarrow", "numpy", "yaml", "sqlalchemy", "sqlglot"}


def test_comparing_files_loads_no_database(tmp_path):
    (path := tmp_path / "a.csv").write_text("id\n1\n")
    loaded = loaded_by(f"import tieout; tieout.verify({str(path)!r}, {str(path)!r})")
    assert "tieout.databases.registry" not in loaded


def test_a_plug_in_without_a_declaration_is_named_and_spoils_no_other(tmp_path):
    (tmp_path / "tieout_outdated.py").write_text("def connect(url): ...\n")
    with plugin.entry_points(tmp_path, "outdated", {"tieout.databases": {"outdated": "tieout_outdated"}}):
        with pytest.raises(TieoutError, match="tieout_outdated declares no BACKEND"):
            tieout.verify("outdated://host/db::a", "outdated://host/db::b")
        assert registry.find("another") is None
        assert registry.find("mariadb").name == "mysql"


def test_a_plug_in_can_connect_to_a_database_that_sqlalchemy_would_read(tmp_path, duck):
    (tmp_path / "tieout_trino.py").write_text(
        "from dataclasses import replace\nimport tieout_duck\nBACKEND = replace(tieout_duck.BACKEND, name='trino')\n"
    )
    before, after = (duck.table("id int", "1").replace("duck:", "trino:", 1) for _ in range(2))
    with plugin.entry_points(tmp_path, "trino-plug-in", {"tieout.databases": {"trino": "tieout_trino"}}):
        assert tieout.verify(before, after, key="id").verdict == "pass"


def test_a_plug_in_sums_totals_and_prints_their_query(duck, monkeypatch):
    connection, statements = registry.find("duck").connect, []
    batches = connection.batches
    monkeypatch.setattr(connection, "batches", lambda self, sql: statements.append(sql) or batches(self, sql))
    rows = {
        "amount": [Decimal("1.25"), Decimal("-0.50")],
        "weight": [1.0000015, 0.1],
        "sent": [dt.datetime(1969, 12, 31, 23, 59, 59, 750000), dt.datetime(2026, 7, 1, 0, 0, 1, 5)],
    }
    values = [", ".join(f"'{cell}'" for cell in row) for row in zip(*rows.values(), strict=True)]
    table = duck.table("amount decimal(9, 2), weight double, sent timestamp", *values)
    asked = {"sum": "amount,weight,sent", "unit": "us"}
    expected = tieout.totals(pa.table(rows), **asked).to_csv()
    assert tieout.totals(table, **asked).to_csv() == expected
    summed = statements[-1]
    assert "sum(" in summed
    assert "group by" not in summed  # by which a column that the server cannot sum would be fetched
    query = tieout.totals_sql(table, "duck", **asked)
    with duckdb.connect(duck.path) as database:
        (answer,) = database.sql(query).fetchall()
    assert list(answer) == [Decimal(cell) for cell in expected.splitlines()[-1].split(",")]
