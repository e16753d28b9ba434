"""A load that dies is finished by the next one. TIEOUT_KILLS=50 is the long form."""

import multiprocessing
import os
import random
import tempfile
import time

import pytest
from support.helpers import text_file
from support.load_targets import KINDS, Database

import tieout
from tieout.engine import Progress
from tieout.loading.ledger import Ledger

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("TIEOUT_KILLS", "3"))
CONTRACT = {"key": ["id"], "columns": {"id": "integer", "n": "integer"}}
# Rejects, late duplicates, a row that the table refuses and the duplicate that takes over its key.
ROWS = "id,n\n" + "".join(f"{id % 1900},{'x' if id % 97 == 0 else -1 if id == 50 else id}\n" for id in range(2000))
TABLE = "create table t (id bigint primary key, n bigint check (n >= 0))"
OLD_ROWS = "insert into t values " + ", ".join(f"({id}, 0)" for id in range(0, 2500, 3))


class Told(Progress):
    def __init__(self, tell):
        self.__dict__["tell"] = tell

    def __setattr__(self, name, value):
        if name == "stage":
            self.tell(value)


def load(file, target, tell=lambda stage: None, contract=CONTRACT):
    return tieout.load(file, target, contract=contract, batch_rows=100, progress=Told(tell))


def doomed(file, target, pipe, scratch):
    tempfile.tempdir = scratch
    load(file, target, pipe.send)
    pipe.recv()


def account(result):
    return result.verdict, result.loaded, result.rejected, result.duplicate, result.conflicts, result.table_rows


@pytest.mark.parametrize("kind", KINDS)
def test_a_rerun_after_kill_9_gives_the_table_of_an_unbroken_load(kind, request, tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tieout.jobs.loads", "tieout.loading.job", "pandas", "pytest"])
    file, chance, resumed = text_file(ROWS), random.Random(kind), 0

    def database(filled):
        db = Database(kind, request)
        if filled:
            db.run(TABLE, OLD_ROWS)
        return db

    unbroken = {}
    for filled in (False, True):
        db, stages = database(filled), []
        unbroken[filled] = account(load(file, db.target, stages.append)), db.rows(), stages
    for number in range(KILLS):
        db, (expected, rows, stages) = database(number % 2), unbroken[number % 2]
        ours, theirs = processes.Pipe()
        victim = processes.Process(target=doomed, args=(file, db.target, theirs, str(tmp_path)))
        victim.start()
        theirs.close()
        # Counting stages, unlike seconds, spreads the moments over the whole load on any machine.
        for _ in range(chance.randrange(1, len(stages)) if number else len(stages) // 2):
            ours.recv()
        time.sleep(chance.uniform(0, 0.02) * bool(number))
        victim.kill()
        victim.join()
        assert victim.exitcode == -9
        result = load(file, db.target)
        assert (account(result), db.rows()) == (expected, rows)
        resumed += bool(result.skipped_batches)
    print(f"{kind}: {KILLS} kills, {resumed} reruns skipped finished batches")
    assert resumed


@pytest.fixture
def broken_off(request, monkeypatch):
    """A load that failed inside its fourth transaction."""
    db, file, record = Database("sqlite", request), text_file(ROWS), Ledger.record

    def failing(ledger, run, batch):
        if batch.first_line >= 300:
            raise KeyboardInterrupt
        record(ledger, run, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Ledger, "record", failing)
        load(file, db.target)
    return db, file


def test_a_rerun_skips_the_finished_batches(broken_off):
    db, file = broken_off
    assert db.run("select count(*), max(last_line), sum(inserted) from tieout_batches") == [(3, 299, len(db.rows()))]
    (unfinished,) = tieout.runs(db.target)
    result = load(file, db.target)
    assert (unfinished.verdict, result.run, result.skipped_batches) == (None, unfinished.run, 3)
    assert (result.inserted, result.unchanged, result.balanced) == (result.loaded, 0, True)


@pytest.mark.parametrize("change", ["the file has changed", "the contract has changed", "the table has fewer rows"])
def test_a_change_is_noticed(broken_off, change):
    db, file = broken_off
    file = text_file(ROWS.replace("\n5,5\n", "\n5,55\n")) if "file" in change else file
    contract = CONTRACT | {"null": ["x"]} if "contract" in change else CONTRACT
    db.run("delete from t" if "table" in change else "select 1")
    result = load(file, db.target, contract=contract)
    assert (result.skipped_batches, result.balanced, len(tieout.runs(db.target))) == (0, True, 2)
    assert change in result.notes[0]
    assert (("5", "55") in db.rows()) == ("file" in change)
