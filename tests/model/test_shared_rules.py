"""The rules that several jobs share, held against each of those jobs."""

import csv
import json
import sqlite3
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import duckdb
import pymysql
import pytest
from support.helpers import parquet

import tieout
from tieout import TieoutError
from tieout.databases import urls
from tieout.databases.filters import in_list, key_list
from tieout.diff import formulas
from tieout.engine import Engine
from tieout.engine.sql import literal
from tieout.model import secrets
from tieout.model.wording import percent


@pytest.mark.parametrize("text", ["=1", "'=1", "''@x", "-1", "'-1", "-a", "\t", "+\n", "'", "a=", ""])
def test_a_guard_against_formulas_can_be_taken_off(text):
    guarded = formulas.guarded(text)
    assert formulas.bare(guarded) == text
    with Engine() as engine:
        both = formulas.guarded_sql(literal(text)), formulas.bare_sql(literal(guarded))
        assert engine.row(f"select {', '.join(both)}") == (guarded, text)


def test_differing_rows_tell_a_formula_from_one_that_was_guarded():
    tieout.verify(parquet({"id": [1], "v": ["=1"]}), parquet({"id": [1], "v": ["'=1"]}), key="id", rows_out="r.csv")
    with Path("r.csv").open(newline="") as file:
        assert list(csv.reader(file))[1][-2:] == ["'=1", "''=1"]


@pytest.mark.parametrize(("word", "disabled"), [("no", False), ("Off", False), ("0", False), ("true", True)])
def test_only_a_word_for_true_turns_encryption_off(monkeypatch, word, disabled):
    asked = {}

    def connect(**parameters):
        asked.update(parameters)
        raise pymysql.OperationalError("no server")

    monkeypatch.setattr(pymysql, "connect", connect)
    with pytest.raises(TieoutError):
        tieout.verify(f"mysql://u@127.0.0.1/d?ssl_disabled={word}::t", parquet({"id": [1]}))
    assert asked["ssl_disabled"] is disabled
    with pytest.raises(TieoutError, match="must be true or false"):
        tieout.verify("mysql://u@127.0.0.1/d?ssl_disabled=never::t", parquet({"id": [1]}))


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ("'it''s'", "c in ('it''s')"),
        ("'a', 'a'", "c in ('a')"),
        ("", "1 = 0"),
        ("'a', null", None),
        ("'a' || chr(0)", None),
        ("'a', 'b', 'c'", None),
    ],
)
def test_a_list_of_keys_is_sent_only_if_it_finds_them_all(values, condition):
    with Engine() as engine:
        keys = key_list(f"select unnest([{values}])", 2, engine)
    assert (None if keys is None else in_list("c", keys, literal)) == condition


@pytest.mark.parametrize(("after", "verdict"), [("v\na\nb\n", "block"), ("id,v\n1,a\n2,b\n", "pass")])
def test_a_key_for_many_tables_applies_where_both_sides_have_it(after, verdict):
    for folder, content in (("old", "id,v\n1,a\n2,b\n"), ("new", after)):
        Path(folder).mkdir()
        Path(folder, "t.csv").write_text(content)
    (table,) = tieout.verify_all("old", "new", key="id").tables
    assert (table.verdict, table.error, table.stats["key_origin"] == "given") == (verdict, None, verdict == "pass")


@pytest.mark.parametrize("name", ["password", "sslpassword", "access_token", "client_secret", "api-key", "PassPhrase"])
def test_a_secret_parameter_is_known_to_errors_and_to_urls_alike(name):
    url = f"otherdb://host/db?{name}=hunter2&mode=ro"
    assert str(TieoutError(f"cannot read {url}")) == f"cannot read otherdb://host/db?{name}=***&mode=ro"
    assert urls.parse(url).secrets == ["hunter2"]


def test_a_known_secret_is_hidden_however_it_is_spelt():
    said = r'a/b "c a%2Fb%20%22c a%2fb+%22c a\/b \"c; a/b'
    assert secrets.without(["a/b", 'a/b "c', ""], said) == "*** *** *** ***; ***"


@pytest.mark.parametrize(
    "command",
    [
        ["init", "--path", "s3://bucket/a.yml"],
        ["run", "--history", "s3://bucket/a.db"],
        ["snapshot", "a.csv", "-o", "s3://bucket/a.tieout"],
        ["load", "a.csv", "sqlite:a.db:t", "--contract", "a.yml", "--rejects", "s3://bucket/a.csv"],
    ],
)
def test_no_command_takes_a_url_for_a_file_to_write(command, tieout_cli):
    given = {"a.csv": "id\n1\n", "a.yml": "{key: id, columns: {id: text}}"}
    given["tieout.yml"] = "tables: [{before: a.csv, after: a.csv}]"
    for name, content in given.items():
        Path(name).write_text(content)
    outcome = tieout_cli(*command)
    assert (outcome.code, "it is a URL" in outcome.err) == (2, True)
    assert {path.name for path in Path().iterdir()} == set(given)


@pytest.mark.parametrize("source", ["sqlite:absent.db:t", "duckdb:absent.duckdb:t"])
def test_a_missing_file_is_not_created(source):
    with pytest.raises(TieoutError, match="there is no file"):
        tieout.verify(source, source)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("part", "said"), [(0, "0%"), (1, "under 0.01%"), (2, "0.01%"), (19_999, "over 99.99%"), (20_000, "100%")]
)
def test_a_share_reads_as_none_or_all_only_if_it_is(part, said):
    assert percent(Fraction(100 * part, 20_000)) == percent(100 * part / 20_000) == said


def test_a_source_in_json_may_be_longer_than_any_file_name(tieout_cli):
    source = json.dumps({"where": f"v <> '{'語' * 200}'", "path": parquet({"v": ["a"]})}, ensure_ascii=False)
    assert tieout_cli("compare", source, source).code == 0


@pytest.mark.parametrize(
    "source",
    ['{"snowflake": "T", "connection": {"password": "hunter2"}}', '{"spark": "t", "remote": "sc://h/;token=x"}'],
)
def test_a_drafted_config_holds_no_secret_of_a_setting(source, tieout_cli):
    outcome = tieout_cli("init", source, parquet({"id": [1]}))
    assert (outcome.code, "must hold no secret" in outcome.err, Path("tieout.yml").exists()) == (2, True, False)


def in_sqlite_by_url(value):
    with closing(sqlite3.connect("a.db")) as database:
        database.executescript(f"drop table if exists t; create table t as select {value} as v")
    return "sqlite:///a.db::t"


def in_a_pattern(value):
    Path(parquet({"v": [value]})).replace("part-1.parquet")
    return "part-*.parquet"


def in_a_log_of_duckdb(value):
    with duckdb.connect("a.duckdb") as database:
        database.execute(f"pragma disable_checkpoint_on_shutdown; create or replace table t as select {value} as v")
    return "duckdb:a.duckdb:t"


@pytest.mark.parametrize("write", [in_sqlite_by_url, in_a_pattern, in_a_log_of_duckdb])
def test_a_resumed_run_notices_a_change_in_any_file_of_a_source(write):
    tables = [{"before": parquet({"v": [1]}), "after": after} for after in (write(1), "absent.csv")]
    Path("tieout.yml").write_text(json.dumps({"tables": tables}))
    for resumed in (False, True):
        first = tieout.run_config(resume=True).tables[0]
        assert (first.verdict, "from_earlier_run" in first.stats) == ("pass", resumed)
    write(2)
    assert tieout.run_config(resume=True).tables[0].verdict == "block"
