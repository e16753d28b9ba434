r"""Refusing a condition, such as --where, whose choice of rows rests on a weak guess at how a file is written.

Two files that are misread alike still compare rightly. A condition does not forgive that: if `\N` is taken for text,
`state is null` drops the same rows from both sides, and a fault in them goes unseen.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from tieout.diff.conditions import Condition
from tieout.engine import Engine
from tieout.engine.sql import any_of, commas
from tieout.equality import times
from tieout.model.assumptions import Assumption, among
from tieout.model.errors import TieoutError
from tieout.model.facts import Note
from tieout.model.options import ReadOptions
from tieout.model.types import Column, Family
from tieout.sources.table import Spec, stored

# What follows a backslash in a database's export, and the code of the character that it stands for.
_ESCAPED_CODES = {"0": 0, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}


def refuse_doubtful_rows(
    condition: Condition,
    cells: str,
    columns: Mapping[int, Column],
    spec: Spec,
    notes: Sequence[Note],
    recompile: Callable[[ReadOptions], Condition],
    engine: Engine,
) -> None:
    """Raise if the condition could select other rows under another encoding, escapes, separator or century.

    `cells` is SQL for the cells of the `columns` that the condition names, which are given by their positions.
    `recompile` gives the same condition under other reading options. A weak guess at the header needs no test:
    the condition names its columns by that line, and the line is compared as their names.
    """
    texts = [stored(position) for position, column in columns.items() if column.type.family is Family.TEXT]
    for guess in among(notes) if texts else ():
        if guess.weak and _decides_rows(guess, condition, cells, texts, spec.read_options, engine):
            raise _doubt(guess)
    if not spec.read_options.first_year:
        _refuse_century(condition, cells, spec, recompile, engine)


def _doubt(guess: Assumption) -> TieoutError:
    """The error for a guess about a file on which the rows that a condition selects depend."""
    return TieoutError(f"{guess.doubt}. The rows that a condition selects depend on it")


def _decides_rows(
    guess: Assumption, condition: Condition, cells: str, texts: list[str], read_options: ReadOptions, engine: Engine
) -> bool:
    """Whether a weak guess at a file's separator, encoding or escapes can change which rows a condition selects.

    `cells` is SQL for the columns that the condition names, and `texts` has the names of those that hold text.
    """
    if guess.subject == "separator":  # a header's names exist under one separator only, but column1 exists under any
        return read_options.headerless
    if guess.subject == "encoding":  # the right one is unknown, so any text beyond ASCII may mean something else
        beyond_ascii = any_of(f"strlen({text}) <> length({text})" for text in texts)
        return bool(engine.rows(f"select 1 from {cells} where {beyond_ascii} limit 1"))
    if guess.subject == "escapes":
        as_read = condition.evaluated(cells, "__as_read")
        unescaped = commas(f"{_unescaped(text)} as {text}" for text in texts)
        return _outcomes_differ(condition, f"(select * replace ({unescaped}) from {as_read})", engine)
    return False


def _unescaped(text: str) -> str:
    r"""SQL for a cell as its database meant it: `\N` gives NULL, `\t` a tab and `\\` one backslash."""
    part = "part"
    for letter, code in _ESCAPED_CODES.items():
        part = rf"replace({part}, '\{letter}', chr({code}))"
    parts = rf"list_transform(string_split({text}, '\\'), lambda part: replace({part}, '\', ''))"
    return rf"if({text} = '\N', null, array_to_string({parts}, '\'))"


def _outcomes_differ(condition: Condition, rows: str, engine: Engine) -> bool:
    """Whether the condition has another outcome, for any of the rows, than their column `__as_read` holds."""
    both = condition.evaluated(rows, "__otherwise")
    return bool(engine.rows(f"select 1 from {both} where __as_read <> __otherwise limit 1"))


def _refuse_century(
    condition: Condition,
    cells: str,
    spec: Spec,
    recompile: Callable[[ReadOptions], Condition],
    engine: Engine,
) -> None:
    """Raise if the condition selects other rows once two-digit years from 40 to 68 are read as 1940 to 1968."""
    # Only dates that are read with a two-digit year have this format in their SQL, so others cost no query.
    if not any("%y" in value for value in condition.columns.values()):
        return
    low, high = times.DOUBTFUL_YEARS
    earlier = recompile(replace(spec.read_options, first_year=1900 + low))
    for variant, names in _mixtures(condition, earlier):
        if _outcomes_differ(variant, condition.evaluated(cells, "__as_read"), engine):
            evidence = f"its years have two digits, and some are from {low} to {high}"
            raise _doubt(
                Assumption(
                    subject="century",
                    choice="1969 to 2068",
                    evidence=evidence,
                    option="--first-year",
                    source=spec.label,
                    column=", ".join(names),
                )
            )


def _mixtures(condition: Condition, other: Condition) -> Iterator[tuple[Condition, list[str]]]:
    """Yield the condition with each column in turn, then all together, read as in `other`, and those columns' names.

    Columns that both conditions read alike are skipped.
    """
    names = [name for name, value in condition.columns.items() if other.columns[name] != value]
    for name in names:
        yield replace(condition, columns=condition.columns | {name: other.columns[name]}), [name]
    if len(names) > 1:
        yield other, names
