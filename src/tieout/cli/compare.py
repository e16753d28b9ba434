"""tieout compare, and tieout demo."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from tieout.cli.output import Output, batch_options, output_options
from tieout.model import arguments
from tieout.model.errors import TieoutError
from tieout.model.options import SOURCE_CHECKS, STRATEGIES, Options, SourceCheck, Spelling

_SPELLING = ("encoding", "delimiter", "header_row", "decimal_mark", "date_order")


@click.command(short_help="Compare two tables, or all tables of two databases.")
@click.argument("before")
@click.argument("after")
@click.option("-k", "--key", metavar="A,B", multiple=True, help="What identifies a row.  [default: the primary key]")
@click.option("--cols", metavar="A,B", multiple=True, help="Compare only these columns, and the key.")
@click.option("-i", "--ignore", metavar="COL", multiple=True, help="Leave a column out.")
@click.option("--map", metavar="OLD=NEW", multiple=True, help="Pair a column that was renamed.")
@click.option("--where", metavar="SQL", help="Compare only the rows that meet this condition.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Check only an API's first N records.")
@click.option("-e", "--expect-change", metavar="COL", multiple=True, help="A column that is meant to change.")
@click.option("--expect-row-change", is_flag=True, help="Rows are meant to be added or removed.")
@click.option("--source", metavar="SOURCE", help="Check AFTER against the raw input that it was built from.")
@click.option("--source-key", metavar="A,B", multiple=True, help="The source's names for the key.")
@click.option(
    "--source-column",
    metavar="OUT=SRC",
    multiple=True,
    help="A column to check against the source, as NAME or OUTPUT_NAME=SOURCE_NAME.  [default: all shared columns]",
)
@click.option("--source-where", metavar="SQL", help="Use only the source rows that meet this condition.")
@click.option(
    "--source-check", metavar="NAME", multiple=True, help=f"A source check to run: {', '.join(SOURCE_CHECKS)}."
)
@click.option("--threshold", metavar="NAME=N", multiple=True, help="Set a threshold, such as float_tolerance=1e-9.")
@click.option("--type", metavar="COL=TYPE", multiple=True, help=f"Read a column as: {', '.join(arguments.TYPE_NAMES)}.")
@click.option("--null", metavar="WORD", multiple=True, help="Text that stands for NULL, such as NA.")
@click.option("--timezone", metavar="ZONE", help="The zone of times that name none.  [default: UTC]")
@click.option("--encoding", metavar="NAME", multiple=True, help="The encoding, if not UTF-8, UTF-16 or Windows-1252.")
@click.option("--delimiter", metavar="CHAR", multiple=True, help="The separator of a text file.")
@click.option("--header-row", metavar="N", multiple=True, help="The line that holds the column names.")
@click.option("--decimal-mark", metavar=".|,", multiple=True, help="How to read an ambiguous 1,234 or 1.234.")
@click.option("--date-order", metavar="dmy|mdy", multiple=True, help="How to read an ambiguous 03/04/2026.")
@click.option("--sample", metavar="N%", help="Compare only this share of the keys, picked by hash.")
@click.option(
    "--strategy", type=click.Choice(STRATEGIES), help="How to compare tables on database servers.  [default: auto]"
)
@click.option(
    "--recheck",
    type=float,
    metavar="SECONDS",
    help="Wait, then read differing keys again, to rule out replication lag.",
)
@click.option("--show-sql", is_flag=True, help="Print the SQL sent to servers, on stderr.")
@click.option("--name", help="What to call the table in the report.")
@click.option(
    "--max-examples",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    metavar="N",
    help="Examples to show for each finding.",
)
@click.option(
    "--rows-out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write every differing row to this .csv or .parquet file.",
)
@click.option("--memory", metavar="SIZE", help="Spill to disk beyond this, such as 4GB.")
@batch_options
@output_options
def compare(before: str, after: str, out: Output, **given: Any) -> int:
    """Say whether two tables hold the same data, and which rows and columns differ.

    \b
    BEFORE is the original and AFTER the copy. Each is one of:
      orders.csv  .tsv .parquet .json .jsonl .xlsx; text also as .gz or .zst
      book.xlsx:SHEET
      orders.tieout, written by `tieout snapshot`
      folder/ or 'part-*.parquet'
      sqlite:DB:TABLE, duckdb:DB:TABLE, or a SELECT in place of TABLE
      api:endpoints.json:RESOURCE
      dbt:MODEL
      postgresql://USER@HOST/DB::TABLE, or ::SELECT …; also mysql:// and SQLAlchemy's URLs
      snowflake:DB.SCHEMA.TABLE, spark:TABLE
      '{"path": "orders.csv", "where": "amount > 0"}'

    Two databases, workbooks or folders, with no table named, are compared table by table.

    With --source, BEFORE may be - to run only the source checks.

    --encoding, --delimiter, --header-row, --decimal-mark and --date-order apply to every text file.
    For one side only, put before=, after= or source= in front of the value: --encoding before=cp932.
    """
    limits = _assignments(given["threshold"], "--threshold NAME=N")
    options = arguments.options(
        **{name: given[name] for name in ("name", "where", "null", "timezone", "max_examples", "rows_out", "memory")},
        **{name: given[name] for name in ("sample", "strategy", "show_sql", "recheck")},
        **{name: _names(given[name]) for name in ("key", "cols", "ignore")},
        **arguments.intent(_names(given["expect_change"]), given["expect_row_change"]),
        limit=given["limit"],
        map=_assignments(given["map"], "--map OLD=NEW"),
        types=_assignments(given["type"], "--type COL=TYPE"),
        spellings=(_spelling(given, "before"), _spelling(given, "after")),
        thresholds={name: _literal(limit) for name, limit in limits.items()},
        source=_source_check(given),
    )
    sides = None if before == "-" else source_of(before), source_of(after)
    return compare_and_report(*sides, options, out, jobs=given["jobs"], resume=given["resume"])


def _source_check(given: dict[str, Any]) -> SourceCheck | None:
    if given["source"] is None:
        if any(given[f"source_{option}"] for option in ("key", "column", "where", "check")):
            raise click.UsageError("the options that start with --source- need --source")
        return None
    columns = [each if "=" in each else f"{each}={each}" for each in _names(given["source_column"])]
    return SourceCheck(
        data=source_of(given["source"]),
        key=_names(given["source_key"]),
        columns=_assignments(columns, "--source-column OUT=SRC"),
        checks=tuple(map(arguments.source_check, _names(given["source_check"]))),
        where=given["source_where"],
        spelling=_spelling(given, "source"),
    )


@click.command(short_help="Write sample data, and run a first comparison on it.")
@click.argument("folder", type=click.Path(path_type=Path), default="tieout-demo")
@click.option("--quiet", is_flag=True, help="Only write the files.")
def demo(folder: Path, quiet: bool) -> int:
    """Write sample data with planted faults into FOLDER, and compare two of its tables.

    FOLDER is tieout-demo by default. Its README.txt describes the files, which the manual's examples use.
    """
    from tieout.api.demo import write

    before, after = write(folder)
    if quiet:
        return 0
    click.echo(f"$ {shlex.join(['tieout', 'compare', before, after, '-k', 'order_id'])}\n")
    return compare_and_report(before, after, Options(key=("order_id",)), Output(fail_on="never"))


def compare_and_report(
    before: Any, after: Any, options: Options, out: Output, *, jobs: int | None = None, resume: bool = False
) -> int:
    from tieout.api.migration import check_any
    from tieout.cli.progress import shown_on_terminal

    batch = out.batch(jobs, resume)
    with shown_on_terminal() as progress:
        run = check_any(before, after, out.adapt(options), batch, progress)
    return out.deliver(run)


def source_of(text: str) -> Any:
    if not text.startswith("{") or Path(text[:200]).exists():
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise TieoutError(f"a source that starts with {{ must be a JSON object: {error}") from error


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for each in given for name in arguments.names(each))


def _assignments(given: Iterable[str], usage: str) -> dict[str, str]:
    parts = [each.rpartition("=") for each in given]
    if not all(name and value for name, _, value in parts):
        raise click.UsageError(f"write {usage}")
    if len({name for name, _, _ in parts}) < len(set(parts)):
        raise click.UsageError(f"{usage} is given two values for one name")
    return {name: value for name, _, value in parts}


def _literal(text: str) -> Any:
    """A number or a truth value where the text is one. Whoever takes it says what is wrong with the rest."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _spelling(given: dict[str, Any], side: str) -> Spelling:
    chosen: dict[str, Any] = {}
    for option in _SPELLING:
        for value in sorted(given[option], key=lambda value: value.startswith(f"{side}=")):
            if value.startswith(f"{side}=") or not value.startswith(("before=", "after=", "source=")):
                chosen[option] = value.removeprefix(f"{side}=")
    if "header_row" in chosen:
        chosen["header_row"] = _literal(chosen["header_row"])
    return Spelling(**chosen)
