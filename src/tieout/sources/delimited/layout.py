"""How a delimited file is laid out: its separator, its header, and where its rows begin."""

import _csv
import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model import arguments, limits
from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError
from tieout.model.facts import Note
from tieout.model.options import ReadOptions
from tieout.model.types import TEXT, Column, Typing
from tieout.sources import header, text
from tieout.sources.delimited import escapes
from tieout.sources.delimited.escapes import Escaping
from tieout.sources.table import Spec, distinct_names, stored

UNDECODED = re.compile("[\udc80-\udcff]")  # what a byte that is not UTF-8 is read as
_HEAD_BYTES = 1 << 17
_HEAD_ROWS = 200
_DELIMITER_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
_DELIMITERS = "".join(_DELIMITER_NAMES)


@dataclass(frozen=True)
class Layout:
    """What a delimited file's first lines show: its separator, titles and column names, and where its rows begin."""

    delimiter: str
    spaced: bool  # a space follows each separator
    names: tuple[str, ...]
    titles: tuple[str, ...]
    doubtful: bool  # the titles and the header could as well be the rows of one column
    lines: int = 0  # up to and with the header
    offset: int = 0  # of the first row, in bytes
    headed: bool = True  # the names are a line of the file
    escaping: Escaping | None = None
    assumptions: tuple[Note, ...] = ()

    @property
    def expected_width(self) -> str:
        """Words for an error about a row of another width, such as "the header has 4"."""
        return f"{'the header' if self.headed else 'the file'} has {len(self.names)}"


def read_rows(
    lines: Iterable[str],
    delimiter: str,
    *,
    spaced: bool = False,
    strict: bool = True,
    quoted: bool = True,
    escaping: Escaping | None = None,
) -> "_csv.Reader | escapes.Reader":
    """A reader that cuts lines into rows of cells: Python's csv reader, or one for backslash escapes."""
    if escaping:
        return escapes.Reader(lines, delimiter, escaping)
    csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_ROW))
    return csv.reader(
        lines, delimiter=delimiter, skipinitialspace=spaced, strict=strict, quotechar='"' if quoted else None
    )


def decoded_layout(path: Path, spec: Spec) -> Layout:
    """The layout of a file, as `layout_of` finds it. Raises if its header is not valid UTF-8."""
    layout = layout_of(path, spec)
    if UNDECODED.search("".join(layout.names)):
        raise text.undecodable(spec.label, path)
    return layout


def columns_of(layout: Layout) -> list[Column]:
    """A file's columns: all text, with their names stripped and made distinct."""
    return [Column(name, TEXT, Typing.UNTYPED) for name in distinct_names(map(str.strip, layout.names))]


def used_columns(layout: Layout, rows: Callable[[], str], label: str, engine: Engine) -> tuple[list[int], list[Note]]:
    """The positions of the columns to keep, and the notes on the header.

    A column with neither name nor values is only a separator too many, and is dropped. `rows` returns SQL for the
    file's rows, and is called only if a column has no name.
    """
    nameless = [position for position, name in enumerate(layout.names) if not name.strip()]
    counts = engine.row(f"select {commas(f'count({stored(p)})' for p in nameless)} from {rows()}") if nameless else ()
    unused = {position for position, count in zip(nameless, counts, strict=True) if not count}
    kept = [position for position in range(len(layout.names)) if position not in unused]
    return kept, [*header.notes(label, len(layout.titles), len(nameless) - len(unused)), *layout.assumptions]


def layout_of(path: Path, spec: Spec) -> Layout:
    """Find a file's layout from its first lines and from the user's read options."""
    lines, bom_length = _first_lines(path, spec.label, spec.read_options.header_row or 1)
    delimiter = spec.read_options.delimiter and arguments.delimiter(spec.read_options.delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise TieoutError(f"the delimiter must be one character, not '{delimiter}'")
    skipped = (spec.read_options.header_row or 1) - 1
    if lines and (stated := re.fullmatch(r"sep=(.)\r?\n?", lines[0])):
        delimiter, skipped = delimiter or stated[1], max(skipped, 1)
    usual = "\t" if re.search(r"\.(tsv|tab)(\.|$)", spec.path.name, re.IGNORECASE) else ","
    escaping = None
    if spec.read_options.escapes in ("postgres", "mysql"):
        usual = "\t"
        escaping = Escaping(spec.read_options.escapes, crlf=any(line.endswith("\r\n") for line in lines[:1]))
    if spec.read_options.headerless:
        layout = _headerless(lines[skipped:], delimiter, usual, spec, escaping)
    elif escaping:
        layout = _escaped_header(lines[skipped:], delimiter, escaping)
    else:
        layout = _best_headed(lines[skipped:], delimiter, usual, titled=spec.read_options.header_row is None)
    if layout is None and lines and spec.read_options.header_row:
        raise TieoutError(f"{spec.label} has no header on line {spec.read_options.header_row}")
    if layout is None:
        raise TieoutError(f"{spec.label} is empty: it has no header")
    limits.check_columns(spec.label, len(layout.names))
    count = skipped + layout.lines
    offset = bom_length + len("".join(lines[:count]).encode("utf-8", "surrogateescape"))
    body = [row for row, _ in _sample(lines[count:], layout.delimiter, spaced=layout.spaced, escaping=escaping)]
    assumptions = header.assumed(spec.label, count, layout.names, body, spec.read_options)
    if not delimiter:
        assumptions.append(_assumed_separator(lines[count - layout.headed :], layout, spec))
    if spec.read_options.names:
        layout = replace(layout, names=_renamed(layout.names, spec.label, spec.read_options))
    return replace(layout, lines=count, offset=offset, escaping=escaping, assumptions=tuple(assumptions))


def _assumed_separator(lines: list[str], layout: Layout, spec: Spec) -> Assumption:
    """The assumption about a separator that the user did not give.

    It is weak if another separator cuts the header and all rows evenly too, unless it is a tab, which values seldom
    hold.
    """
    width, rival = len(layout.names), None
    for other in _DELIMITERS.replace(layout.delimiter, "") if layout.delimiter != "\t" and width > 1 else "":
        rows = [row for row, _ in _sample(lines, other) if header.filled(row)]
        widths = {len(row) for row in rows}
        head = "".join(lines[:_HEAD_ROWS])
        is_punctuation = other == "," and not re.search(r",(?! )(?!(?<=\d,)\d)", head)  # in prose and in numbers
        is_quoted = head.count('"') >= 2 * len(rows)
        is_ruled_out = bool(spec.read_options.names) and widths != {len(spec.read_options.names)}
        if len(rows) > 1 and len(widths) == 1 and widths != {1} and not (is_punctuation or is_quoted or is_ruled_out):
            rival = _DELIMITER_NAMES[other]
    evidence = f"it cuts the first rows into {width} columns" if width > 1 else "no separator cuts the first rows"
    return Assumption(
        subject="separator",
        choice=_DELIMITER_NAMES[layout.delimiter],
        evidence=f"but a {rival} cuts the first rows evenly too" if rival else evidence,
        option="--delimiter",
        source=spec.label,
        weak=bool(rival),
    )


def _escaped_header(lines: list[str], given: str | None, escaping: Escaping) -> Layout | None:
    """The layout of a database's export with backslash escapes and a header. None if it has no rows.

    A database writes no title above its header. Unless one is `given`, the separator is a tab if the header has one.
    """
    delimiter = given or next((each for each in "\t,;|" if lines and each in lines[0]), "\t")
    for names, line in _sample(lines, delimiter, escaping=escaping):
        return Layout(delimiter, False, tuple(names), (), False, line)
    return None


def _renamed(names: tuple[str, ...], label: str, read_options: ReadOptions) -> tuple[str, ...]:
    """The names of --names in place of the header's. A separator at the end of each line needs no name."""
    spare = len(names) == len(read_options.names) + 1 and not names[-1]
    return (*header.given_names(label, len(names) - spare, read_options), *[""] * spare)


def _headerless(
    lines: list[str], given: str | None, usual: str, spec: Spec, escaping: Escaping | None
) -> Layout | None:
    """The layout of a file without a header, or None if it has no rows and no names were given.

    Its separator is the one under which most rows have one width. Commas come last, as values hold them most often.
    """
    names, tried = spec.read_options.names, []
    if escaping and not given and (len(names) == 1 or any("\t" in line for line in lines[:1])):
        given = "\t"
    for delimiter in given or "\t;|,":
        rows = [(row, line) for row, line in _sample(lines, delimiter, escaping=escaping) if header.filled(row)]
        if not rows:
            continue
        if header.repeats_names(rows[0][0], spec.read_options):
            return (
                _escaped_header(lines, delimiter, escaping)
                if escaping
                else _best_headed(lines, delimiter, usual, titled=True)
            )
        width, fitting = Counter(len(row) for row, _ in rows).most_common(1)[0]
        spare = width == len(names) + 1 and not any(row[-1] for row, _ in rows)
        regular = width > 1 and fitting > 0.5 * len(rows)
        rank = (width - spare == len(names), regular, fitting / len(rows), width > 1 or delimiter == usual)
        tried.append((rank, delimiter, width, spare))
    if not tried:
        return Layout(given or usual, False, names, (), False, headed=False) if names else None
    _, delimiter, width, spare = max(tried, key=lambda each: each[0])
    spare = spare and bool(names)
    found = (*header.given_names(spec.label, width - spare, spec.read_options), *[""] * spare)
    return Layout(delimiter, False, found, (), False, headed=False)


def _first_lines(path: Path, label: str, least_lines: int) -> tuple[list[str], int]:
    """A file's first whole lines, and the length in bytes of the byte-order marks before them."""
    with path.open("rb") as file:
        bom_length = 0
        while file.read(3) == codecs.BOM_UTF8:  # a program that takes the mark for text adds another
            bom_length += 3
        file.seek(bom_length)
        decoded = io.TextIOWrapper(file, encoding="utf-8", errors="surrogateescape", newline="")
        lines: list[str] = []
        size = 0
        while (size < _HEAD_BYTES or len(lines) < least_lines + 8) and (line := decoded.readline(limits.LONGEST_ROW)):
            if len(line) == limits.LONGEST_ROW:
                raise limits.too_long(label, len(lines) + 1)
            lines.append(line)
            size += len(line)
    return lines, bom_length


def _best_headed(lines: list[str], given: str | None, usual: str, *, titled: bool) -> Layout | None:
    """The layout of a file with a header, or None if it is empty.

    Its separator is the one under which the most rows are as wide as the header, and the header comes first.
    `usual` is the separator that the file's suffix suggests. With `titled`, title lines may stand above the header.
    """
    candidates = given or usual + _DELIMITERS.replace(usual, "")
    tried = [found for delimiter in candidates if (found := _with_separator(lines, delimiter, usual, titled=titled))]
    # A few last rows that another separator happens to cut evenly do not make a title of all those above them.
    earliest = min((layout.lines for fitting, layout in tried if fitting > 0.5), default=len(lines))
    tried = [t for t in tried if t[1].lines <= earliest or len(t[1].titles) <= len(lines) - t[1].lines]
    if tried:
        return max(tried, key=lambda t: (t[0] > 0.9, -t[1].lines, t[0], t[1].delimiter == usual, len(t[1].names)))[1]
    # One column. Where its numbers have decimal commas, those separate nothing.
    decimal_commas = all(re.fullmatch(r"(-?[\d.]+(,\d+)?)?\s*", line) for line in lines[1:])
    delimiter = given or (";" if decimal_commas else usual)
    rows = list(_sample(lines, delimiter))
    first = header.first_filled([row for row, _ in rows])
    return None if first is None else Layout(delimiter, False, tuple(rows[first][0]), (), False, rows[first][1])


def _with_separator(lines: list[str], delimiter: str, usual: str, *, titled: bool) -> tuple[float, Layout] | None:
    """The share of rows that are as wide as the header under this separator, and the layout that results.

    Returns None if the separator gives no header of several columns.
    """
    sample = list(_sample(lines, delimiter))
    rows = [row for row, _ in sample]
    index = header.find_header(rows) if titled else (0 if rows and len(rows[0]) > 1 else None)
    if index is None or len(rows[index]) == 1:
        return None
    names = rows[index]
    spaced = all(name.startswith(" ") for name in names[1:]) and not names[0].startswith(" ")
    if spaced:
        rows = [row for row, _ in _sample(lines, delimiter, spaced=True)]
        names = rows[index]
    body = [row for row in rows[index + 1 :] if header.filled(row)]
    names = _as_wide_as_rows(names, body)
    fitting = sum(len(row) == len(names) for row in body) / len(body) if body else 1.0
    titles = tuple(delimiter.join(row) for row in rows[:index] if header.filled(row))
    bare = len(titles) == index > 0 and all(len(row) == 1 for row in rows[:index])
    if bare and delimiter != usual and (fitting <= 0.5 or not body):
        return None
    return fitting, Layout(
        delimiter, spaced, tuple(names), titles, not header.stands_out(names, body), sample[index][1]
    )


def _as_wide_as_rows(names: list[str], body: list[list[str]]) -> list[str]:
    """The header's names, with an empty one added or dropped where only the rows or only it end in a separator."""
    if len(body) > 1 and all(len(row) == len(names) + 1 and not row[-1] for row in body):
        return [*names, ""]
    if body and not names[-1] and all(len(row) == len(names) - 1 for row in body):
        return names[:-1]
    return names


def _sample(
    lines: list[str], delimiter: str, *, spaced: bool = False, escaping: Escaping | None = None
) -> Iterator[tuple[list[str], int]]:
    """The first rows in these lines, each with the number of its last line. It stops quietly at a fault."""
    reader = read_rows(lines, delimiter, spaced=spaced, strict=False, escaping=escaping)
    with suppress(csv.Error):
        for _, row in zip(range(_HEAD_ROWS), reader, strict=False):
            yield row, reader.line_num
