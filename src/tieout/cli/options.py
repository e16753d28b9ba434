"""The options that several commands take."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from tieout.model.arguments import LONGEST_WAIT_SECONDS, TYPE_NAMES

Command = Callable[..., int]
Option = Callable[[Command], Command]

PATH = click.Path(path_type=Path, readable=False)  # whoever opens it says what is wrong with it


def together(*options: Option) -> Option:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def read_options(*, per_side: bool = False) -> Option:
    option = partial(click.option, multiple=per_side)
    return together(
        option("--encoding", metavar="NAME", help="The encoding, if not UTF-8, UTF-16 or Windows-1252."),
        option("--delimiter", metavar="CHAR", help="The separator of a text file."),
        option(
            "--header-row", type=str if per_side else int, metavar="N", help="The line that holds the column names."
        ),
        option("--no-header", metavar="[=SIDE]", help="The first row is data.")
        if per_side
        else option("--no-header", is_flag=True, help="The first row is data."),
        option("--names", metavar="A,B", help="The column names of a file with no header, in order."),
        option("--escapes", metavar="postgres|mysql|none", help="Read \\N and \\t as COPY or INTO OUTFILE wrote them."),
        option("--decimal-mark", metavar=".|,", help="How to read an ambiguous 1,234 or 1.234."),
        option("--date-order", metavar="dmy|mdy", help="How to read an ambiguous 03/04/2026."),
        option(
            "--first-year",
            type=str if per_side else int,
            metavar="YEAR",
            help="The earliest year that 25/03/50 can mean.  [default: 1969]",
        ),
    )


key = click.option(
    "-k", "--key", metavar="A,B", multiple=True, help="What identifies a row.  [default: the primary key]"
)
ignore = click.option("-i", "--ignore", metavar="COL", multiple=True, help="Leave a column out.")
where = click.option("--where", metavar="SQL", help="Read only the rows that meet this condition.")
limit = click.option("--limit", type=click.IntRange(1), metavar="N", help="Read only an API's first N records.")
types = click.option("--type", metavar="COL=TYPE", multiple=True, help=f"Read a column as: {', '.join(TYPE_NAMES)}.")
null = click.option("--null", metavar="WORD", multiple=True, help="Text that stands for NULL, such as NA.")
timezone = click.option("--timezone", metavar="ZONE", help="The zone of times that name none.  [default: UTC]")
memory = click.option("--memory", metavar="SIZE", help="Spill to disk beyond this, such as 4GB.")
one_table = together(where, types, null, timezone, read_options(), memory)

recheck = click.option(
    "--recheck",
    type=click.FloatRange(0, LONGEST_WAIT_SECONDS),
    metavar="SECONDS",
    help="Wait, then read differing keys again, to rule out replication lag.",
)
show_sql = click.option("--show-sql", is_flag=True, help="Print the SQL sent to servers, on stderr.")
many_tables = together(
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Check N tables at a time."),
    click.option("--resume", is_flag=True, help="Keep the results of the tables that an interrupted run had finished."),
)

_max_examples = partial(click.option, "--max-examples", type=click.IntRange(0), metavar="N")
max_examples = _max_examples(default=10, show_default=True, help="Examples to show for each finding.")
max_examples_over_config = _max_examples(help="Examples to show for each finding.  [default: the config's, or 10]")
text_or_json = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", show_default=True, help="The format of the output."
)
