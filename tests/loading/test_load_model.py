"""Random dirty files, loaded into random existing tables, and held against plain Python.

The promise: each value that a load commits is the one that the file meant, nothing else in the table changes, and
every row is accounted for. TIEOUT_LOADS=200 tries more seeds.
"""

import csv
import datetime as dt
import io
import os
import random
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

import openpyxl
import pytest
from support import libreoffice
from support.helpers import fresh, text_file
from support.load_targets import KINDS, Database

import tieout

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("TIEOUT_LOADS", "8")))
COLUMNS = {"code": "text", "amount": {"type": "decimal", "places": 2}, "day": "date", "name": "text", "qty": "integer"}
NAMES = ["Ann", "Müller", "café crème", 'pipe 12"', "a,b;c", "two\nlines", "=1+1", "Bo", None]


class Row(NamedTuple):
    code: str
    amount: Decimal | None
    day: dt.date | None
    name: str | None
    qty: int | None


def random_row(rng, code):
    amount = Decimal(rng.choice([rng.randrange(-999, 999), rng.randrange(1, 99) * 100, rng.randrange(1, 99) * 100_000]))
    day = dt.date(rng.choice([1955, 2026]), rng.randint(1, 12), rng.choice([rng.randint(1, 12), rng.randint(13, 28)]))
    amount, day, qty = (
        rng.choice([value] * 7 + [None]) for value in (amount / 100, day, rng.choice([1, 2, 3, 70_000]))
    )
    return Row(code, amount, day, rng.choice(NAMES), qty)


def random_rows(rng, count):
    """Some repeat an earlier row, or only its code."""
    rows = []
    for _ in range(count):
        number = rng.randrange(1, 2 * count)
        code = rng.choice([str(number)] * 5 + [f"{number:03}"])
        rows.append(rng.choice(rows) if rows and rng.random() < 0.15 else random_row(rng, code))
    return rows


# The first rows of each file show how it writes numbers and dates, so that no good row may be rejected as ambiguous.
SHOWING = [Row(str(900 + n), Decimal("1234.56"), dt.date(2026, 1, 25), "Zoë Müller", 1) for n in range(2)]


@dataclass(frozen=True)
class File:
    path: object
    meant: dict  # each row by its line; None for one that means nothing


def dirty_file(rng, rows):
    mark, group = rng.choice([".,", ",."])
    day_format = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
    delimiter, ending, encoding = rng.choice(",;\t"), rng.choice(["\n", "\r\n"]), rng.choice(["utf-8", "cp1252"])

    def amount(value):
        digits = f"{abs(value):,.{rng.choice([0, 2]) if value % 1 == 0 else 2}f}"
        digits = digits.translate(str.maketrans({".": mark, ",": rng.choice([group, group, ""])}))
        return rng.choice(["-{}", "({})", "{}-"] if value < 0 else ["{}", "{}", "${}", " {} €"]).format(digits)

    def written(cells):
        csv.writer(out := io.StringIO(), delimiter=delimiter, lineterminator="\r\n").writerow(cells)
        return (out.getvalue()[:-2] + ending).encode(encoding)

    content, meant = written(COLUMNS), {}
    for row in SHOWING + rows:
        cells = [row.code, None if row.amount is None else amount(row.amount), row.day and f"{row.day:{day_format}}"]
        cells += [row.name, row.qty]
        fault = None if row in SHOWING else rng.choice([None] * 20 + ["cell", "cell", "long", "short", "byte"])
        if fault == "cell":
            place, cell = rng.choice([(1, "12abc"), (1, f"1{mark}0051"), (2, "2026-02-30"), (4, "many"), (4, "1.5")])
            cells[place] = cell
        text = written(cells + ["more"] * (fault == "long") if fault != "short" else cells[:3])
        if fault == "byte" and encoding == "utf-8" and b"\xe9" not in content:
            text = b"\xe9" + text
        elif fault == "byte":
            fault = None
        meant[content.count(b"\n") + 1] = None if fault else row
        content += text + ending.encode() * (rng.random() < 0.05)
    return File(text_file(content), meant)


@dataclass(frozen=True)
class Table:
    """An existing table. It has one more column than the contract, which no load may touch."""

    kind: str
    keyed: bool  # the contract has a key
    unique: bool = False
    code_is_integer: bool = False
    amount_is_whole: bool = False
    qty_is_small: bool = False
    name_is_short: bool = False
    refuses_negatives: bool = False
    trigger: str | None = None

    @classmethod
    def random(cls, rng, kind, keyed):
        narrow = (rng.random() < 0.35 for _ in range(5))
        trigger = None if kind == "duckdb" else rng.choice([None, None, "logs", "alters", "deletes", "touches"])
        return cls(kind, keyed, keyed and rng.random() < 0.5, *narrow, trigger)

    def holds(self, row):
        """Whether it can take the row exactly. SQLite ignores lengths and scales, and DuckDB lengths."""
        whole_only = self.amount_is_whole and self.kind != "sqlite"
        return not (
            (self.code_is_integer and row.code != str(int(row.code)))
            or (whole_only and row.amount and row.amount % 1)
            or (self.qty_is_small and self.kind != "sqlite" and (row.qty or 0) > 32767)
            or (self.name_is_short and self.kind == "postgres" and len(row.name or "") > 6)
            or (self.refuses_negatives and (row.amount or 0) < 0)
        )

    def create(self, database, rows):
        amount = "decimal(10,0)" if self.amount_is_whole else "decimal(12,2)"
        statements = [
            f"""create table t (
                code {"bigint" if self.code_is_integer else "text"} {"unique" * self.unique},
                amount {amount} {"check (amount >= 0)" * self.refuses_negatives},
                day date,
                name {"varchar(6)" if self.name_is_short else "text"},
                qty {"smallint" if self.qty_is_small else "bigint"},
                note text
            )""",
            "create table log (code text)",
        ]
        for row in rows:
            cells = ("null" if cell is None else "'" + str(cell).replace("'", "''") + "'" for cell in row)
            statements.append(f"insert into t values ({', '.join(cells)}, 'kept {row.code}')")
        database.run(*statements, *self._triggers(), "select 1")

    def _triggers(self):
        """They act on rows whose qty is 3."""
        action = {
            None: None,
            "logs": "insert into log values (new.code)",
            "alters": "update t set qty = 4 where code = new.code and qty = 3",
            "deletes": "delete from t where note = 'kept 999'",
            "touches": "update t set note = 'touched' where note = 'kept 999'",
        }[self.trigger]
        if action is None:
            return []
        if self.kind == "sqlite":
            events = ("insert", "update")
            return [f"create trigger on_{e} after {e} on t when new.qty = 3 begin {action}; end" for e in events]
        return [
            f"create function f() returns trigger language plpgsql set search_path from current"
            f" as $$ begin {action}; return null; end $$",
            "create trigger meddle after insert or update on t for each row when (new.qty = 3) execute function f()",
        ]


def held(database):
    """The table's rows with their notes, and how often it has each."""
    return Counter(
        (Row(str(code), None if amount is None else Decimal(str(amount)), day and as_day(day), name, qty), note)
        for code, amount, day, name, qty, note in database.run("select * from t")
    )


def as_day(day):
    return dt.date.fromisoformat(str(day))


def after_loading(before, rows, keyed):
    """What a table must hold after these rows were loaded."""
    if not keyed:
        there = Counter(row for row, _ in before.elements())
        return before + Counter((row, None) for row in (Counter(rows) - there).elements())
    by_code = {row.code: (row, note) for row, note in before}
    by_code |= {row.code: (row, by_code.get(row.code, (None, None))[1]) for row in rows}
    return Counter(by_code.values())


def expected_outcomes(file, table):
    outcomes, codes = {}, set()
    for line, row in file.meant.items():
        if row is not None and table.keyed and row.code in codes:
            outcomes[line] = {"duplicate"} if table.holds(row) else {"duplicate", "rejected"}
        elif row is None or not table.holds(row):
            outcomes[line] = {"rejected"}
        else:
            outcomes[line] = {"loaded"}
            codes.add(row.code)
    return outcomes


def load(path, database, keyed, **options):
    contract = {"columns": COLUMNS, **({"key": ["code"]} if keyed else {})}
    return tieout.load(path, database.target, contract=contract, max_rows=1000, include_loaded=True, **options)


def check_promise(file, table, database, **options):
    before = held(database)
    result = load(file.path, database, table.keyed, **options)
    outcomes = {row.line: row.outcome for row in result.rows}
    loaded = [file.meant[line] for line, outcome in outcomes.items() if outcome == "loaded"]
    assert None not in loaded
    assert held(database) == after_loading(before, loaded, table.keyed)

    counts = result.loaded, result.rejected, result.duplicate, result.missing, result.altered, result.not_written
    assert len(file.meant) == result.rows_in == sum(counts)
    assert (result.loaded, len(outcomes)) == (len(loaded), len(result.rows))
    assert result.table_rows == held(database).total()
    if result.stopped:
        assert (result.verdict, table.trigger in ("alters", "deletes", "touches")) == ("block", True)
        return result
    expected = expected_outcomes(file, table)
    assert {line: outcomes.get(line) for line in expected if outcomes.get(line) not in expected[line]} == {}
    assert result.verdict == ("review" if result.rejected or result.conflicts else "pass")
    assert result.inserted == held(database).total() - before.total()
    assert result.updated == (before - held(database)).total()
    return result


def filled(rng, table, rows, request):
    """A database whose table has some of these rows, others under their codes, and some of its own."""
    there = [rng.choice([row, random_row(rng, row.code)]) for row in rows if rng.random() < 0.4]
    there = [row for row in there if table.holds(row)] + [Row("999", Decimal(1), None, "Bo", 1)]
    if table.keyed:
        there = list({row.code: row for row in there}.values())
    table.create(database := Database(table.kind, request), there)
    return database


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_load_keeps_its_promise(kind, seed, request):
    rng = random.Random(f"{kind} {seed}")
    rows = random_rows(rng, 24)
    table = Table.random(rng, kind, keyed=seed % 3 > 0)
    database, file = filled(rng, table, rows, request), dirty_file(rng, rows)
    first = check_promise(file, table, database, batch_rows=rng.choice([5, 100]))
    if seed % 4 == 0 and not first.stopped:
        again = check_promise(file, table, database)
        assert (again.inserted, again.updated) == (0, 0)


def spreadsheet(rows):
    """A workbook whose amounts are formulas, and whose formats follow the locale of whoever opens it."""
    book = openpyxl.Workbook()
    book.active.append(list(COLUMNS))
    for line, row in enumerate(rows, 2):
        book.active.append(row._replace(amount=None if row.amount is None else f"={row.amount * 10}*0.1"))
        book.active[f"B{line}"].number_format = "#,##0.00" if row.amount is None or row.amount % 1 else "#,##0"
        book.active[f"C{line}"].number_format = "mm-dd-yy"  # the locale's short date
        book.active[f"D{line}"].data_type = "s" if row.name else "n"
    book.save(path := fresh(".xlsx"))
    return path


LOCALES = {"en-US": libreoffice.COMMAS_IN_UTF8, "de-DE": libreoffice.SEMICOLONS_IN_WINDOWS_1252}


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    return libreoffice.LibreOffice(tmp_path_factory.mktemp("libreoffice"))


@pytest.mark.parametrize(
    ("kind", "locale", "as_csv"), [("postgres", "en-US", False), ("sqlite", "en-US", True), ("duckdb", "de-DE", True)]
)
def test_files_that_libreoffice_saved(kind, locale, as_csv, office, request):
    rng = random.Random(kind)
    rows = SHOWING + random_rows(rng, 24)
    (saved,) = office.saved([spreadsheet(rows)], locale=locale, as_csv=LOCALES[locale] if as_csv else None)
    table = replace(Table.random(rng, kind, keyed=True), trigger=None)
    lines = accumulate((1 + (as_csv and "\n" in (row.name or "")) for row in rows), initial=2)
    assert check_promise(
        File(saved, dict(zip(lines, rows, strict=False))), table, filled(rng, table, rows, request)
    ).loaded


@pytest.mark.parametrize("locale", LOCALES)
def test_rejects_that_libreoffice_saved(locale, office, request):
    """Each row is rejected for its qty alone. It is mended, opened and saved, and must then mean what it did."""
    rng, files, meant = random.Random(locale), [], []
    for day_format, marks in (("%d/%m/%Y", ".,"), ("%m/%d/%Y", ",."), ("%Y-%m-%d", ".,"), ("%d.%m.%Y", ",.")):
        rows = SHOWING + [random_row(rng, f"{number:03}")._replace(qty=1) for number in range(12)]
        csv.writer(out := io.StringIO()).writerow(COLUMNS)
        for row in rows:
            amount = None if row.amount is None else f"{row.amount:,}".translate(str.maketrans(".,", marks))
            csv.writer(out).writerow([row.code, amount, row.day and f"{row.day:{day_format}}", row.name, "mend me"])
        rejects = fresh(".csv")
        load(text_file(out.getvalue()), Database("sqlite", request), keyed=True, rejects=rejects, dry_run=True)
        rejects.write_bytes(rejects.read_bytes().replace(b",mend me\r\n", b",1\r\n"))
        files.append(rejects)
        meant.append(rows)
    for saved, rows in zip(office.saved(files, locale=locale, as_csv=LOCALES[locale]), meant, strict=True):
        assert b"007" not in saved.read_bytes().replace(b'""007""', b"")  # it did rewrite the cells
        Table("sqlite", keyed=True).create(database := Database("sqlite", request), [])
        assert load(saved, database, keyed=True).passed
        assert held(database) == Counter((row, None) for row in rows)
