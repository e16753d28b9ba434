import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support.helpers import sqlite

import tieout
from tieout import history
from tieout.history.ranges import usual_range
from tieout.jobs.results import TableResult
from tieout.model.facts import Facts, Group
from tieout.model.results import Finding

MONDAY = datetime(2026, 1, 5, 3, tzinfo=UTC)
FILE = Path("history.db")
SAMPLE = Path(__file__).parents[1] / "samples/history-1.sql"
WEEK = (1.15, 1, 1, 1.05, 0.9, 0.4, 0.4)


def result(before, after, changed=0, findings=()):
    shape = {"columns_before": 1, "columns_after": 1, "same_store": False, "filtered": False}
    lists = {name: [] for name in ("columns", "removed_columns", "added_columns", "left_out", "notes")}
    gone = Group(max(0, before - after))
    facts = Facts(rows_before=before, rows_after=after, changed_rows=changed, missing=gone, **shape, **lists)
    return TableResult(name="t", before="a", after="b", facts=facts, findings=list(findings))


def consulted(table, day):
    history.consult(FILE, [table], MONDAY + timedelta(days=day))
    return table


def write_load(added):
    Path("tieout.yml").write_text("tables: [{name: t, before: a.csv, after: b.csv, key: id, expect_row_change: true}]")
    for name, rows in (("a.csv", 1000), ("b.csv", 1000 + added)):
        Path(name).write_text("id,amount\n" + "".join(f"{n},7.25\n" for n in range(rows)))


def test_an_expected_change_that_is_unusual_needs_review(tieout_cli):
    for added in (19, 21, 20, 20, 21, 19, 20, 20):
        write_load(added)
        (table,) = tieout.run_config(history=FILE).tables
        assert (table.verdict, table.checks[-1].status) == ("pass", "skipped")
    assert tieout.run_config(history=FILE).tables[0].checks[-1].status == "passed"
    write_load(1)
    assert tieout_cli("run").code == 0
    outcome = tieout_cli("run", "--history", FILE, "--mask")
    assert outcome.code == 1
    assert "usually +1.6 to +2.4% rows; today +0.1%" in outcome.out
    assert "in the total of 'amount'; today +0.1%" in outcome.out
    assert b"7250" not in FILE.read_bytes()


@pytest.mark.parametrize(("usual", "bad"), [(1020, 1001), (1000, 990)])
def test_a_bad_load_that_is_run_again_is_raised_again(usual, bad):
    for day in range(8):
        consulted(result(1000, usual), day)
    assert [consulted(result(1000, bad), 8 + hour / 24).verdict for hour in range(2)] == ["review"] * 2


def test_blocked_runs_teach_nothing_and_no_verdict_is_lowered():
    blocked = [Finding("schema", "block", "A column is gone")]
    for day in range(10):
        consulted(result(1000, 1020), day)
    for day in range(10, 40):
        assert consulted(result(1000, 1001, findings=blocked), day).verdict == "block"
    assert consulted(result(1000, 1020, findings=blocked), 40).verdict == "block"
    assert consulted(result(1000, 1020), 41).verdict == "pass"
    assert consulted(result(1000, 1001), 42).verdict == "review"


def test_few_false_alarms_and_most_half_loads_caught():
    """Every run counts from the first that is judged, and the half-loads stay in the history."""
    alarms = {False: [], True: []}
    for seed in range(24):
        chance, rows, earlier = random.Random(seed), 200_000, []
        noise, growth = chance.uniform(0.03, 0.08), chance.uniform(-0.002, 0.006)
        for day in range(120):
            halved = day >= history.LEAST_RUNS and chance.random() < 0.04
            usual = 4000 * (1 + growth * day) * WEEK[day % 7]
            load, changed = (round(usual * share * chance.gauss(1, noise)) for share in (0.5 if halved else 1, 0.2))
            # A table that grows, or each day's batch against its copy.
            table = result(rows, rows + load, changed) if seed % 2 else result(load, load)
            when, today = MONDAY + timedelta(days=day, minutes=chance.randrange(90)), history.measures(table)
            history._judge(table, today, earlier[-history._MOST_RUNS :], when)
            earlier.append(history.Run(when, {each.id: each.value for each in today}))
            rows += load
            alarms[halved] += [table.verdict == "review"] * (day >= history.LEAST_RUNS)
    false, caught = (sum(each) / len(each) for each in alarms.values())
    print(f"false alarms {false:.2%} of {len(alarms[False])}, caught {caught:.1%} of {len(alarms[True])}")
    assert false <= 0.02
    assert caught >= 0.9


def test_the_range_follows_a_lasting_change():
    series = [(MONDAY + timedelta(days=day), 100 if day < 50 else 300) for day in range(54)]
    low, high = usual_range(series, MONDAY + timedelta(days=54))
    assert 100 < low < 300 < high


def test_a_rare_event_is_usual_up_to_twice_its_size():
    series = [(MONDAY + timedelta(days=day), 0.4 * (day % 10 == 0)) for day in range(30)]
    assert usual_range(series, MONDAY + timedelta(days=30))[1] == 0.8


def test_a_stored_version_1_is_read_and_a_newer_one_refused():
    with closing(sqlite3.connect(FILE)) as database:
        database.executescript(SAMPLE.read_text())
        (found,) = consulted(result(1000, 1001), 8).findings
        assert (found.metrics["measure"], found.metrics["runs"]) == ("row_change_pct", 8)
        assert json.loads(database.execute("select measures from runs order by at desc").fetchone()[0])
        database.execute("pragma user_version = 2")
    with pytest.raises(tieout.TieoutError, match="version 2"):
        consulted(result(1000, 1020), 9)


def test_no_other_file_is_taken_for_a_history_and_no_report_replaces_one(tieout_cli):
    write_load(20)
    for other in map(Path, ("a.csv", sqlite("id int", (1,)).split(":")[1])):
        had = other.read_bytes()
        outcome = tieout_cli("run", "--history", other)
        assert (outcome.code, "history" in outcome.err, other.read_bytes()) == (2, True, had)
    assert tieout_cli("run", "--history", FILE, "--json-out", FILE).code == 2
    assert tieout_cli("run", "--history", FILE).code == 0
