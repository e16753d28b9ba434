"""What a database holds besides tables, and which table on which server a source leads to."""

import sqlite3
from contextlib import closing

import duckdb
import pytest
from support import servers
from support.conformance import through_sqlalchemy

from tieout import sources
from tieout.databases.snowflake.connection import Snowflake
from tieout.engine import Engine
from tieout.model.options import ReadOptions
from tieout.sources import registry


def ask(question, source):
    spec = sources.parse(source, ReadOptions())
    with Engine() as engine:
        return getattr(registry.kind(spec.kind), question)(spec, engine)


def identity(source):
    return ask("identity", source)


@pytest.mark.parametrize("route", [str, through_sqlalchemy])
def test_materialized_views_are_listed_and_plain_ones_are_named(postgres, route):
    postgres.run(f"create database {(name := f'objects_{route.__name__}')}", database=None)
    postgres.run(
        "create table t (id int); create view v as table t; create materialized view m as table t", database=name
    )
    url = route(postgres.admin_url(name))
    assert ask("list_tables", url) == ["m", "t"]
    assert ask("other_objects", url) == {"m": "materialized view", "v": "view"}
    if route is str:
        postgres.run("refresh materialized view m with no data", database=name)
        assert ask("list_tables", url) == ["t"]
        assert ask("other_objects", url)["m"] == "unpopulated materialized view"


def test_the_views_of_database_files_are_named():
    script = "create table t (id int); create view v as select * from t"
    with closing(sqlite3.connect("a.db")) as one, duckdb.connect("a.duckdb") as other:
        one.executescript(script)
        other.execute(script)
    for source in ("sqlite:a.db", {"url": "sqlite:///a.db"}, "duckdb:a.duckdb"):
        assert (ask("list_tables", source), ask("other_objects", source)) == (["t"], {"v": "view"})


def test_an_identity_does_not_depend_on_spelling(server):
    table, other = server.table("id int", "1"), server.table("id int", "1")
    name = table.rpartition("::")[2]
    server.run(f"create table {name} (id int)", database="two")
    schema = "public" if server.scheme == "postgresql" else "one"
    alike = [
        table.replace("127.0.0.1", "localhost"),
        f"{server.url()}?connect_timeout=9::{schema}.{name.upper()}",
        {"url": server.admin_url(), "table": name, "where": "id > 0"},
        through_sqlalchemy(table),
    ]
    if server.scheme == "mysql":
        alike.append(f"{server.url('two')}::one.{name}")
    assert {identity(each) for each in alike} == {identity(table)}
    query = f"::select * from {name}"
    assert identity(server.url() + query) == identity(f"{server.url()}{query} ;")
    unlike = [table, other, f"{server.url('two')}::{name}", server.url() + query, server.url("two") + query]
    assert len({identity(each) for each in [*unlike, server.url()]}) == 6


def test_an_identity_follows_the_environment(postgres, monkeypatch):
    found = []
    for database in ("one", "two"):
        monkeypatch.setenv("PGDATABASE", database)
        found.append(identity(f"{postgres.url('')}::select 1"))
    assert found[0] == identity(f"{postgres.url()}::select 1") != found[1]


def test_roles_under_row_level_security_read_different_things(postgres):
    name = (table := postgres.table("id int", "1")).rpartition("::")[2]
    postgres.run(f"alter table {name} enable row level security")
    assert identity(table) != identity(f"{postgres.admin_url()}::{name}")


def test_another_server_with_the_same_names_has_another_identity(postgres):
    with servers.Postgres() as other:
        assert identity(f"{other.url()}::select 1") != identity(f"{postgres.url()}::select 1")


def test_snowflake_identities_and_views(snowflake, monkeypatch):
    snowflake.run("create schema db.seen", "create table db.seen.t (id int)", "create view db.seen.v as select 1 as id")
    snowflake.run("use schema main1")
    assert identity("snowflake:seen.t") == identity('snowflake:DB."SEEN".T') != identity("snowflake:seen.v")
    assert identity({"snowflake": "db.seen.*", "table": "t"}) == identity("snowflake:seen.t")
    # The emulator leaves views out of INFORMATION_SCHEMA.TABLES.
    listed = "select 'SEEN' s, column1, 'SEEN' c, column2 from values ('V', 'VIEW'), ('M', 'MATERIALIZED VIEW')"
    monkeypatch.setattr(Snowflake, "_listing", lambda *_: listed)
    assert ask("other_objects", "snowflake:db.seen.*") == {"V": "view", "M": "materialized view"}
    assert ask("list_tables", "snowflake:db.seen.*") == ["M"]


def test_spark_identities_and_views(spark):
    name = (table := spark.table("id int", "1")).partition(":")[2]
    spark.session.sql(f"create view {name}_view as select * from {name}")
    assert identity(table) == identity(f"spark:default.{name.upper()}")
    assert identity(table) != identity(f"{table}_view")
    assert ask("other_objects", "spark:default.*")[f"{name}_view"] == "view"
