"""tieout dbt."""

from pathlib import Path
from typing import Any

import click

from tieout.cli.output import Output, batch_options, output_options

_PATH = click.Path(path_type=Path)


@click.command()
@click.option("--state", type=_PATH, required=True, metavar="DIR", help="Holds the manifest.json of the build before.")
@click.option("--against", metavar="TARGET", help="The target of the build before.  [default: as --target]")
@click.option("--target", metavar="TARGET", help="The target of this build.  [default: the profile's]")
@click.option("--manifest", type=_PATH, metavar="FILE", help="Of this build.  [default: target/manifest.json]")
@click.option("--project-dir", type=_PATH, default=".", envvar="DBT_PROJECT_DIR", metavar="DIR")
@click.option("--profiles-dir", type=_PATH, metavar="DIR")
@click.option("-s", "--select", metavar="MODEL[+]", multiple=True, help="Compare these, changed or not; * matches.")
@click.option("--exclude", metavar="MODEL[+]", multiple=True, help="Leave these out.")
@batch_options
@output_options
def dbt(
    select: tuple[str, ...], exclude: tuple[str, ...], jobs: int | None, resume: bool, out: Output, **builds: Any
) -> int:
    """Compare the dbt models that changed, and those downstream, with the build before.

    Both builds must exist: dbt is not run.
    """
    from tieout.cli.progress import shown_on_terminal
    from tieout.integrations.dbt import Builds, compare

    batch = out.batch(jobs, resume)
    with shown_on_terminal() as progress:
        result = compare(Builds(**builds), select, exclude, out.adapt, progress, batch)
    return out.deliver(result)
