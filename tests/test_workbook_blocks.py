"""A sheet that is read in blocks gives the very cells that calamine gives for the whole of it."""

import random
import zipfile

import pytest

from tieout import TieoutError, sources, verify
from tieout.engine import Engine
from tieout.model.options import Spelling
from tieout.sources import workbook
from tieout.sources.workbook import in_blocks, markup

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PARTS = {"worksheet": "worksheets/sheet1.xml", "styles": "styles.xml", "sharedStrings": "sharedStrings.xml"}
FORMATS = (0, 14, 22, 21, 46, 2)  # general, date, date and time, time, duration, two places
TEXTS = [
    *(f"<t>{text}</t>" for text in ("Ann", "Zoë", "a b", "7", "a>b", "\u00a0", "", " ", " a ", "a\r\nb", "a\tb")),
    *(f"<t>{text}</t>" for text in ("a&amp;b", "&#65;", "a_x000D_", "a_x", "arrow>", 'a xml:space="preserve">')),
    *('<t xml:space="preserve">kept</t>', '<t xml:space="preserve"> a </t>', "<t/>", ""),
    *("<r><t>a</t></r><r><rPr><b/></rPr><t>b</t></r>", '<t>a</t><rPh sb="0" eb="1"><t>b</t></rPh>'),
]
NUMBERS = [
    *("0", "-0", "1", "-7", "0.1", "1E-3", "1.0000000000000002"),
    *("0.5", "59", "60", "61.5", "100", "45000", "45000.9999999999", "45000.000000001", "2899999.5", "2958465", "3e6"),
]
ODD = [
    *("/>", ' s="1"/>', ' t="s" />', "></c>", "><v></v></c>", "><v/></c>", ' t="e"><v>#N/A</v></c>'),
    *("><f>A1</f><v>2</v></c>", '><f t="shared" si="0"/><v>0</v></c>', "><f>A1</f></c>", ' cm="1"><v>3</v></c>'),
    *(' t="str"><f>A1</f><v>x</v></c>', ' t="d"><v>2026-03-01T01:02:03</v></c>', ' t="b"><v>false</v></c>'),
    ' s="99"><v>45000</v></c>',
]


@pytest.fixture(scope="module")
def engine():
    with Engine() as engine:
        engine.run("set preserve_insertion_order = true")
        yield engine


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(markup, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(workbook, "_HEAD_ROWS", 3)
    monkeypatch.setattr(in_blocks, "MOST_ODD_SHARE", 1)


def write(rows, texts=TEXTS, *, mac=False, prologue=""):
    links = "".join(f'<Relationship Id="{k}" Type="{OFFICE}/{k}" Target="{part}"/>' for k, part in PARTS.items())
    main = f'<Relationship Id="a" Type="{OFFICE}/officeDocument" Target="xl/workbook.xml"/>'
    sheets = f'<workbookPr date1904="{mac:d}"/><sheets><sheet name="a" sheetId="1" r:id="worksheet"/></sheets>'
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in FORMATS)
    with zipfile.ZipFile("a.xlsx", "w") as book:
        book.writestr("_rels/.rels", f"<Relationships>{main}</Relationships>")
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{OFFICE}">{sheets}</workbook>')
        book.writestr("xl/styles.xml", f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>")
        book.writestr("xl/sharedStrings.xml", f'<sst count="9">{"".join(f"<si>{each}</si>" for each in texts)}</sst>')
        sheet = f'{prologue}<worksheet><dimension ref="A1"/><sheetData>{rows}</sheetData></worksheet>'
        book.writestr("xl/worksheets/sheet1.xml", sheet)


def read(engine, monkeypatch, large_bytes, **spelling):
    monkeypatch.setattr(in_blocks, "LARGE_BYTES", large_bytes)
    try:
        table = sources.open_table(sources.parse("a.xlsx", Spelling(**spelling)), engine)
    except TieoutError as error:
        return str(error)
    # Read whole, any negative number counts as too early in a column that also has a midnight.
    table.notes = [note for note in table.notes if "calendar begins" not in note.message]
    return vars(table) | {"relation": engine.rows(f"select columns(*)::varchar from {table.scan()}")}


def any_cell(chance):
    return chance.choice(
        [
            f' s="{chance.randrange(len(FORMATS))}"><v>{chance.choice(NUMBERS)}</v></c>',
            f' s="2" t="n"><v>{chance.randrange(10**12) / 10**7}</v></c>',
            f' s="2"><v>{45000 + (chance.randrange(10**7) + 0.5) / 86_400_000}</v></c>',
            f"><v>{chance.choice([chance.uniform(-1e6, 1e6), 2**53, 2**53 + 2, '1e999'])}</v></c>",
            f' t="s"><v>{chance.randrange(len(TEXTS))}</v></c>',
            f' t="inlineStr"><is>{chance.choice(TEXTS)}</is></c>',
            f' t="b"><v>{chance.randrange(2)}</v></c>',
            chance.choice(ODD),
        ]
    )


def any_rows(chance):
    letters = chance.choice([["A", "B", "C"], ["Y", "Z", "AA", "AC"], ["ZZ", "AAA"]])
    usual = {letter: any_cell(chance) for letter in letters}
    number, oddity = chance.choice([1, 1, 3, 95]), chance.choice([0.02, 0.3, 1])
    names = "".join(f'<c r="{letter}{number}" t="inlineStr"><is><t>{letter}</t></is></c>' for letter in letters)
    rows = [f'<row r="{number}">{names}</row>']
    for _ in range(40):
        number += chance.choice([1, 1, 1, 1, 3])
        cells = [
            f'<c r="{letter}{number}"{any_cell(chance) if chance.random() < oddity else usual[letter]}'
            for letter in letters
            if chance.random() < 0.9
        ]
        rows.append(f'<row r="{number}" spans="1:3">{"".join(cells)}</row>' if cells else f'<row r="{number}"/>')
    return "".join(rows)


@pytest.mark.parametrize("seed", range(40))
def test_any_cells(seed, engine, monkeypatch):
    chance = random.Random(seed)
    texts = TEXTS if seed % 2 else [text.replace("<t> </t>", "<t>b</t>") for text in TEXTS]
    write(any_rows(chance), texts, mac=chance.random() < 0.3, prologue='<?xml version="1.0" encoding="UTF-8"?>\r\n')
    header_row = chance.choice([None, None, None, 2])
    whole = read(engine, monkeypatch, 10**9, header_row=header_row)
    monkeypatch.setattr(workbook, "_read_with_calamine", None)
    assert read(engine, monkeypatch, 0, header_row=header_row) == whole


ROWS = "".join(f'<row r="{n}"><c r="B{n}"><v>{n}</v></c><c r="C{n}" t="s"><v>0</v></c></row>' for n in range(1, 60))
CELL = '<c r="B50"><v>50</v></c>'
IRREGULAR = {
    "a new column on the left": f'<c r="A50"><v>1</v></c>{CELL}',
    "a cell twice": f'{CELL}<c r="B50"><v>1</v></c>',
    "a cell of an earlier row": '<c r="B2"><v>50</v></c>',
    "no reference": f"{CELL}<c><v>1</v></c>",
    "a reference in second place": '<c s="0" r="B50"><v>50</v></c>',
    "a reference in lower case": '<c r="b50"><v>50</v></c>',
    "a reference without a row": '<c r="B"><v>50</v></c>',
    "a prefix": f'{CELL}<x:c r="D50"><x:v>1</x:v></x:c>',
    "a comment": f"<!--{CELL}-->",
    "a comment after a cell": f'{CELL}<!--</c><c r="C50"><v>1</v></c></row>-->',
    "CDATA": '<c r="B50"><v><![CDATA[50]]></v></c>',
    "the end of the data": f"{CELL}</row></sheetData><sheetData><row>",
    "a word for a number": '<c r="B50"><v>fifty</v></c>',
    "a text that is not there": '<c r="B50" t="s"><v>999</v></c>',
    "a duration beyond all bounds": '<c r="B50" s="4"><v>1e300</v></c>',
    "a text that does not end": '<c r="B50" t="inlineStr"><is><t>a</t><is></c>',
    "a row's tag that does not end": f'</row><row r="50"{CELL}',
    "a cell that does not end": '<c r="B50"><v>50</v>',
}


@pytest.mark.parametrize("irregular", IRREGULAR)
def test_an_irregular_sheet(irregular, engine, monkeypatch):
    write(ROWS.replace(CELL, IRREGULAR[irregular]))
    assert read(engine, monkeypatch, 0) == read(engine, monkeypatch, 10**9)


def test_a_date_that_is_too_early_is_noticed(monkeypatch):
    write(ROWS.replace(CELL, '<c r="B50" s="1"><v>-5</v></c>'), TEXTS[:1])
    monkeypatch.setattr(in_blocks, "LARGE_BYTES", 0)
    monkeypatch.setattr(workbook, "_read_with_calamine", None)
    result = verify("a.xlsx", "a.xlsx")
    assert result.verdict == "review"
    assert any("calendar begins" in finding.message for finding in result.findings)


def test_a_sheet_that_is_read_in_blocks_need_not_fit_in_memory(engine, monkeypatch):
    write(ROWS)
    monkeypatch.setattr(engine, "most_mb", 0)
    assert "out of memory" in read(engine, monkeypatch, 10**9)
    assert len(read(engine, monkeypatch, 0)["relation"]) == 58
