"""The options of the commands that read a single table."""

from typing import Any

import click

from tieout.cli.compare import _assignments
from tieout.cli.output import Command
from tieout.model import arguments

_OPTIONS = [
    click.option("--where", metavar="SQL", help="Read only the rows that meet this condition."),
    click.option(
        "--type", metavar="COL=TYPE", multiple=True, help=f"Read a column as: {', '.join(arguments.TYPE_NAMES)}."
    ),
    click.option("--null", metavar="WORD", multiple=True, help="Text that stands for NULL, such as NA."),
    click.option("--timezone", metavar="ZONE", help="The zone of times that name none.  [default: UTC]"),
    click.option("--encoding", metavar="NAME", help="The encoding, if not UTF-8, UTF-16 or Windows-1252."),
    click.option("--delimiter", metavar="CHAR", help="The separator of a text file."),
    click.option("--header-row", type=int, metavar="N", help="The line that holds the column names."),
    click.option("--decimal-mark", metavar=".|,", help="How to read an ambiguous 1,234 or 1.234."),
    click.option("--date-order", metavar="dmy|mdy", help="How to read an ambiguous 03/04/2026."),
    click.option("--memory", metavar="SIZE", help="Spill to disk beyond this, such as 4GB."),
]
_AS_THEY_ARE = "where null timezone encoding delimiter header_row decimal_mark date_order memory"


def reading_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def reading(given: dict[str, Any]) -> dict[str, Any]:
    """Those options, as keywords of `arguments.options`."""
    types = _assignments(given["type"], "--type COL=TYPE")
    return {name: given[name] for name in _AS_THEY_ARE.split()} | {"types": types}
