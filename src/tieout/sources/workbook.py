"""One sheet of an Excel workbook."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from tieout.engine import Engine, failure
from tieout.engine.sql import commas
from tieout.model.errors import TieoutError, unknown
from tieout.model.facts import Note
from tieout.model.types import Family, Typing
from tieout.sources import header
from tieout.sources.cells import BATCH_CELLS, Cells
from tieout.sources.table import Spec, Table, distinct_names, keeping

SETTINGS = ("sheet",)
_HEAD_ROWS = 100
_UNCALCULATED = re.compile(
    rb'<(?:\w+:)?c (?![^>]*t="str")[^>]*><(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[^>]*>)(?!<(?:\w+:)?v>[^<])'
)


def parse(scheme: str, rest: str) -> dict[str, Any]:
    path, _, sheet = rest.rpartition(":")
    return {"xlsx": path, "sheet": sheet} if len(path) > 1 else {"xlsx": rest}


def open_table(spec: Spec, engine: Engine) -> Table:
    path = spec.existing_file()
    engine.watch(path)
    try:
        with path.open("rb") as file:
            sheet, notes = _choose(CalamineWorkbook.from_filelike(file), spec)
        table = _read(sheet, spec, engine)
        if _has_uncalculated_formulas(path, sheet.name):
            advice = "open the workbook in a spreadsheet program and save it"
            notes.append(Note(f"{spec.label}: formulas without a saved result were not compared; {advice}", True))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise failure(f"cannot read {spec.label} as a workbook", error) from error
    table.notes += notes
    return table


def _choose(book: CalamineWorkbook, spec: Spec) -> tuple[CalamineSheet, list[Note]]:
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted := spec.settings.get("sheet"):
        for name in names:
            if name.casefold() == str(wanted).casefold():
                return book.get_sheet_by_name(name), []
        raise unknown("sheet", str(wanted), names, place=str(spec.target))
    used = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    if not used:
        raise TieoutError(f"{spec.label} is empty: it has no header")
    tables = [sheet for sheet in used if sheet.width > 1] or used
    how = f"name the sheet to compare, as in {spec.target}:{tables[0].name}"
    if len(tables) > 1:
        raise TieoutError(f"{spec.label} has several sheets ({commas(sheet.name for sheet in used)}); {how}")
    others = [sheet.name for sheet in used if sheet is not tables[0]]
    return tables[0], [Note(f"{spec.label}: sheet '{name}' was not compared; {how}", True) for name in others]


def _read(sheet: CalamineSheet, spec: Spec, engine: Engine) -> Table:
    rows: Iterator[Sequence[Any]] = iter(())
    if sheet.height:
        rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    rows = islice(rows, (spec.spelling.header_row or 1) - 1, None)
    head = list(islice(rows, (sheet.start or (0, 0))[0] + _HEAD_ROWS))
    texts = [["" if cell is None else str(cell) for cell in _values(row)] for row in head]
    index = None if spec.spelling.header_row else header.find_header(texts)
    index = header.first_filled(texts) if index is None else index
    if index is None:
        raise TieoutError(f"{spec.label} is empty: it has no header")

    cells, blank = Cells(engine), 0
    rows = chain(head[index + 1 :], rows)
    while batch := list(islice(rows, BATCH_CELLS // len(head[index]) + 1)):
        filled = [row for row in batch if row.count(None) + row.count("") < len(row)]
        blank += len(batch) - len(filled)
        cells.add(len(filled), map(_values, zip(*filled, strict=True)))

    given = [name.strip() for name in texts[index]]
    columns, relation = cells.table(distinct_names(given), Typing.UNTYPED)
    kept = [p for p, column in enumerate(columns) if given[p] or column.type.family is not Family.EMPTY]
    titles = sum(map(bool, map(header.filled, texts[:index])))
    return Table(
        store=None,
        columns=[columns[position] for position in kept],
        relation=keeping(kept, relation),
        notes=header.notes(spec.label, titles, sum(not given[position] for position in kept)),
        blank_rows=blank,
    )


def _values(cells: Sequence[Any]) -> list[Any]:
    """A workbook holds every number as a double. An error, such as #DIV/0!, is its text."""
    return [
        (int(cell) if cell.is_integer() and abs(cell) <= 2**53 else cell)
        if type(cell) is float
        else (cell.value if type(cell) is CellError else None if cell == "" else cell)
        for cell in cells
    ]


def _has_uncalculated_formulas(path: Path, sheet: str) -> bool:
    """A program that writes formulas need not work them out, and such a cell reads as empty."""
    with zipfile.ZipFile(path) as book:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        link = next(v for s in sheets if s.get("name") == sheet for k, v in s.items() if k.endswith("}id"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        with book.open(target[1:] if target.startswith("/") else f"xl/{target}") as xml:
            unread = b""
            while block := xml.read(1 << 22):
                whole_cells, _, unread = (unread + block).rpartition(b"row>")
                if (b"<f" in whole_cells or b":f" in whole_cells) and _UNCALCULATED.search(whole_cells):
                    return True
    return False
