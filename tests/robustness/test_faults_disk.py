"""A disk that is full, or a temporary folder that is of no use. A limit on the size of files makes writes fail."""

import contextlib
import gzip
import io
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
from support.faults import files_up_to, run, scratch  # noqa: F401
from support.helpers import parquet, text_file

import tieout
from tieout import cli
from tieout.engine import Engine

pytestmark = pytest.mark.usefixtures("scratch")
CONTRACT = "key: [id]\ncolumns: {id: {type: integer}, v: {type: integer}}"
ROWS = "id,v\n" + "".join(f"{n},{n * 7919}\n" for n in range(5000))


@pytest.fixture
def sides():
    return [parquet({"id": range(5000), "v": [n * factor for n in range(5000)]}) for factor in (7919, 104_729)]


REPORTS = ["-o r.txt", "--json-out r.json", "--html-out r.html", "--junit-out r.xml", "--markdown-out r.md"]


@pytest.mark.parametrize("option", [*REPORTS, "--summary r.md", "--rows-out r.csv", "--rows-out r.parquet"])
def test_an_output_that_does_not_fit_leaves_the_earlier_one(sides, tieout_cli, option):
    (path := Path(option.split()[1])).write_text("earlier")
    with files_up_to(200):
        outcome = tieout_cli("compare", *sides, "-k", "id", *option.split())
    assert (outcome.code, outcome.err) == (2, f"tieout: cannot write {path}: File too large\n")
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("command", ["totals --by id --sum v -o r.csv", "snapshot -k id -o r.tieout"])
def test_so_do_totals_and_a_snapshot(tieout_cli, command):
    name, *options = command.split()
    source = parquet({"id": range(20), **{name: range(20) for name in ("v", *(f"c{n}" for n in range(30)))}})
    (path := Path(options[-1])).write_text("earlier")
    with files_up_to(100 if name == "totals" else 3000):
        outcome = tieout_cli(name, source, *options)
    assert (outcome.code, outcome.err) == (2, f"tieout: cannot write {path}: File too large\n")
    assert path.read_text() == "earlier"


def test_init_leaves_no_half_of_a_config(tieout_cli):
    with files_up_to(100):
        outcome = tieout_cli("init")
    assert (outcome.code, outcome.err) == (2, "tieout: cannot write tieout.yml: File too large\n")
    assert tieout_cli("init").code == 0


def test_a_journal_that_does_not_fit_is_done_without_and_a_history_is_left_whole(sides, tieout_cli):
    tables = [f"- {{name: {name}, before: {sides[0]}, after: {sides[0]}}}\n" for name in "ab"]
    Path("tieout.yml").write_text("tables:\n" + "".join(tables))
    assert tieout_cli("run", "--history", "h.db").code == 0
    earlier = Path("h.db").read_bytes()
    with files_up_to(100):
        plain, recorded = tieout_cli("run"), tieout_cli("run", "--history", "h.db")
    assert (plain.code, recorded.code, Path("h.db").read_bytes()) == (0, 2, earlier)
    assert "cannot use h.db as a history" in recorded.err


@pytest.mark.parametrize("command", ["compare {0} {0}", "profile {}", "totals {} --sum v", "snapshot {} -o s.tieout"])
@pytest.mark.parametrize("kind", [".csv", ".csv.gz", ".jsonl"])
def test_a_source_with_no_room_to_be_spooled_names_the_temporary_folder(tieout_cli, scratch, command, kind):  # noqa: F811
    records = "".join(f'{{"id": {n}, "v": {n}}}\n' for n in range(5000))
    source = text_file({".csv": ROWS, ".csv.gz": gzip.compress(ROWS.encode()), ".jsonl": records}[kind], kind)
    with files_up_to(1000):
        outcome = tieout_cli(*command.format(source).split())
    assert (outcome.code, outcome.out) == (2, "")
    assert f"no room for scratch files in {scratch} (File too large)" in outcome.err


def test_no_room_to_spill():
    with files_up_to(1 << 20), pytest.raises(tieout.TieoutError, match="no room for scratch"), Engine("30MB") as engine:
        engine.store("rows", "select hash(range), hash(range + 1), hash(range + 2) from range(5_000_000)")


def test_a_load_into_a_full_disk_is_finished_by_the_next(tieout_cli):
    load = ["load", text_file(ROWS), "sqlite:shop.db:t", "--contract", text_file(CONTRACT, ".yml")]
    assert tieout_cli("load", text_file("id,v\n-1,0\n"), *load[2:]).code == 0
    with contextlib.closing(sqlite3.connect("shop.db")) as database:  # so that it is the largest file
        database.executescript("create table ballast as select zeroblob(1000000)")
    with files_up_to(Path("shop.db").stat().st_size + 1000):
        outcome = tieout_cli(*load)
    assert (outcome.code, outcome.out, "cannot load into" in outcome.err) == (2, "", True), outcome.err
    assert tieout_cli(*load).code == 0
    assert tieout.verify(text_file(ROWS + "-1,0\n"), load[2]).verdict == "pass"


def test_rejects_that_do_not_fit_leave_the_earlier_ones(tieout_cli):
    source, contract = text_file("id,v\n" + "".join(f"{n},x\n" for n in range(2000))), text_file(CONTRACT, ".yml")
    Path("r.csv").write_text("earlier")
    with files_up_to(70_000):
        outcome = tieout_cli("load", source, "sqlite:shop.db:t", "--contract", contract, "--rejects", "r.csv")
    assert (outcome.code, Path("r.csv").read_text()) == (2, "earlier")
    assert "cannot write r.csv: File too large" in outcome.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_stdout(sides):
    with Path("/dev/full").open("w") as full:
        code, said = run("compare", sides[0], sides[0], stdout=full)
    assert (code, said) == (2, "tieout: cannot write the output: No space left on device\n")


def test_a_report_can_go_to_a_stream_of_text(sides):
    with contextlib.redirect_stdout(io.StringIO()) as caught:
        assert cli.run(["compare", sides[0], sides[0], "--format", "markdown"]) == 0
        assert cli.run(["totals", sides[0], "--sum", "id"]) == 0
    assert "PASS" in caught.getvalue()
    assert "12497500" in caught.getvalue()


def test_a_temporary_folder_that_is_not_there(sides, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    with pytest.raises(tieout.TieoutError, match=r"cannot make a scratch folder.*TMPDIR"):
        tieout.verify(*sides)


def test_a_scratch_folder_that_is_cleaned_away_meanwhile(scratch, monkeypatch):  # noqa: F811
    opened = Engine.store

    def clean_then_store(engine, *arguments):
        shutil.rmtree(engine.folder, ignore_errors=True)
        return opened(engine, *arguments)

    monkeypatch.setattr(Engine, "store", clean_then_store)
    with pytest.raises(tieout.TieoutError, match="was removed while it was in use"):
        tieout.verify(text_file(ROWS), text_file(ROWS))
