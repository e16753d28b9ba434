import datetime as dt
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from support.helpers import finding, fresh, parquet, text_file, workbook

from tieout import TieoutError, sources, verify
from tieout.engine import Engine
from tieout.model.options import ReadOptions

ROWS = [["id", "name"], [1, "Ann"], [2, "Bo"]]
DAYS = [dt.date(2024, 3, 5), dt.date(2024, 3, 6)]


def typed():
    return parquet({"id": [1, 2], "name": ["Ann", "Bo"]})


def cell(value):
    return workbook(data=[["id", "v"], [1, value]])


def edited(path, old, new):
    """The workbook with other XML, as another program would have written it."""
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(copy := fresh(".xlsx"), "w") as out:
        assert any(old in book.read(name) for name in book.namelist())
        for name in book.namelist():
            out.writestr(name, book.read(name).replace(old, new))
    return copy


LAID_OUT = {
    "title": [["Customers"], [], *ROWS],
    "away from A1": [[], [], *([None, None, *row] for row in ROWS)],
    "blank column": [[row[0], None, row[1]] for row in ROWS],
    "blank rows": [*ROWS[:2], [], [None, ""], ROWS[2]],
    "numbers as text": [list(map(str, row)) for row in ROWS],
}


@pytest.mark.parametrize("layout", LAID_OUT)
def test_the_table_is_found_on_the_sheet(layout):
    result = verify(typed(), workbook(data=LAID_OUT[layout]))
    assert (result.verdict, result.stats["columns_after"]) == ("pass", 2)


def test_the_header_is_named_by_its_row_on_the_sheet():
    assert verify(typed(), {"path": workbook(data=[[], ["who", "what"], *ROWS]), "header_row": 3}).verdict == "pass"


@pytest.mark.parametrize(("old", "new", "later"), [(1, 9, 2), ("Ann", "Zed", "Bo")])
def test_a_remark_beside_one_column_does_not_make_titles_of_the_rows_above(old, new, later):
    before, after = (workbook(data=[["v"], [first], [later, "check this"], [later]]) for first in (old, new))
    assert verify(before, after).verdict != "pass"


@pytest.mark.parametrize(
    ("value", "other"),
    [
        (0, 1),
        (False, True),
        (0.1, 0.10000000000001),
        (" a\nb ", " a\nb"),
        (dt.date(1900, 1, 5), dt.date(1900, 1, 6)),
        (dt.datetime(2026, 3, 1, 1, 2, 3, 456000), dt.datetime(2026, 3, 1, 1, 2, 3, 457000)),
        (dt.time(0, 0), dt.time(0, 0, 1)),
        (dt.timedelta(hours=30), dt.timedelta(hours=6)),
    ],
    ids=str,
)
def test_a_cell_is_its_value(value, other):
    assert verify(cell(value), parquet({"id": [1], "v": [value]})).verdict == "pass"
    assert verify(cell(value), parquet({"id": [1], "v": [other]})).verdict == "block"


def test_dates_of_the_1904_system():
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    book.active.append(["day"])
    book.active.append([dt.date(2026, 3, 1)])
    book.save(path := fresh(".xlsx"))
    assert verify(path, text_file("day\n2026-03-01\n")).verdict == "pass"


@pytest.mark.parametrize("other", [None, "#DIV/0!"])
def test_an_error_is_neither_null_nor_another_error(other):
    assert verify(cell("#N/A"), cell(other)).verdict == "block"


def test_a_date_before_the_calendar_is_not_passed():
    result = verify(cell(dt.date(1850, 1, 1)), cell(dt.date(1851, 1, 1)))
    assert "before the workbook's calendar" in finding(result, "coverage").message
    assert result.verdict == "review"


def test_a_formula_is_its_saved_result():
    def with_result(number):
        return edited(cell(77), b"<v>77</v>", b"<f>A2*5</f><v>%d</v>" % number)

    assert verify(with_result(5), cell(5)).verdict == "pass"
    assert verify(cell("=A2*5"), cell("=A2*6")).verdict == "review"
    assert verify(with_result(0), with_result(0)).verdict == "review"  # what XlsxWriter leaves


def test_a_cell_of_spaces_that_reads_as_empty_is_no_pass():
    bare = edited(cell("x"), b"<t>x</t>", b"<t> </t>")
    kept = edited(cell("x"), b"<t>x</t>", b'<t xml:space="preserve"> </t>')
    assert verify(bare, cell(None)).verdict == "review"
    assert verify(kept, kept).verdict == "pass"


def test_several_sheets_need_a_choice():
    book = workbook(old=[["id", "name"], [9, "Cy"]], new=ROWS, empty=[])
    with pytest.raises(TieoutError, match=r"several sheets \(old, new\)"):
        verify(typed(), book)
    assert verify(typed(), f"{book}:New").verdict == "pass"
    assert verify(typed(), {"path": book, "sheet": "old"}).verdict == "block"
    with pytest.raises(TieoutError, match="did you mean 'new'"):
        verify(typed(), f"xlsx:{book}:neww")


def test_a_sheet_of_remarks_is_named_as_not_compared():
    result = verify(typed(), workbook(remarks=[["Read me"]], data=ROWS))
    assert (result.verdict, result.stats["matched_rows"]) == ("review", 2)
    assert "'remarks' was not compared" in finding(result, "coverage").message


def test_a_damaged_file_is_refused():
    book = workbook(data=ROWS)
    cut = text_file(Path(book).read_bytes()[:-50], ".xlsx")
    for damaged in (cut, text_file("id\n1\n", ".xlsx"), edited(book, b"</sheetData>", b"<row")):
        with pytest.raises(TieoutError, match=r"as an \.xlsx workbook"):
            verify(typed(), damaged)


def test_sheets_that_start_with_a_value_are_listed_without_a_parse(monkeypatch):
    from tieout.sources import workbook as reader

    parsed, sheet = [], reader._sheet
    monkeypatch.setattr(reader, "_sheet", lambda *arguments: parsed.append(arguments[-1]) or sheet(*arguments))
    spec = sources.parse(workbook(blank=[], one=ROWS, signs=[["#"]], two=[[1]]), ReadOptions())
    with Engine() as engine:
        assert reader.list_tables(spec, engine) == ["one", "signs", "two"]
    assert not {"one", "two"} & set(parsed)


def test_the_header_and_the_sheet_are_assumptions():
    result = verify(typed(), workbook(empty=[], data=[["Title"], *ROWS]))
    assumed = {each["subject"]: each["choice"] for each in result.to_dict()["assumptions"]}
    assert (result.verdict, assumed["header"], assumed["sheet"]) == ("pass", "line 2", "data")


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS[1:], {"no_header": True}),
        ([[], *ROWS[1:]], {"names": "id,name"}),
        (ROWS, {"names": "id,name"}),
        ([["Title"], ["a", "b"], *ROWS[1:]], {"names": "id,name", "header_row": 2}),
    ],
)
def test_a_sheet_can_have_no_header_or_other_names(rows, options):
    assert verify(typed(), {"path": workbook(data=rows), **options}).verdict == "pass"


def test_a_first_row_of_data_is_not_passed_as_a_header():
    before, after = (workbook(data=[[1, "ash", days[0]], [2, "elm", days[1]]]) for days in ([None] * 2, DAYS))
    assert verify(before, after).verdict != "pass"
