"""tieout run."""

from functools import partial
from pathlib import Path

import click

from tieout.cli import options as shared
from tieout.cli.output import Output, output_options


@click.command("run")
@click.option(
    "-c",
    "--config",
    type=shared.PATH,
    metavar="FILE",
    help="The config to read.  [default: tieout.yml, or else pipeverify.yml]",
)
@click.option("-t", "--table", metavar="NAME", multiple=True, help="Check only this table.")
@shared.max_examples_over_config
@shared.flag("recheck")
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
    from tieout.cli.progress import shown_on_terminal
    from tieout.config.file import DEFAULT_NAMES
    from tieout.jobs.run_config import run

    out.spare([*DEFAULT_NAMES, history])
    adapt = partial(out.adapt, show_sql=show_sql, recheck=recheck, max_examples=max_examples)
    with shown_on_terminal() as progress:
        result = run(config, table, adapt, progress, out.batch(jobs, resume), history)
    out.spare([history])  # it may be new
    return out.deliver(result)
