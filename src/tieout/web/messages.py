"""Words for someone who has neither a command line nor a view of the server's disk.

A load's messages are reworded, and the contract's columns are described for whoever prepares a file.
"""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tieout.loading.contract import Contract, Rules
from tieout.loading.ledger import writer_for_table
from tieout.model.wording import abridged, counted
from tieout.web.site import Site

# The command-line options that a load's messages name, and the parameters that stand for them here.
_PARAMETERS = {
    "--encoding": "encoding",
    "--delimiter": "delimiter",
    "--header-row": "header_row",
    "--no-header": "header_row",
    "--names": "header_row",
    "--escapes": "escapes",
    "--date-order": "date_order",
    "--decimal-mark": "decimal_mark",
    "--expect-rows": "expect_rows",
    "--expect-total": "expect_total",
}
_OPTION = re.compile(rf"(?<![^\s(])({'|'.join(_PARAMETERS)})(?![\w.-])")
_SHEET_ADVICE = re.compile(r"; name the sheet .*")
_CONTRACT_ADVICE = re.compile(r"(?<=is ambiguous): .*\b(date_order|decimal_mark)\b[^']*$")
_PHRASES = {
    r"--memory\b(?: \d+ ?\w*)?": "the server allows",
    r"run the same command again": "upload the same file again",
    r"; TIEOUT_DEBUG=1 shows where": "",
}
_TYPES = {
    "text": "text",
    "email": "an e-mail address",
    "integer": "a whole number",
    "decimal": "a number",
    "date": "a date",
    "timestamp": "a date and time",
    "boolean": "yes or no",
}


class Wording:
    """Rewords the messages about one upload: for the page, or else for a program that calls the API."""

    def __init__(self, site: Site, file_name: str = "the file", *, for_page: bool = True) -> None:
        target = writer_for_table(site.target)
        self.table_name, self._for_page = target.name, for_page
        databases = (str(path) for file in target.files for path in (file, file.resolve()))
        names = {target.label: f"the table {target.name}", str(site.contract): "the contract"}
        self._names = dict.fromkeys(databases, "the database") | names
        self._file_name = file_name
        folders = "|".join(re.escape(f"{folder}{os.sep}") for folder in (site.folder, tempfile.gettempdir()))
        known = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._path = re.compile(rf"(?<![\w.-])(?:{known}|(?:{folders})[^\s:;,'\")]*)")

    def message(self, text: str) -> str:
        """Reword one message, so that it names no path of the server and no command-line option."""
        for phrase, replacement in _PHRASES.items():
            text = re.sub(phrase, replacement, text)
        text = _SHEET_ADVICE.sub("; say which sheet to load", text)
        return self._without_options(self._path.sub(self._name_of_path, text))

    def report(self, report: dict[str, Any]) -> dict[str, Any]:
        """A load's report as JSON, reworded. What it quotes from the file is left as it is."""
        report = report | {
            "notes": [self.message(note) for note in report["notes"]],
            "stopped": report["stopped"] and self.message(report["stopped"]),
        }
        if not self._for_page:
            return report
        rows = [row | {"reasons": [self._reason(reason) for reason in row["reasons"]]} for row in report["rows"]]
        return report | {"target": self.table_name, "rows": rows}

    def _name_of_path(self, found: re.Match[str]) -> str:
        """What to call a path of the server, or the target, that was found in a message."""
        name = Path(found[0]).name
        if name.startswith("upload."):
            return self._file_name
        is_output = name in ("rejects.csv", "attention.csv")
        return self._names.get(found[0], "the rows that need attention" if is_output else "a working file")

    def _without_options(self, text: str) -> str:
        """Replace each command-line option in a message by the API's parameter, or by a pointer to the page's form."""
        if not self._for_page:
            return _OPTION.sub(lambda found: f"'{_PARAMETERS[found[0]]}'", text)
        cause, *advice = text.split("; ")
        own = "see “How to read the file” before you load it"
        clauses = dict.fromkeys(own if _OPTION.search(clause) else clause for clause in advice)
        return "; ".join([_OPTION.sub(lambda found: f"the {found[0][2:].replace('-', ' ')} setting", cause), *clauses])

    @staticmethod
    def _reason(reason: str) -> str:
        """Reword why a cell is ambiguous, without the advice to change the contract."""
        return _CONTRACT_ADVICE.sub(lambda found: f": its {found[1].replace('_', ' ')} is not known", reason)


class ExpectedColumn(BaseModel):
    """A column that an uploaded file must have, as the page lists it."""

    header: str  # its name in the file
    holds: str  # "a date, may be empty"


def expected_columns(contract: Contract) -> list[ExpectedColumn]:
    """Describe each column of a contract in plain words."""
    described = []
    for name, rules in contract.columns.items():
        role = "identifies the row" if name in contract.key else "required" if rules.required else "may be empty"
        described.append(ExpectedColumn(header=rules.header or name, holds=f"{_allowed_values(rules)}; {role}"))
    return described


def _allowed_values(rules: Rules) -> str:
    """What a column takes, as in "a number, up to 2 decimal places, from 0"."""
    if rules.allowed:
        return f"one of {abridged(list(rules.allowed), 12)}"
    words = [_TYPES.get(rules.type, rules.type)]
    if "places" in rules.model_fields_set:
        words.append(f"up to {counted(rules.places, 'decimal place')}")
    if rules.date_order:
        words.append("day first" if rules.date_order == "dmy" else "month first")
    if rules.min is not None:
        words.append(f"from {rules.min}")
    if rules.max is not None:
        words.append(f"up to {rules.max}")
    if rules.max_length is not None:
        words.append(f"up to {counted(rules.max_length, 'character')}")
    return ", ".join(words)
