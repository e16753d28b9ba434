r"""Text in which a backslash escapes, as PostgreSQL's COPY and MySQL's INTO OUTFILE write it: \N, \t, \n, \\."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tieout.model.assumptions import ONLY_NULLS, Assumption
from tieout.model.limits import LONGEST_ROW

_BLOCK = 1 << 20
_LETTERS = {
    "postgres": {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"},
    "mysql": {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"},
}
_ESCAPE = {
    "postgres": re.compile(r"(?s)((?:\\[0-3][0-7]{2}|\\[0-7]{1,2}|\\x[0-9a-fA-F]{1,2})+)|\\(.)"),
    "mysql": re.compile(r"(?s)((?!))|\\(.)"),  # it has no escapes for bytes
}


@dataclass(frozen=True)
class Escaping:
    """Which database's backslash escapes a file uses, and how its rows end."""

    database: str  # postgres or mysql
    crlf: bool  # rows end in CR LF


class Reader(Iterator[list[str]]):
    """Like csv.reader, for escaped text. NULL becomes an empty cell."""

    def __init__(self, lines: Iterable[str], delimiter: str, escaping: Escaping) -> None:
        self._lines, self._escaping, self._delimiter = iter(lines), escaping, delimiter
        self.line_num = 0
        separator = re.escape(delimiter)
        # MySQL's exports with another separator than a tab usually put quotes around text.
        self._quotes = escaping.database == "mysql" and delimiter != "\t"
        quoted = rf'"((?:[^"\\]|\\.)*+)"(?={separator}|\Z)' if self._quotes else "((?!))"
        self._field = re.compile(rf"(?s){quoted}|((?:[^{separator}\\]|\\.)*+)")

    def __next__(self) -> list[str]:
        row = self._row()
        if row == "\\." and self._escaping.database == "postgres":  # the end of the data in a dump
            return []
        if "\\" not in row and not (self._quotes and '"' in row):
            return row.split(self._delimiter)
        cells, at = [], 0
        while at <= len(row) and (field := self._field.match(row, at)):
            text = field[2] if field[1] is None else field[1]
            cells.append("" if field[2] == r"\N" else _ESCAPE[self._escaping.database].sub(self._unescaped, text))
            at = field.end() + 1
        return cells

    def _row(self) -> str:
        """The next row's text, without its line end. A line end that is escaped, or a lone CR, is part of a cell."""
        ending = "\r\n" if self._escaping.crlf else "\n"
        lines, size = [next(self._lines)], 0
        while True:
            self.line_num += 1
            last = lines[-1].removesuffix(ending)
            is_escaped = (len(last) - len(last.rstrip("\\"))) % 2
            if last != lines[-1] and not is_escaped:
                return "".join([*lines[:-1], last])
            if (size := size + len(last)) > LONGEST_ROW:
                raise csv.Error("field limit")
            if not (following := next(self._lines, "")):
                if is_escaped:
                    raise csv.Error("ends in a backslash")
                return "".join(lines)
            lines.append(following)

    def _unescaped(self, escape: re.Match[str]) -> str:
        """The text that one escape, or a run of escaped bytes, stands for."""
        if not escape[1]:
            return _LETTERS[self._escaping.database].get(escape[2], escape[2])
        codes = (int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in escape[1].split("\\")[1:])
        try:
            return bytes(codes).decode()
        except UnicodeDecodeError:
            raise csv.Error("escaped bytes") from None


def assumed(path: Path, delimiter: str, label: str) -> list[Assumption]:
    """A list of the one assumption that a file's backslashes are plain text. Empty if it has none.

    The assumption is weak where they are just what a database's export would write.
    """
    ends = rb"\r\n" + re.escape(delimiter.encode())
    null = re.compile(rb"\\N(?<![^%b]\\N)(?![^%b])" % (ends, ends))
    escape = re.compile(rb"\\[\\bfnrtv0%b%b]" % (ends, b'"' * (delimiter != "\t")))
    # A cell such as C:\temp\new.txt. An export would have doubled its backslashes. Q: and A: start lines of prose.
    drive_path = re.compile(rb'(?<![^%b"])[B-PR-Zb-pr-z]:(?:\\[^\\%b]+)+(?![^%b])' % (ends, ends, ends))
    nulls = escapes = others = paths = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, _BLOCK), b""):
            if b"\\" in (block := block + file.readline(LONGEST_ROW)):
                block, more_nulls = null.subn(b"", block)
                paths += sum(len(escape.findall(cell)) for cell in drive_path.findall(block))
                block, more_escapes = escape.subn(b"", block)
                nulls, escapes, others = nulls + more_nulls, escapes + more_escapes, others + block.count(b"\\")
    if not (nulls or escapes or others):
        return []
    doubt = None
    if escapes and not others and (nulls or (delimiter == "\t" and paths < escapes)):
        doubt = "but each backslash is an escape of PostgreSQL's COPY or MySQL's INTO OUTFILE"
    elif nulls:
        doubt = ONLY_NULLS
    return [
        Assumption(
            subject="escapes",
            choice="none",
            evidence=doubt or "its backslashes are not those of a database's export",
            option="--escapes postgres, mysql or none",
            source=label,
            weak=bool(doubt),
        )
    ]
