"""The command `tieout dbt`."""

from functools import partial
from typing import Any

import click

from tieout.cli import options as shared
from tieout.cli.output import Output, output_options


@click.command(short_help="Compare the dbt models that a change touches.")
@click.option(
    "--state", type=shared.PATH, required=True, metavar="DIR", help="The folder with the earlier build's manifest.json."
)
@click.option("--against", metavar="TARGET", help="The dbt target of the earlier build.  [default: as --target]")
@click.option("--target", metavar="TARGET", help="The dbt target of this build.  [default: the profile's]")
@click.option(
    "--manifest", type=shared.PATH, metavar="FILE", help="This build's manifest.  [default: target/manifest.json]"
)
@click.option(
    "--run-results",
    type=shared.PATH,
    metavar="FILE",
    multiple=True,
    help="The run_results.json of an earlier dbt command of this build, such as `dbt run` before `dbt test`.",
)
@click.option(
    "--project-dir",
    type=shared.PATH,
    default=".",
    envvar=["DBT_ENGINE_PROJECT_DIR", "DBT_PROJECT_DIR"],
    metavar="DIR",
    help="The dbt project.  [default: $DBT_PROJECT_DIR, or the working folder]",
)
@click.option(
    "--profiles-dir",
    type=shared.PATH,
    metavar="DIR",
    help="The folder with profiles.yml.  [default: $DBT_PROFILES_DIR, the project, then ~/.dbt]",
)
@click.option(
    "-s",
    "--select",
    metavar="MODEL[+]",
    multiple=True,
    help="Compare this model, changed or not. * is a wildcard, and a trailing + adds what is downstream.",
)
@click.option("--exclude", metavar="MODEL[+]", multiple=True, help="Leave this model out; written as for --select.")
@shared.max_examples_over_config
@shared.many_tables
@output_options
def dbt(
    select: tuple[str, ...],
    exclude: tuple[str, ...],
    max_examples: int | None,
    jobs: int | None,
    resume: bool,
    out: Output,
    **builds: Any,
) -> int:
    """Compare the dbt models that changed, and those downstream, with an earlier build.

    Both builds must exist: dbt is not run.
    """
    from tieout.cli.progress import shown_on_terminal
    from tieout.integrations.dbt import Builds, compare

    adapt, batch = partial(out.adapt, max_examples=max_examples), out.batch(jobs, resume)
    with shown_on_terminal() as progress:
        result = compare(Builds(**builds), select, exclude, adapt, progress, batch)
    return out.deliver(result)
