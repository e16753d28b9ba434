"""The rejects file: rows that can be fixed in a spreadsheet, and loaded again."""

import codecs
import csv
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tieout.diff import formulas
from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model import files
from tieout.model.errors import TieoutError
from tieout.sources import registry
from tieout.sources.table import Spec

SETTLED = "tieout_settled"
OWN_COLUMNS = ("tieout_line", "tieout_reasons", SETTLED)
_ROWS_AT_A_TIME = 10_000


def check_path(path: Path, spared: list[Path]) -> None:
    files.check_spares(path, spared, "the rejects")
    if path.suffix.lower() != ".csv":
        raise TieoutError(f"the rejects are written as .csv, not to {path}")
    files.check_writable(path)  # they are written last, when it is too late to say that the load could not run


def as_written(spec: Spec) -> Spec:
    """A rejects file has its own encoding, delimiter and first line, whatever the contract says of its original."""
    if not (registry.reads_files(spec.kind) and spec.path.is_file()):
        return spec
    with spec.path.open("rb") as file:
        start = file.read(64)
    if not start.removeprefix(codecs.BOM_UTF8).lstrip(b'"').startswith(OWN_COLUMNS[0].encode()):
        return spec
    encoding = None if start.startswith(codecs.BOM_UTF8) else spec.spelling.encoding
    return replace(spec, spelling=replace(spec.spelling, encoding=encoding, delimiter=None, header_row=None))


def write(
    path: Path, rows: str, rejected: str, texts: Mapping[str, str], settled: Mapping[str, str], engine: Engine
) -> None:
    """tieout's own columns come first, so that a ragged row stays ragged until someone mends it."""
    engine.stage(f"Writing {path}")
    header = [*OWN_COLUMNS, *map(formulas.guarded, texts)]
    cells = f"list_transform(coalesce(pieces, [{commas(texts.values())}]), lambda c: {formulas.guarded_sql('c')})"
    reasons = formulas.guarded_sql("array_to_string(reasons, '; ')")
    found = engine.run(f"select line, {reasons}, {cells} from {rows} join {rejected} using (line) order by line")
    how = json.dumps(settled, ensure_ascii=False) if settled else ""
    with files.replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        while some := found.fetchmany(_ROWS_AT_A_TIME):
            writer.writerows([line, said, how, *row] for line, said, row in some)
