"""One sheet of an Excel workbook."""

import datetime as dt
import zipfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from tieout.engine import Engine, failure
from tieout.engine.sql import commas
from tieout.model.errors import TieoutError, unknown
from tieout.model.facts import Note
from tieout.model.limits import check_growth
from tieout.model.types import Column, Family, Typing
from tieout.sources import header
from tieout.sources.cells import BATCH_CELLS, Cells, split
from tieout.sources.table import Spec, Table, distinct_names, keeping, path_and_part
from tieout.sources.workbook import misread, sheet_size

SETTINGS = ("sheet",)
_HEAD_ROWS = 100
_MOST_WHOLE = 2**53


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return path_and_part("xlsx", "sheet", rest)


def open_table(spec: Spec, engine: Engine) -> Table:
    path = spec.existing_file()
    engine.watch(path)
    with _opened(spec) as workbook:
        sheet, notes = _choose(workbook, spec, engine)
        with zipfile.ZipFile(path) as book, ThreadPoolExecutor(1) as meanwhile:
            search = meanwhile.submit(misread.find, book, sheet.name, ())
            table, gaps = _read(sheet, spec, engine), search.result()
            if any(map(_has_times, table.columns)) and (clocks := _columns_with_times(sheet)):
                gaps = misread.find(book, sheet.name, clocks)
    notes += [Note(f"{spec.label}: {gap}", unchecked=True) for gap in gaps]
    table.notes += notes
    return table


def list_tables(spec: Spec, engine: Engine) -> list[str]:
    """The sheets that hold anything. To tell costs a parse, which the usual workbook, of one sheet, is spared."""
    with _opened(spec) as book:
        names, load = _sheet_names(book), partial(_sheet, book, spec, engine)
        later = [name for name in names[1:] if load(name).height]
        return later if later and not load(names[0]).height else names[:1] + later


@contextmanager
def _opened(spec: Spec) -> Iterator[CalamineWorkbook]:
    try:
        with spec.existing_file().open("rb") as file:
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as book:  # else the reader says what is wrong
                parts = book.infolist()
                check_growth(spec.label, sum(p.compress_size for p in parts), sum(p.file_size for p in parts))
            file.seek(0)
            yield CalamineWorkbook.from_filelike(file)
    except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, ElementTree.ParseError) as error:
        raise failure(f"cannot read {spec.label} as an .xlsx workbook", error) from error


def _sheet_names(book: CalamineWorkbook) -> list[str]:
    return [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def _sheet(book: CalamineWorkbook, spec: Spec, engine: Engine, name: str) -> CalamineSheet:
    if sheet_size.is_a_concern(engine.most_mb):
        with zipfile.ZipFile(spec.path) as packed:
            sheet_size.check(packed, name, spec.label, engine.most_mb)
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _choose(book: CalamineWorkbook, spec: Spec, engine: Engine) -> tuple[CalamineSheet, list[Note]]:
    names, load = _sheet_names(book), partial(_sheet, book, spec, engine)
    if wanted := spec.settings.get("sheet"):
        for name in names:
            if name.casefold() == str(wanted).casefold():
                return load(name), []
        raise unknown("sheet", str(wanted), names, place=str(spec.target))
    used = [sheet for sheet in map(load, names) if sheet.height]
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

    cells, blank, lines = Cells(engine), 0, array("q")
    numbered = enumerate(chain(head[index + 1 :], rows), (spec.spelling.header_row or 1) + index + 1)
    while batch := list(islice(numbered, BATCH_CELLS // len(head[index]) + 1)):
        filled = {line: row for line, row in batch if any(row) or row.count(None) + row.count("") < len(row)}
        blank += len(batch) - len(filled)
        lines.extend(filled)
        cells.add_split(len(filled), map(_split, zip(*filled.values(), strict=True)))

    given = [name.strip() for name in texts[index]]
    columns, relation = cells.table(distinct_names(given), Typing.UNTYPED)
    kept = [p for p, column in enumerate(columns) if given[p] or column.type.family is not Family.EMPTY]
    titles = tuple("".join(row) for row in texts[:index] if header.filled(row))
    return Table(
        store=None,
        columns=[columns[position] for position in kept],
        relation=keeping(kept, relation),
        notes=header.notes(spec.label, len(titles), sum(not given[position] for position in kept)),
        blank_rows=blank,
        lines=lines,
        padded_names=header.padded(texts[index]),
        doubtful_titles=() if header.stands_out(given, texts[index + 1 :]) else titles,
    )


def _split(cells: Sequence[Any]) -> dict[str, pa.Array]:
    """As `split` would give their values, but the usual columns without a look at each cell."""
    types = set(map(type, cells)) - {type(None)}
    if types != {float}:
        plain = not (types & {float, CellError} or (str in types and "" in cells))
        return split(cells, types) if plain else split(_values(cells))
    numbers = pa.array(cells, pa.float64(), from_pandas=False)
    whole = pc.and_(pc.equal(pc.trunc(numbers), numbers), pc.less_equal(pc.abs(numbers), float(_MOST_WHOLE)))
    arrays = {"i": pc.if_else(whole, numbers, None).cast(pa.int64()), "f": pc.if_else(whole, None, numbers)}
    return {letter: each for letter, each in arrays.items() if each.null_count < len(each)}


def _values(cells: Sequence[Any]) -> list[Any]:
    """A workbook holds every number as a double. An error, such as #DIV/0!, is its text."""
    return [
        (int(cell) if cell.is_integer() and abs(cell) <= _MOST_WHOLE else cell)
        if type(cell) is float
        else (cell.value if type(cell) is CellError else None if cell == "" else cell)
        for cell in cells
    ]


def _has_times(column: Column) -> bool:
    return column.type.family is Family.TIME or "c" in column.cell_types


def _columns_with_times(sheet: CalamineSheet) -> set[int]:
    """By their place on the sheet, where A is 0."""
    columns = enumerate(zip(*sheet.to_python(), strict=True), (sheet.start or (0, 0))[1])
    return {place for place, cells in columns if dt.time.min in cells}
