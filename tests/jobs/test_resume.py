"""A resumed run takes over a result only if it is recent, and of the very same sources."""

import json
import os
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from support.helpers import text_file
from support.servers import PASSWORD, READER

import tieout
from tieout.jobs import resume as journal
from tieout.jobs.job import Job
from tieout.model.assumptions import Assumption
from tieout.model.options import Options, SourceCheck

DAY = 86400


def resume(before, after, **options):
    """The first table's result, of a run that stays unfinished because its second table has no file."""
    tables = [{"name": "t", "before": before, "after": after, **options}, {"before": "no.csv", "after": "none.csv"}]
    Path("tieout.yml").write_text(json.dumps({"tables": tables}))
    first, second = tieout.run_config(resume=True).tables
    assert second.error
    assert "from_earlier_run" not in second.stats
    return first


def state(result):
    return result.verdict, "taken over" if "from_earlier_run" in result.stats else "checked"


def kept():
    return sorted(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.json"))


@pytest.fixture
def name(postgres):
    """Of a table that holds 1 in the database one, and 2 in the database two."""
    name = postgres.table("id int", "1").rpartition("::")[2]
    postgres.run(f"create table {name} as select 2 as id", database="two")
    return name


def test_urls_that_differ_only_before_an_at_sign_are_other_sources(postgres, name):
    rows = text_file("id\n1\n")
    good, bad = (f"{postgres.url(database)}?application_name=me@corp::{name}" for database in ("one", "two"))
    assert [state(resume(rows, url)) for url in (good, good, bad)] == [
        ("pass", "checked"),
        ("pass", "taken over"),
        ("block", "checked"),
    ]


def test_a_variable_that_leads_elsewhere_is_noticed(postgres, name, monkeypatch):
    rows, found = text_file("id\n1\n"), []
    for database in ("one", "one", "two"):
        monkeypatch.setenv("PGDATABASE", database)
        found.append(state(resume(rows, f"{postgres.url('')}::{name}")))
    assert found == [("pass", "checked"), ("pass", "taken over"), ("block", "checked")]


def test_a_service_file_that_leads_elsewhere_is_noticed(postgres, name, monkeypatch):
    monkeypatch.setenv("PGSERVICEFILE", str(file := Path("services").absolute()))
    rows, found = text_file("id\n1\n"), []
    for database in ("one", "one", "two"):
        file.write_text(f"[shop]\ndbname={database}\n")
        found.append(state(resume(rows, f"{postgres.url('')}?service=shop::{name}")))
    assert found == [("pass", "checked"), ("pass", "taken over"), ("block", "checked")]


def test_a_variable_that_chooses_the_rows_is_noticed(postgres, monkeypatch):
    rows, query = text_file("id\n1\n"), f"{postgres.url()}::select current_setting('app.tenant')::int as id"
    for tenant, verdict in ((1, "pass"), (2, "block")):
        monkeypatch.setenv("PGOPTIONS", f"-c app.tenant={tenant}")
        assert state(resume(rows, query)) == (verdict, "checked")


def test_no_password_is_kept_not_even_in_a_hash(postgres, name):
    def url(password):
        return f"postgresql://{READER}:{quote(password, safe='')}@127.0.0.1:{postgres.port}/one::{name}"

    rows = text_file("id\n1\n")
    assert resume(rows, url(PASSWORD), key="id", source={"data": url(PASSWORD)}).verdict == "pass"
    (path,) = kept()
    assert not any(each in path.read_text() for each in (PASSWORD, quote(PASSWORD, safe="")))
    jobs = [Job.of(rows, url(each), Options(source=SourceCheck(data=url(each)))) for each in (PASSWORD, "another")]
    assert len({journal.job_fingerprint(job, masked=False) for job in jobs}) == 1


@pytest.mark.parametrize(("days", "how"), [(0.9, "taken over"), (1.1, "checked"), (30, "checked"), (-1, "checked")])
def test_a_result_lasts_a_day(monkeypatch, days, how):
    sides, then = (text_file("id\n1\n"), text_file("id\n1\n")), time.time() + days * DAY
    resume(*sides)
    monkeypatch.setattr(journal.time, "time", lambda: then)
    assert state(resume(*sides)) == ("pass", how)


def test_a_file_that_was_replaced_with_its_size_and_time_kept_is_noticed():
    before, after = text_file("id\n1\n"), Path(text_file("id\n1\n"))
    resume(before, str(after))
    status = after.stat()
    after.write_text("id\n2\n")
    os.utime(after, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert state(resume(before, str(after))) == ("block", "checked")


def test_an_api_is_read_again(api):
    rows, source = text_file("id\n1\n"), api.source("single_page")
    for id, verdict in ((1, "pass"), (2, "block")):
        api.sends([{"id": id}])
        assert state(resume(source, rows)) == (verdict, "checked")


def test_a_dbt_model_is_checked_again_after_a_new_build(postgres, name):
    login = {"host": "127.0.0.1", "port": postgres.port, "user": READER, "password": PASSWORD}
    Path("dbt_project.yml").write_text("profile: shop")
    Path("profiles.yml").write_text(json.dumps({"shop": {"outputs": {"default": {"type": "postgres", **login}}}}))
    Path("target").mkdir()
    node = {"resource_type": "model", "name": "m", "package_name": "shop", "config": {}}
    node |= {"database": "one", "schema": "public", "alias": name}

    def build(invocation):
        written = {"metadata": {"invocation_id": invocation}, "nodes": {"m": node}, "macros": {}, "sources": {}}
        Path("target/manifest.json").write_text(json.dumps(written))

    rows = text_file("id\n1\n")
    build("first")
    assert [state(resume(rows, "dbt:m"))[1] for _ in range(2)] == ["checked", "taken over"]
    postgres.run(f"update {name} set id = 2")
    build("second")
    assert state(resume(rows, "dbt:m")) == ("block", "checked")


def test_assumptions_are_taken_over_with_their_result():
    sides = [text_file("id;name\n1;Müller\n".encode("cp1252")) for _ in range(2)]
    first, second = resume(*sides), resume(*sides)
    assert state(second)[1] == "taken over"
    assert first.assumptions
    assert {type(each) for each in second.assumptions} == {Assumption}
    assert second.to_dict()["assumptions"] == first.to_dict()["assumptions"]


def test_an_error_is_never_taken_over():
    sides = text_file("id\n1\n"), text_file("id\n1\n")
    assert resume(*sides, key="absent").error
    assert not kept()
    resume(*sides)
    (path,) = kept()
    record = json.loads(path.read_text())
    record["result"]["error"] = "the server went away"
    path.write_text(json.dumps(record))
    assert state(resume(*sides)) == ("pass", "checked")
