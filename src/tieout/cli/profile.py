"""tieout profile."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import click

from tieout.cli.compare import source_of
from tieout.model import arguments, exact_json
from tieout.model.wording import amount, counted, printable, shown


@click.command(short_help="Print a table's row count and column statistics.")
@click.argument("source")
@click.option("--where", metavar="SQL", help="Profile only the rows that meet this condition.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Read only an API's first N records.")
@click.option("--null", metavar="WORD", multiple=True, help="Text that stands for NULL, such as NA.")
@click.option("--encoding", metavar="NAME", help="The encoding, if not UTF-8, UTF-16 or Windows-1252.")
@click.option("--delimiter", metavar="CHAR", help="The separator of a text file.")
@click.option("--header-row", type=int, metavar="N", help="The line that holds the column names.")
@click.option("--decimal-mark", metavar=".|,", help="How to read an ambiguous 1,234 or 1.234.")
@click.option("--date-order", metavar="dmy|mdy", help="How to read an ambiguous 03/04/2026.")
@click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", show_default=True, help="The format of the output."
)
def profile(source: str, format: str, **given: Any) -> int:
    """Print a table's row count, and each column's NULLs, sum, range or commonest values."""
    from tieout.api import profiles
    from tieout.cli.progress import shown_on_terminal

    with shown_on_terminal() as progress:
        found = profiles.profile(source_of(source), arguments.options(**given), progress)
    found["notes"] = [note.message for note in found["notes"]]
    if format == "json":
        click.echo(json.dumps(found, indent=2, ensure_ascii=False, default=_number).encode())
    else:
        click.echo("\n".join(map(printable, _lines(found))))
    return 0


def _number(value: Decimal) -> int | float | str:
    return exact_json.number(value) if value.is_finite() else str(value)


def _lines(found: dict[str, Any]) -> Iterator[str]:
    yield f"{counted(found['row_count'], 'row')}, {counted(len(found['columns']), 'column')}"
    yield from found["notes"]
    rows = [("column", "type", "NULLs", "")]
    rows += [(name, each["type"], f"{each['null_count']:,}", _figures(each)) for name, each in found["columns"].items()]
    names, counts = (max(len(row[place]) for row in rows) for place in (0, 2))
    yield ""
    for name, type, nulls, figures in rows:
        yield f"{name:{names}}  {type:9}  {nulls:>{counts}}  {figures}".rstrip()


def _figures(column: dict[str, Any]) -> str:
    if column["type"] == "text":
        top = ", ".join(f"{shown(value)} ({count:,})" for value, count in column["top"])
        return f"{column['distinct_count']:,} distinct: {top}"
    figures = {name: column[name] for name in ("sum", "min", "max") if name in column}
    return "  ".join(f"{name} {amount(each) if isinstance(each, Decimal) else each}" for name, each in figures.items())
