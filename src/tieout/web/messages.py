"""Rewording a load's messages for someone who has neither a command line nor a view of the server's disk."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from tieout.loading.ledger import writer_for_table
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
        name = Path(found[0]).name
        if name.startswith("upload."):
            return self._file_name
        is_output = name in ("rejects.csv", "attention.csv")
        return self._names.get(found[0], "the rows that need attention" if is_output else "a working file")

    def _without_options(self, text: str) -> str:
        """On the page, advice to use an option gives way to the page's own."""
        if not self._for_page:
            return _OPTION.sub(lambda found: f"'{_PARAMETERS[found[0]]}'", text)
        cause, *advice = text.split("; ")
        own = "see “How to read the file” before you load it"
        clauses = dict.fromkeys(own if _OPTION.search(clause) else clause for clause in advice)
        return "; ".join([_OPTION.sub(lambda found: f"the {found[0][2:].replace('-', ' ')} setting", cause), *clauses])

    @staticmethod
    def _reason(reason: str) -> str:
        return _CONTRACT_ADVICE.sub(lambda found: f": its {found[1].replace('_', ' ')} is not known", reason)
