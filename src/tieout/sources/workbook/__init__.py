"""One sheet of an Excel workbook."""

import zipfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial, reduce
from itertools import chain, islice
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from tieout.engine import Engine, failure
from tieout.engine.sql import commas
from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError, unknown
from tieout.model.facts import Note
from tieout.model.limits import check_growth
from tieout.model.types import Column, Family, Typing
from tieout.sources import header
from tieout.sources.cells import Cells, batches, split
from tieout.sources.table import Spec, Table, distinct_names, keeping, path_and_part
from tieout.sources.workbook import cell_faults, sheet_size

SETTINGS = ("sheet",)
_HEAD_ROWS = 100
_MOST_WHOLE = 2**53
_SHARES_OF_MEMORY = 4  # a sheet that is read beside another source may take one
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ElementTree.ParseError, OverflowError)  # the last, of a duration


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return path_and_part("xlsx", "sheet", rest)


def open_table(spec: Spec, engine: Engine) -> Table:
    path = spec.existing_file()
    engine.watch(path)
    with _opened(spec) as workbook:
        sheet, notes = _choose(workbook, spec, engine)
        with zipfile.ZipFile(path) as book, ThreadPoolExecutor(1) as meanwhile:
            search = meanwhile.submit(cell_faults.find, book, sheet.name, ())
            table, first_line, places = _read(sheet, spec, engine)
            gaps = search.result()
            clocks = tuple(cell_faults.columns_with_times(sheet)) if any(map(_has_times, table.columns)) else ()
            if clocks:
                gaps = cell_faults.find(book, sheet.name, clocks)
    gap_note = partial(cell_faults.Gap, sheet=sheet.name, first_line=first_line, places=places, clocks=clocks)
    table.notes += notes + [gap_note(f"{spec.label}: {gap}", unchecked=True) for gap in gaps]
    return table


def opens_aside(spec: Spec, engine: Engine) -> bool:
    with suppress(TieoutError, OSError, *_DAMAGE), _unzipped(spec) as book:  # else opening it says what is wrong
        share = engine.most_mb // _SHARES_OF_MEMORY
        return all(sheet_size.surely_fits(book, name, share) for name in cell_faults.sheet_names(book))
    return False


def list_tables(spec: Spec, engine: Engine) -> list[str]:
    """The sheets that hold anything. To tell costs a parse, unless a sheet is alone or starts with a plain value."""
    filled = []
    with suppress(*_DAMAGE), _unzipped(spec) as packed:
        names = cell_faults.sheet_names(packed)
        filled = names if len(names) == 1 else [name for name in names if sheet_size.surely_filled(packed, name)]
        if filled == names:
            return names
    with _opened(spec) as book:
        names, load = _sheet_names(book), partial(_sheet, book, spec, engine)
        later = [name for name in names[1:] if name in filled or load(name).height]
        return later if later and not (names[0] in filled or load(names[0]).height) else names[:1] + later


@contextmanager
def _unzipped(spec: Spec) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(spec.existing_file()) as book:
        parts = book.infolist()
        check_growth(spec.label, sum(p.compress_size for p in parts), sum(p.file_size for p in parts))
        yield book


@contextmanager
def _opened(spec: Spec) -> Iterator[CalamineWorkbook]:
    try:
        with suppress(zipfile.BadZipFile), _unzipped(spec):  # else the reader says what is wrong
            pass
        with spec.existing_file().open("rb") as file:
            yield CalamineWorkbook.from_filelike(file)
    except (CalamineError, *_DAMAGE) as error:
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
    notes = [Note(f"{spec.label}: sheet '{name}' was not compared; {how}", True) for name in others]
    if names[1:]:
        evidence = "no other sheet has several columns" if others else "the other sheets are empty"
        notes.append(
            Assumption(
                subject="sheet", choice=tables[0].name, evidence=evidence, option="FILE:SHEET", source=spec.label
            )
        )
    return tables[0], notes


def _read(sheet: CalamineSheet, spec: Spec, engine: Engine) -> tuple[Table, int, tuple[int, ...]]:
    """The table, the line of its first row, and its columns' places on the sheet."""
    read_options = spec.read_options
    rows: Iterator[Sequence[Any]] = iter(())
    if sheet.height:
        rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    rows = islice(rows, (read_options.header_row or 1) - 1, None)
    head = list(islice(rows, (sheet.start or (0, 0))[0] + _HEAD_ROWS))
    texts = [["" if cell is None else str(cell) for cell in _values(row)] for row in head]
    index = None if read_options.header_row or read_options.headerless else header.find_header(texts)
    index = header.first_filled(texts) if index is None else index
    if index is None:
        raise TieoutError(f"{spec.label} is empty: it has no header")
    has_header = not read_options.headerless or header.repeats_names(texts[index], read_options)
    body = index + has_header
    given = [name.strip() for name in texts[index]]
    assumed = header.assumed(spec.label, index + 1, given, texts[body:], read_options)
    if read_options.names or not has_header:
        given = header.given_names(spec.label, len(given), read_options)

    cells, lines = Cells(engine), array("q")
    first = line = (read_options.header_row or 1) + body
    for count, batch in batches(chain(head[body:], rows), len(head[index])):
        filled, arrays = _without_blank_rows(count, list(map(_split, batch)))
        lines.frombytes(pc.add(filled, line).to_numpy().tobytes())
        cells.add_split(len(filled), arrays)
        line += count

    columns, relation = cells.table(distinct_names(given), Typing.UNTYPED)
    kept = [p for p, column in enumerate(columns) if given[p] or column.type.family is not Family.EMPTY]
    titles = tuple("".join(row) for row in texts[:index] if header.filled(row))
    table = Table(
        store=None,
        columns=[columns[position] for position in kept],
        relation=keeping(kept, relation),
        notes=header.notes(spec.label, len(titles), sum(not given[position] for position in kept)) + assumed,
        blank_rows=line - first - len(lines),
        lines=lines,
        padded_names=header.padded(texts[index]) if has_header and not read_options.names else {},
        doubtful_titles=() if header.stands_out(given, texts[body:]) else titles,
        unnamed=read_options.no_header and not read_options.names,
    )
    return table, first, tuple(position + (sheet.start or (0, 0))[1] for position in kept)


def _without_blank_rows(count: int, columns: list[dict[str, pa.Array]]) -> tuple[pa.Array, list[dict[str, pa.Array]]]:
    """The places of the other rows, and their cells."""
    masks = (each.is_valid() for column in columns for each in column.values())
    filled = pc.indices_nonzero(reduce(pc.or_, masks, pa.repeat(False, count)))
    if len(filled) < count:
        columns = [{letter: each.take(filled) for letter, each in column.items()} for column in columns]
    return filled, columns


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
