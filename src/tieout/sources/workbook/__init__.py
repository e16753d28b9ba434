"""One sheet of an Excel workbook."""

import zipfile
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial, reduce
from itertools import chain, islice
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from tieout.engine import Engine, failure
from tieout.engine.sql import commas
from tieout.model.errors import TieoutError, unknown
from tieout.model.facts import Note
from tieout.model.limits import check_growth
from tieout.model.types import Column, Family, Typing
from tieout.sources import header
from tieout.sources.cells import Cells, batches
from tieout.sources.table import Spec, Table, distinct_names, keeping, path_and_part
from tieout.sources.workbook import in_blocks, misread, sheet_size, values
from tieout.sources.workbook.markup import Irregular
from tieout.sources.workbook.values import Arrays, Grid

SETTINGS = ("sheet",)
_HEAD_ROWS = 100
_SHARES_OF_MEMORY = 4  # a sheet that is read beside another source may take one
# A duration can overflow.
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ElementTree.ParseError, OverflowError)


def parse(scheme: str, rest: str) -> dict[str, Any]:
    return path_and_part("xlsx", "sheet", rest)


def open_table(spec: Spec, engine: Engine) -> Table:
    engine.watch(spec.existing_file())
    table, gaps = _read_in_blocks(spec, engine) or _read_with_calamine(spec, engine)
    table.notes += [Note(f"{spec.label}: {gap}", unchecked=True) for gap in gaps]
    return table


def opens_aside(spec: Spec, engine: Engine) -> bool:
    with suppress(TieoutError, OSError, *_DAMAGE), _unzipped(spec) as book:  # else opening it says what is wrong
        share = engine.most_mb // _SHARES_OF_MEMORY
        return all(sheet_size.surely_fits(book, name, share) for name in misread.sheet_names(book))
    return False


def list_tables(spec: Spec, engine: Engine) -> list[str]:
    """The sheets that hold anything. To tell costs a parse, unless a sheet is alone or starts with a plain value."""
    filled = []
    with suppress(*_DAMAGE), _unzipped(spec) as packed:
        names = misread.sheet_names(packed)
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
    return tables[0], [Note(f"{spec.label}: sheet '{name}' was not compared; {how}", True) for name in others]


def _read_with_calamine(spec: Spec, engine: Engine) -> tuple[Table, Iterable[str]]:
    with _opened(spec) as workbook:
        sheet, notes = _choose(workbook, spec, engine)
        with zipfile.ZipFile(spec.path) as book, ThreadPoolExecutor(1) as meanwhile:
            search = meanwhile.submit(misread.find, book, sheet.name, ())
            table, gaps = _read_whole(sheet, spec, engine), search.result()
            if any(map(_has_times, table.columns)) and (clocks := misread.columns_with_times(sheet)):
                gaps = misread.find(book, sheet.name, clocks)
    table.notes += notes
    return table, gaps


def _read_whole(sheet: CalamineSheet, spec: Spec, engine: Engine) -> Table:
    rows: Iterator[Sequence[Any]] = iter(())
    if sheet.height:
        rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    head = list(islice(rows, top := (sheet.start or (0, 0))[0] + _head_rows(spec)))

    def grids(top: int) -> Iterator[Grid]:
        for height, columns in batches(rows, len(head[0])):
            yield Grid(top, height, list(map(values.arrays, columns)))
            top += height

    return _table(head, grids(top), spec, engine)


def _read_in_blocks(spec: Spec, engine: Engine) -> tuple[Table, Iterable[str]] | None:
    """With what was misread. None for a sheet that is small or irregular, or that has to be chosen among several."""
    with suppress(Irregular, CalamineError, pa.ArrowInvalid, pa.ArrowIndexError, *_DAMAGE), _unzipped(spec) as book:
        names, wanted = misread.sheet_names(book), spec.settings.get("sheet")
        names = [name for name in names if not wanted or name.casefold() == str(wanted).casefold()]
        if len(names) != 1 or book.getinfo(misread.part_of(book, names[0])).file_size < in_blocks.LARGE_BYTES:
            return None
        blocks, count = in_blocks.Blocks(book, names[0], engine), _head_rows(spec)
        first = next(grids := blocks.grids())
        if first.height < count and next(grids, None):
            return None
        count = min(count, first.height)
        head = [[None] * len(first.columns)] * first.top + first.first_rows(count)
        return _table(head, chain([first.without(count)], grids), spec, engine), sorted(blocks.gaps)
    return None


def _head_rows(spec: Spec) -> int:
    """How many rows the header is looked for in, from the first that holds anything."""
    return (spec.spelling.header_row or 1) - 1 + _HEAD_ROWS


def _table(head: Sequence[Sequence[Any]], rest: Iterable[Grid], spec: Spec, engine: Engine) -> Table:
    """The head starts with the sheet's first row."""
    above = (spec.spelling.header_row or 1) - 1
    texts = [["" if cell is None else str(cell) for cell in values.plain(row)] for row in head[above:]]
    index = None if spec.spelling.header_row else header.find_header(texts)
    index = header.first_filled(texts) if index is None else index
    if index is None:
        raise TieoutError(f"{spec.label} is empty: it has no header")

    cells, lines, top = Cells(engine), array("q"), above + index + 1
    first = Grid(top, len(head) - top, [values.arrays(column) for column in zip(*head[top:], strict=True)])
    for grid in chain([first], rest):
        filled, arrays = _without_blank_rows(grid.height, grid.columns)
        lines.frombytes(pc.add(filled, grid.top + 1).to_numpy().tobytes())
        if len(filled):
            cells.add_split(len(filled), arrays)

    given = [name.strip() for name in texts[index]]
    columns, relation = cells.table(distinct_names(given), Typing.UNTYPED)
    kept = [p for p, column in enumerate(columns) if given[p] or column.type.family is not Family.EMPTY]
    titles = tuple("".join(row) for row in texts[:index] if header.filled(row))
    return Table(
        store=None,
        columns=[columns[position] for position in kept],
        relation=keeping(kept, relation),
        notes=header.notes(spec.label, len(titles), sum(not given[position] for position in kept)),
        blank_rows=grid.top + grid.height - top - len(lines),
        lines=lines,
        padded_names=header.padded(texts[index]),
        doubtful_titles=() if header.stands_out(given, texts[index + 1 :]) else titles,
    )


def _without_blank_rows(count: int, columns: list[Arrays]) -> tuple[pa.Array, list[Arrays]]:
    """The places of the other rows, and their cells."""
    masks = (each.is_valid() for column in columns for each in column.values())
    filled = pc.indices_nonzero(reduce(pc.or_, masks, pa.repeat(False, count)))
    if len(filled) < count:
        columns = [{letter: each.take(filled) for letter, each in column.items()} for column in columns]
    return filled, columns


def _has_times(column: Column) -> bool:
    return column.type.family is Family.TIME or "c" in column.cell_types
