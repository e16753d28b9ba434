"""tieout run, and the commands that help to write its config."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import click

from tieout.cli import options as shared
from tieout.cli import parsing
from tieout.cli.output import Output, output_options
from tieout.model.errors import TieoutError
from tieout.model.files import create
from tieout.model.options import Options
from tieout.model.secrets import redact
from tieout.model.wording import printable


@click.command("run")
@click.option(
    "-c",
    "--config",
    type=shared.PATH,
    metavar="FILE",
    help="The config to read.  [default: tieout.yml, or else pipeverify.yml]",
)
@click.option("-t", "--table", metavar="NAME", multiple=True, help="Check only this table.")
@click.option(
    "--max-examples",
    type=click.IntRange(0),
    metavar="N",
    help="Examples to show for each finding.  [default: the config's, or 10]",
)
@shared.recheck
@shared.show_sql
@click.option(
    "--history",
    type=shared.PATH,
    metavar="FILE",
    help="Record this run in FILE, and flag changes outside a table's usual range.",
)
@shared.many_tables
@output_options
def run_tables(
    config: Path | None,
    table: tuple[str, ...],
    max_examples: int | None,
    history: Path | None,
    recheck: float | None,
    show_sql: bool,
    jobs: int | None,
    resume: bool,
    out: Output,
) -> int:
    """Check every table of a config.

    A table that cannot be checked does not stop the others, and makes the exit code 2.
    """
    from tieout.api.run import run
    from tieout.cli.progress import shown_on_terminal
    from tieout.config.file import DEFAULT_NAMES

    out.spare([*DEFAULT_NAMES, history])

    def adapt(options: Options) -> Options:
        options = replace(options, show_sql=show_sql, recheck=options.recheck if recheck is None else recheck)
        return out.adapt(options if max_examples is None else replace(options, max_examples=max_examples))

    with shown_on_terminal() as progress:
        result = run(config, table, adapt, progress, out.batch(jobs, resume), history)
    out.spare([history])  # it may be new
    return out.deliver(result)


@click.command()
@click.argument("before", required=False)
@click.argument("after", required=False)
@click.option("--contract", metavar="FILE", help="Draft a contract for `tieout load` from this file's rows.")
@click.option(
    "--path",
    type=shared.PATH,
    metavar="FILE",
    help="The file to write.  [default: tieout.yml; for the contract of orders.csv, orders.yml]",
)
def init(before: str | None, after: str | None, path: Path | None, contract: str | None) -> int:
    """Write a starter config, or a contract. An existing file is never replaced.

    Given two databases, workbooks or folders, the config pairs all their tables.
    """
    from importlib.resources import files

    if before is not None and (after is None or contract is not None):
        raise click.UsageError("give both BEFORE and AFTER, or --contract, or neither")
    if contract is not None:
        from tieout.api.loads import draft_contract

        path = path or Path(f"{Path(contract).name.partition('.')[0] or 'contract'}.yml")
        create(path, draft_contract(contract).encode())
        command = shlex.join(["tieout", "load", redact(contract), "sqlite:DB:TABLE", "--contract", str(path)])
        click.echo(printable(f"Wrote {path}. Check its key and types, then: {command} --dry-run"))
        return 0
    path = path or Path("tieout.yml")
    if path == Path("tieout.yml") and not path.exists() and Path("pipeverify.yml").exists():
        raise TieoutError("`tieout run` reads the pipeverify.yml here, which a tieout.yml would hide; see --path")
    if before is not None and after is not None:
        from tieout.api.migration_config import draft

        text, variables = draft(parsing.source(before), parsing.source(after), path.parent)
        create(path, text.encode())
        first = f" It holds no password: set {' and '.join(variables)} to the address you gave." * bool(variables)
        click.echo(printable(f"Wrote {path}.{first} To check its tables: tieout run -c {path}"))
        return 0
    create(path, files("tieout.config").joinpath("starter.yml").read_bytes())
    click.echo(printable(f"Wrote {path}. Name your tables in it, then: tieout run -c {path}"))
    return 0


@click.command()
def schema() -> int:
    """Print the JSON Schema of tieout.yml, for editors."""
    from tieout.config.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
    return 0
