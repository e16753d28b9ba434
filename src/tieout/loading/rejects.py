"""The rejects file: rows that can be fixed in a spreadsheet, and loaded again.

Its column `tieout_settled` is a JSON object. It says how each column of the original file was read (its decimal
mark or date order, or that its text was taken as it stood), and under "tieout_was" what `resaved` remembers of the row.
"""

import codecs
import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tieout.diff import formulas
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.loading import resaved, values
from tieout.loading.contract import NUMBERS, TIMES, Contract
from tieout.model import files
from tieout.model.errors import TieoutError
from tieout.model.options import ReadOptions
from tieout.sources import registry
from tieout.sources.table import Spec

if TYPE_CHECKING:
    from tieout.loading.incoming import Incoming

SETTLED = "tieout_settled"
OWN_COLUMNS = ("tieout_line", "tieout_reasons", SETTLED)
_WAS = "tieout_was"
_ROWS_AT_A_TIME = 10_000
_ENCODING_SAMPLE = 1 << 20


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
        if not file.peek().removeprefix(codecs.BOM_UTF8).lstrip(b'"').startswith(OWN_COLUMNS[0].encode()):
            return spec
        start = file.read(_ENCODING_SAMPLE)
    # A spreadsheet saves it as UTF-8, with or without the mark, or else as it saved the original.
    is_utf8 = not start.isascii() and "\ufffd" not in start.decode(errors="replace")[:-1]
    return with_own_layout(spec, "utf-8" if is_utf8 else spec.read_options.encoding)


def with_own_layout(spec: Spec, encoding: str | None = None) -> Spec:
    return replace(spec, read_options=ReadOptions(encoding=encoding, header_row=1, escapes="none"))


def check_not_garbled(header: Sequence[str], label: str) -> None:
    """Raise if a spreadsheet opened a rejects file in another encoding: its byte-order mark then became letters."""
    if SETTLED in header and any(name.endswith(OWN_COLUMNS[0]) and name != OWN_COLUMNS[0] for name in header):
        raise TieoutError(
            f"{label} is a rejects file that was opened in another encoding than UTF-8, which garbles its text;"
            " write the rejects again, and open them as UTF-8"
        )


def carried(settled: str, relation: str, contract: Contract, engine: Engine) -> dict[str, str]:
    """How the original file's columns were read, of which a few rejected rows are no evidence.

    The rejects of several files may have been joined. Where they were read differently, the column is open.
    """
    found = commas(f"list(distinct {_field(settled, name)})" for name in contract.columns)
    said = {}
    for (name, rules), ways in zip(
        contract.columns.items(), engine.row(f"select {found} from {relation}"), strict=True
    ):
        fitting = (".", ",") if rules.type in NUMBERS else ("dmy", "mdy") if rules.type in TIMES else ()
        known = (*fitting, values.OPEN) if fitting else (values.VERBATIM,) * (rules.type == "text")
        if ways := [way for way in ways or () if way in known]:
            said[name] = values.OPEN if ways[1:] else ways[0]
    return said


def was(settled: str, name: str) -> str:
    """SQL for what a row of a rejects file remembers of one of its cells."""
    return _field(settled, _WAS, name)


def _field(document: str, *path: str) -> str:
    pointer = "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in path)
    return f"json_extract_string(if(json_valid({document}), {document}, null), {literal(pointer)})"


def save(
    path: Path, rejected: str, incoming: "Incoming", settled: Mapping[str, str], contract: Contract, engine: Engine
) -> None:
    """Write the rows of `rejected`, a relation of lines and reasons.

    tieout's own columns come first, so that a ragged row stays ragged until someone mends it.
    """
    engine.stage(f"Writing {path}")
    texts = commas(incoming.texts.values())
    rows, count = engine.store(
        "rejects",
        f"select line, reasons, coalesce(pieces, [{texts}]) as texts, [{commas(incoming.cells.values())}] as cells"
        f" from {incoming.relation} join {rejected} using (line)",
    )
    cells = f"list_transform(texts, lambda c: {formulas.guarded_sql('c')})"
    reasons = formulas.guarded_sql("array_to_string(reasons, '; ')")
    memories = _memories(settled, contract.with_first_year(incoming.first_year)) if count else "[]"
    found = engine.run(f"select line, {reasons}, {memories}, {cells} from {rows} order by line")

    def how(memories: list[str | None]) -> str:
        known = {name: value for name, value in zip(contract.columns, memories, strict=True) if value is not None}
        said = {**settled, _WAS: known} if known else settled
        return json.dumps(said, ensure_ascii=False) if said else ""

    with files.replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*OWN_COLUMNS, *map(formulas.guarded, incoming.texts)])
        while some := found.fetchmany(_ROWS_AT_A_TIME):
            writer.writerows([line, said, how(kept), *row] for line, said, kept, row in some)
    engine.drop(rows)


def _memories(settled: Mapping[str, str], contract: Contract) -> str:
    """SQL for a list of what to remember of each cell. One that is at fault is meant to change, so it has nothing."""
    memories = []
    for place, (name, rules) in enumerate(contract.columns.items(), 1):
        at_fault = f"list_bool_or(list_transform(reasons, lambda r: starts_with(r, {literal(f'{name}: ')})))"
        memories.append(f"if({at_fault}, null, {resaved.remembered(f'cells[{place}]', rules, settled.get(name))})")
    return f"[{commas(memories)}]"
