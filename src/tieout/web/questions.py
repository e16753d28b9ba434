"""The questions that the page asks about a file, each with choices that show the file's own text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from tieout import sources
from tieout.engine import Engine
from tieout.model.assumptions import Assumption
from tieout.model.loads import LoadedRow
from tieout.model.options import ReadOptions
from tieout.model.wording import clipped
from tieout.sources import catalog, registry
from tieout.web.parameters import Answers

_HEAD_BYTES = 1 << 20
_HEADER_LINES = 20
_EXAMPLE_LENGTH = 60
_ENCODINGS = {
    "utf-8": "Unicode, UTF-8",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp874": "Thai",
    "gb18030": "Chinese, simplified",
    "cp950": "Chinese, traditional",
    "cp932": "Japanese",
    "cp949": "Korean",
    "mac-roman": "Western European, from an old Mac",
    "cp850": "Western European, from DOS",
    "utf-16": "Unicode, UTF-16",
}
_NO_HEADER = {"none": "None: the file has just the needed columns, in their order"}
_DELIMITERS = {",": "A comma", ";": "A semicolon", "\t": "A tab", "|": "A vertical bar"}
_ESCAPES = {
    "none": "Nothing special: keep it as typed",
    "postgres": r"The file is an export from PostgreSQL, in which \N is an empty cell",
    "mysql": r"The file is an export from MySQL or MariaDB, in which \N is an empty cell",
}
_COLUMN_QUESTIONS = {
    "date_order": (
        "In “{}”, which comes first, the day or the month?",
        {"dmy": "The day: 03/04/2026 is 3 April", "mdy": "The month: 03/04/2026 is March 4"},
    ),
    "decimal_mark": (
        "In “{}”, which mark comes before the decimals?",
        {".": "A point: 1,250 is 1250, and 1.250 is 1¼", ",": "A comma: 1.250 is 1250, and 1,250 is 1¼"},
    ),
}
# The answer that settles each subject of a reader's guess.
_SETTLED_BY = {"encoding": "encoding", "header": "header_row", "separator": "delimiter", "escapes": "escapes"}
_AMBIGUOUS_CELL = re.compile(r"(?s)'(.*)' is ambiguous.*")


class Choice(BaseModel):
    """One answer that a question offers."""

    value: str
    label: str


class Question(BaseModel):
    """One question about a file, which the page shows as a list of choices."""

    subject: str  # the field of `Answers` that answers it
    column: str | None = None
    text: str
    help: str = ""
    choices: list[Choice]
    prominent: bool = True  # else it is only offered, under "How to read the file"
    open: bool = False  # it needs an answer, and has none


def _choices(labels: dict[str, str]) -> list[Choice]:
    return [Choice(value=value, label=label) for value, label in labels.items()]


def sheets_of(path: Path) -> list[str]:
    """The names of a workbook's sheets that hold anything. Empty for any other file."""
    spec = sources.parse(path, ReadOptions())
    if not catalog.is_workbook(spec):
        return []
    with Engine(frugal=True) as engine, sources.reading(spec, engine):
        return catalog.table_names(spec, engine)


def about_sheets(sheets: Sequence[str], answers: Answers) -> list[Question]:
    """A list of the one question which sheet to load, or an empty list if there are fewer than two sheets."""
    if len(sheets) < 2:
        return []
    text, choices = "Which sheet holds the rows to load?", _choices({name: name for name in sheets})
    return [Question(subject="sheet", text=text, choices=choices, open=answers.sheet is None)]


def about_columns(guesses: Iterable[Assumption], rows: Sequence[LoadedRow], answers: Answers) -> Iterator[Question]:
    """A question for each column whose date order or decimal mark is in doubt, or was until it was answered."""
    in_doubt = [(guess.subject, guess.column) for guess in guesses if guess.weak]
    for subject, (text, labels) in _COLUMN_QUESTIONS.items():
        answered = getattr(answers, subject)
        for column in dict.fromkeys([*answered, *(name for about, name in in_doubt if about == subject and name)]):
            yield Question(
                subject=subject,
                column=column,
                text=text.format(column),
                help="" if column in answered else _examples(column, rows),
                choices=_choices(labels),
                open=column not in answered,
            )


def _examples(column: str, rows: Sequence[LoadedRow]) -> str:
    """A help text that quotes a column's first ambiguous cells, taken from the reasons of rejected rows."""
    prefix = f"{column}: "
    reasons = (reason.removeprefix(prefix) for row in rows for reason in row.reasons if reason.startswith(prefix))
    cells = list(dict.fromkeys(found[1] for reason in reasons if (found := _AMBIGUOUS_CELL.fullmatch(reason))))
    if not cells:
        return "The file does not settle it."
    return f"The file has {' and '.join(cells[:2])}. Until you answer, rows with such a value are rejected."


def about_reading(path: Path, guesses: Iterable[Assumption], answers: Answers) -> Iterator[Question]:
    """A question for each reading option of this kind of file. It is open if it would settle a weak guess."""
    in_doubt = {_SETTLED_BY.get(guess.subject) for guess in guesses if guess.weak}

    def question(subject: str, label: str, text: str, labels: dict[str, str]) -> Question:
        """The question on one reading option: prominent with `text` if it is in doubt, else offered as `label`."""
        is_open = subject in in_doubt
        shown = text if is_open else label
        return Question(subject=subject, text=shown, choices=_choices(labels), prominent=is_open, open=is_open)

    kind = registry.by_suffix(path.name)
    which_line = "Which line has the names of the columns?"
    if kind == "xlsx":
        rows = {str(row): f"Row {row}" for row in range(1, _HEADER_LINES + 1)}
        yield question("header_row", "Names of the columns", which_line, rows | _NO_HEADER)
    if kind == "csv":
        head = _head(path)
        yield question("header_row", "Names of the columns", which_line, _first_lines(head, answers) | _NO_HEADER)
        yield question("encoding", "Encoding", "Which of these shows the file's text correctly?", _encodings(head))
        yield question("delimiter", "Between the cells", "What stands between the cells?", _DELIMITERS)
        yield question("escapes", "Backslashes", "What does a backslash mean in this file?", _ESCAPES)


def _head(path: Path) -> bytes:
    """The first megabyte of a file, unpacked. Empty if it cannot be read."""
    with suppress(OSError), pa.input_stream(path) as stream:  # which unpacks .gz and .zst
        return bytes(stream.read(_HEAD_BYTES))
    return b""  # the load has said what is wrong with it


def _first_lines(head: bytes, answers: Answers) -> dict[str, str]:
    """The choices of a header line: a label for each of a file's first lines that is not blank, by its number."""
    encoding = answers.encoding if answers.encoding in _ENCODINGS else "utf-8-sig"
    lines = re.split(r"\r\n|\r|\n", head.decode(encoding, "replace"))[:_HEADER_LINES]
    numbered = ((number, line.replace("\0", "")) for number, line in enumerate(lines, 1))
    return {
        str(number): f"Line {number}: {clipped(line, _EXAMPLE_LENGTH)}" for number, line in numbered if line.strip()
    }


def _encodings(head: bytes) -> dict[str, str]:
    """The choices of an encoding: each that can decode the first cell that is not ASCII, labelled with that cell.

    All encodings, by their plain names, if there is no such cell or the file has NUL bytes.
    """
    cells = re.split(rb'[\r\n,;\t"]', head)
    if (example := next((cell for cell in cells if not cell.isascii()), None)) is None or b"\0" in head:
        return _ENCODINGS
    labels = {}
    for encoding, name in _ENCODINGS.items():
        with suppress(UnicodeError):
            labels[encoding] = f"{clipped(example.decode(encoding), _EXAMPLE_LENGTH)} ({name})"
    labels.pop("utf-16", None)  # its text would hold NUL bytes
    return labels
