"""Rejects that LibreOffice opened and saved: each cell is loaded as the original file meant it, or not at all."""

import csv
import json
from pathlib import Path

import pytest
from support import libreoffice
from support.helpers import text_file
from support.load_targets import Database

import tieout

pytestmark = pytest.mark.slow

CONTRACT = {"key": "id", "columns": {"id": "text", "text": "text", "day": "date", "n": "integer"}}
PUT_BACK = ["007", "1.10", "true", "TRUE", "1E5", "12E3", ".5", "1,000", "12345678901234567890", "Flat 1"]
AT_RISK = ["1/2", "10:30", "(5)", "5-", "50%", "$5", "3 Feb 2026", "1-2-3", "2026-01-05T10:11:12", "1 1/2", "+44"]
TEXTS = PUT_BACK + AT_RISK
GOOD = "id,text,day,n\n001,a,25/01/2026,1\n009,a,26/01/2026,1\n"
ORIGINALS = {
    "valid": GOOD + "".join(f'r{n},"{text}",05/01/2026,mend me\n' for n, text in enumerate(TEXTS)),
    "ragged": GOOD
    + '002,Smith, John,05/01/2026,1\n003,Bob\n004,"a"b,05/01/2026,1\n005,a,,,\n006,007,05/01/2026,1,spare\n',
    "faulty": 'id,text,day,n\na,a,03/04/2026,1\nb,b,1/2,1\nc,c,,"1,234"\nd,d,,200%\n',
}


@pytest.fixture(scope="module", params=["csv", "xlsx"])
def saved(request, tmp_path_factory):
    """The rejects of each original file, with the cells "mend me" and "spare" mended, as LibreOffice saved them."""
    folder = tmp_path_factory.mktemp("resaved")
    for name, text in ORIGINALS.items():
        (original := folder / "original.csv").write_text(text)
        rejects = folder / f"{name}.csv"
        tieout.load(original, f"sqlite:{folder / 'unused.db'}:t", contract=CONTRACT, rejects=rejects, dry_run=True)
        rejects.write_bytes(rejects.read_bytes().replace(b",mend me\r", b",1\r").replace(b",spare\r", b"\r"))
    as_csv = libreoffice.COMMAS_IN_UTF8 if request.param == "csv" else None
    files = [folder / f"{name}.csv" for name in ORIGINALS]
    return dict(
        zip(ORIGINALS, libreoffice.LibreOffice(folder).saved(files, locale="en-US", as_csv=as_csv), strict=True)
    )


@pytest.fixture
def table(request):
    return Database("sqlite", request)


def load(file, table, rejects=None):
    return tieout.load(file, table.target, contract=CONTRACT, rejects=rejects)


def rewrite(path, change):
    header, *rows = csv.reader(Path(path).read_text("utf-8-sig").splitlines())
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([header, *map(change, rows)])


def test_valid_cells_are_put_back_or_rejected(saved, table):
    result = load(saved["valid"], table, "again.csv")
    assert set(table.rows()) <= {(f"r{n}", text, "2026-01-05", "1") for n, text in enumerate(TEXTS)}
    assert {text for (text,) in table.rows("text")} >= set(PUT_BACK)
    assert any("as '007' to '7'" in note for note in result.notes)
    assert "' was '1/2', and a spreadsheet may have made that change" in Path("again.csv").read_text()
    assert load("again.csv", table).rejected == result.rejected


def test_a_ragged_line_is_loaded_only_once_it_is_mended(saved, table):
    assert load(saved["ragged"], table, "again.csv").rejected == 4
    assert table.rows() == [("006", "007", "2026-01-05", "1")]
    assert load("again.csv", table).rejected == 4
    mended = {"2": ["2", "Smith, John", "01/05/26", "1"], "3": ["3", "Bob", "", "4"]}
    rewrite("again.csv", lambda row: row[:3] + mended.get(row[3], row[3:]))
    load("again.csv", table)
    assert table.rows()[:2] == [("002", "Smith, John", "2026-01-05", "1"), ("003", "Bob", "None", "4")]


def test_a_spreadsheet_mends_no_cell(saved, table):
    assert (load(saved["faulty"], table).rejected, table.rows()) == (4, [])


def test_ok_confirms_a_change_in_doubt_and_keeps_what_is_put_back(table):
    load(text_file(GOOD + "002,1/2,,x\n003,Bob\n"), table, "r.csv")
    changed = {"002": ["2", "1/3", "", "1"], "003": ["3", "Bob", "", ""]}
    rewrite("r.csv", lambda row: row[:3] + changed[row[3]])
    assert load("r.csv", table).rejected == 2
    rewrite("r.csv", lambda row: [row[0], "OK", *row[2:]])
    assert load("r.csv", table).passed
    assert table.rows("id, text")[1:3] == [("002", "1/3"), ("003", "Bob")]


@pytest.mark.parametrize("memory", ["{", "[]", json.dumps({"tieout_fields": 7, "tieout_was": [], "tieout_faulty": 1})])
def test_a_memory_that_cannot_be_read_is_ignored(memory, table):
    load(text_file(GOOD + "b,b,,x\n"), table, "r.csv")
    rewrite("r.csv", lambda row: [*row[:2], memory, *row[3:6], "1"])
    assert load("r.csv", table).passed
