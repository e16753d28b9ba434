"""The campaign over circumstances: plain values, under random options, in runs of one table or many.

A seed gives tables, a place for each side, and options. The options state a scope. The copy differs from the
original wherever they excuse it, and must pass. With one more fault, inside the scope, it must not.
"""

import os
import random
import time
import traceback
from collections import Counter
from contextlib import ExitStack, chdir
from copy import deepcopy
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from unittest import mock

import tieout
from campaign.places import PLACES, Contents, Folder, Postgres, Table
from campaign.trials import FAITHFUL
from tieout.testing import assert_same

COLUMNS = ("id", "status", "amount", "qty", "note", "loaded")
TABLES = ("active", "closed", "held")
WAIT = 4321  # the seconds of --recheck, which pass at once
TOLERANCE = 2


@dataclass
class Trial:
    seed: int
    sources: str
    job: str
    options: str
    fault: str
    failure: str | None = None


class Circumstances:
    def __init__(self, seed, servers):
        self.rng = rng = random.Random(seed)
        self.job = rng.choices(["one table", "many tables", "assert_same"], [5, 5, 2])[0]
        self.many = self.job == "many tables"
        kinds = [kind for kind in PLACES if not (self.many and kind == "pandas")]
        weights = [2 if kind in ("parquet", "sqlite", "postgres", "pandas") else 1 for kind in kinds]
        self.kinds = rng.choices(kinds, weights, k=2)
        if rng.random() < 0.6:
            self.kinds[1] = self.kinds[0]
        sides = zip(("old", "new"), self.kinds, strict=True)
        self.before, self.after = (PLACES[kind](name, kind, rng, servers) for name, kind in sides)
        self._servers, self.options, self.may_alarm = servers, {}, False
        self.original = Contents({name: self._table(n) for n, name in enumerate(TABLES[: 3 if self.many else 1])})
        self.amount = "amount"  # what the copy calls that column
        self.labelled = self.kinds == ["pandas", "pandas"] and rng.random() < 0.6
        self._arrange_places()
        self._choose_options()

    def _table(self, number):
        rows = []
        for place, amount in enumerate(self.rng.sample(range(100, 9000, 10), 8)):
            status = "open" if place < 5 else "closed"
            note = None if place == 3 else self.rng.choice(["ash", "elm", "oak", "yew"])
            cells = (101 + 20 * number + place, status, amount, 7 * place, note, 1)
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
        return Table(list(COLUMNS), rows)

    def _arrange_places(self):
        if self.labelled:
            self.before.id_is_index = self.after.id_is_index = True
        if self.many and isinstance(self.after, Folder) and self.rng.random() < 0.3:
            # Nothing says which file is the copy of which, so tieout may ask.
            self.after.ending, self.may_alarm = "_v2", True
        if self.many and self.kinds == ["postgres", "postgres"] and self.rng.random() < 0.5:
            self.before.materialized = self.after.materialized = {TABLES[1]}
            self.before.declares_key = self.after.declares_key = False

    def _choose_options(self):
        self._choose_scope()
        options = self.options
        if self.kinds[1] == "csv" and self._chance(0.5):
            options["null"] = "-"
        if self._chance(0.2):
            options["types"] = {"qty": "number"}
        if self.keyed and not self.many:
            if self._chance(0.3):
                options["tolerances"] = {"amount": {"absolute": TOLERANCE}}
            if "qty" in self.compared and self._chance(0.3):
                options["expect_change"] = [{"column": "qty", "where": "qty >= 28"}]
        if self.keyed and self.before.can_change and self.after.can_change and self._chance(0.6):
            options["recheck"] = WAIT
        if self.many and hasattr(self.after, "spoil") and not self.may_alarm and self._chance(0.4):
            options["resume"] = True

    def _choose_scope(self):
        options = self.options
        if not self.labelled and self._chance(0.45):
            options["key"] = "id"
        if self._chance(0.3):
            options["ignore"] = ["loaded"] + ["id"] * (not self.labelled and self._chance(0.3))
        elif not (self.many or self.labelled) and self._chance(0.5):
            options["cols"] = self.rng.choice([["amount"], ["amount", "note"], ["amount", "qty", "status"]])
        if self._chance(0.3):
            self.amount = self.rng.choice(["Gross", "net_amount"])
            options["map"] = {"amount": self.amount}
        if self._chance(0.45):
            options["where"] = "status = 'open'"

    def _chance(self, share):
        return self.rng.random() < share

    @property
    def keyed(self):
        """Ignoring a column of a primary key gives that key up."""
        return "key" in self.options or (self.before.declares_key and "id" not in self.options.get("ignore", ()))

    @property
    def compared(self):
        """The columns that the options promise to compare. A key is compared whatever else they say."""
        named = set(self.options.get("cols", COLUMNS)) - set(self.options.get("ignore", ()))
        return [name for name in COLUMNS if name in named or (name == "id" and self.keyed)]

    def selected(self, table):
        return [row for row in table.rows if "where" not in self.options or row["status"] == "open"]

    def faithful_copy(self):
        """A copy that differs in every way that the options excuse."""
        copy = deepcopy(self.original)
        for table in copy.tables.values():
            table.null_word = self.options.get("null", "")
            for row in table.rows:
                if "loaded" not in self.compared:
                    row["loaded"] += 1
                if "tolerances" in self.options:
                    row["amount"] += self.rng.choice([0, 1, TOLERANCE])
                if "expect_change" in self.options and row["qty"] >= 28:
                    row["qty"] += 1
                if row not in self.selected(table):
                    row["amount"] += 500
            self.rng.shuffle(table.rows)
        return copy

    def differs(self, copy):
        """The oracle for faults in rows: whether a table has other rows in scope than in the faithful copy."""

        def in_scope(contents):
            tables = contents.tables.items()
            return {n: Counter(tuple(row[c] for c in self.compared) for row in self.selected(t)) for n, t in tables}

        return in_scope(copy) != in_scope(self.faithful)

    def passes(self, fault):
        """Whether tieout passes a copy with this fault. None where these circumstances cannot have it."""
        self.faithful = self.faithful_copy()
        run = Run(deepcopy(self.original), deepcopy(self.faithful), dict(self.options), self.amount)
        if fault != FAITHFUL and not FAULTS[fault](self, run, self.rng.choice(list(run.copy.tables))):
            return None
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, XDG_CACHE_HOME=stack.enter_context(TemporaryDirectory())))
            stack.enter_context(mock.patch("time.sleep", lambda s, sleep=time.sleep: self._wait(run, s, sleep)))
            self.before.write(run.original)
            address = self._begin_a_run(run) if "resume" in run.options else None
            self.after.write(run.as_named(run.copy))
            return self._verdict_is_pass(run, address)

    def _begin_a_run(self, run):
        """Leave a run unfinished that has passed a faithful copy. Gives the address with which to resume it."""
        earlier, addresses = self.after, (None, None)
        if isinstance(self.after, Postgres):  # nothing shows that a table on a server has changed, so it is another
            earlier = Postgres("earlier", "postgres", self.rng, self._servers)
            earlier.declares_key, earlier.materialized = self.after.declares_key, self.after.materialized
            by_variable, tail = self._chance(0.5), "?application_name=me@corp"
            addresses = [each.server.url("") if by_variable else each.whole() + tail for each in (earlier, self.after)]
            os.environ["PGDATABASE"] = earlier.database
        earlier.write(run.as_named(self.faithful))
        earlier.spoil(TABLES[-1])
        tieout.verify_all(self.before.whole(), addresses[0] or earlier.whole(), **self.options)
        if isinstance(self.after, Postgres):
            os.environ["PGDATABASE"] = self.after.database
        return addresses[1]

    def _wait(self, run, seconds, sleep):
        if seconds != WAIT:
            sleep(seconds)
        elif run.meanwhile:
            self.before.run(run.meanwhile)
            self.after.run(run.meanwhile)

    def _verdict_is_pass(self, run, address):
        if self.many:
            after = run.address or address or self.after.whole()
            return tieout.verify_all(self.before.whole(), after, **run.options).verdict == "pass"
        (name,) = run.original.tables
        sides = self.before.table(name), f"{run.address}::{name}" if run.address else self.after.table(name)
        if self.job == "one table":
            return tieout.verify(*sides, **run.options).verdict == "pass"
        try:
            assert_same(*sides, **run.options)
        except AssertionError:
            return False
        return True


@dataclass
class Run:
    """What one trial compares. A fault changes it."""

    original: Contents
    copy: Contents
    options: dict
    amount: str  # what the copy calls that column
    address: str | None = None  # of AFTER, where the user gives the wrong one
    meanwhile: str | None = None  # a statement that both sides run while --recheck waits

    def as_named(self, contents):
        contents = deepcopy(contents)
        for table in contents.tables.values():
            table.columns = [self.amount if name == "amount" else name for name in table.columns]
            table.rows = [row | {self.amount: row["amount"]} for row in table.rows]
        return contents


# Each fault is planted in the table of this name, and says whether the circumstances allow it.


def _changed_cell(given, run, name):
    row = given.rng.choice([row for row in given.selected(run.copy.tables[name]) if row["qty"] < 28])
    column = given.rng.choice([column for column in given.compared if column not in ("id", "status")])
    row[column] = given.rng.choice([None, "fir"]) if column == "note" else row[column] + 2 * TOLERANCE + 1
    return given.differs(run.copy)


def _swapped_between_rows(given, run, name):
    one, other = given.rng.sample(given.selected(run.copy.tables[name]), 2)
    one["id"], other["id"] = other["id"], one["id"]
    return given.differs(run.copy)


def _dropped_row(given, run, name):
    table = run.copy.tables[name]
    table.rows.remove(given.rng.choice(given.selected(table)))
    return True


def _doubled_row(given, run, name):
    table = run.copy.tables[name]
    table.rows.append(dict(given.rng.choice(given.selected(table))))
    return True


def _row_left_the_filter(given, run, name):
    given.rng.choice(given.selected(run.copy.tables[name]))["status"] = "lost"
    return given.differs(run.copy)


def _wrong_row_is_closed_meanwhile(given, run, name):
    row = given.rng.choice(given.selected(run.copy.tables[name]))
    row["amount"] += 900
    run.meanwhile = f"update \"{name}\" set status = 'closed' where id = {row['id']}"
    return "recheck" in run.options and name not in getattr(given.after, "materialized", ())


def _dropped_column(given, run, name):
    run.copy.tables[name].columns.remove(given.rng.choice([column for column in given.compared if column != "id"]))
    return True


def _added_column(given, run, name):
    table = run.copy.tables[name]
    table.columns.append("extra")
    table.rows = [row | {"extra": 1} for row in table.rows]
    return given.job == "assert_same" and "cols" not in run.options


def _sign_in_a_name(given, run, name):
    """The user asks for the negated column, or the copy's column says that it is negated. The values are not."""
    if "map" in run.options and not given.many:
        run.options["map"] = {"amount": f"-{run.amount}"}
    else:
        run.amount = f"-{run.amount}"
    return True


def _swapped_between_tables(given, run, name):
    if given.many:
        one, other = (run.copy.tables[each] for each in given.rng.sample(TABLES, 2))
        rows = [given.rng.choice(given.selected(table)) for table in (one, other)]
        one.rows[one.rows.index(rows[0])], other.rows[other.rows.index(rows[1])] = rows[1], rows[0]
    return given.many


def _dropped_table(given, run, name):
    del run.copy.tables[name]
    return given.many


def _dropped_file(given, run, name):
    run.original.other_files[given.rng.choice(["_orders.dat", "orders.dat", "_2026.bak", "orders"])] = "1|ash\n"
    return given.many and isinstance(given.before, Folder)


def _address_of_the_original(given, run, name):
    """The copy is damaged, but AFTER's URL is another spelling of BEFORE's."""
    if given.kinds != ["postgres", "postgres"] or "map" in run.options:
        return False
    run.address = given.before.whole().replace("postgresql:", "postgres:") + "?connect_timeout=20"
    return _dropped_row(given, run, name)


FAULTS = {
    "changed cell": _changed_cell,
    "values swapped between rows": _swapped_between_rows,
    "dropped row": _dropped_row,
    "doubled row": _doubled_row,
    "row left the filter": _row_left_the_filter,
    "wrong row is closed during the wait": _wrong_row_is_closed_meanwhile,
    "dropped column": _dropped_column,
    "added column": _added_column,
    "sign in a name": _sign_in_a_name,
    "rows swapped between tables": _swapped_between_tables,
    "dropped table": _dropped_table,
    "dropped file": _dropped_file,
    "address of the original": _address_of_the_original,
}


def trials(seed, servers, faults=tuple(FAULTS)):
    """A seed's faithful copy and each of these faults that it can have, once they have run."""
    with TemporaryDirectory(prefix="campaign-") as folder, chdir(folder):
        given = Circumstances(seed, servers)
        for fault in (FAITHFUL, *faults):
            trial = Trial(seed, " and ".join(given.kinds), given.job, " ".join(sorted(given.options)), fault)
            given.rng.seed(f"{seed} {fault}")  # so that a trial is the same whichever others run
            try:
                passed = given.passes(fault)
            except tieout.TieoutError as error:
                passed, trial.failure = False, f"FALSE ALARM: {error}" if fault == FAITHFUL else None
            except Exception:
                passed, trial.failure = False, f"no verdict: {traceback.format_exc(limit=-3)}"
            if passed is None:
                continue
            if passed and fault != FAITHFUL:
                trial.failure = "FALSE PASS"
            elif not passed and fault == FAITHFUL:
                trial.failure = None if given.may_alarm else trial.failure or "FALSE ALARM"
            yield trial
