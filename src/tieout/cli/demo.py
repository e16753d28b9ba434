"""tieout demo."""

import shlex
from pathlib import Path

import click

from tieout.cli import options as shared
from tieout.cli.compare import compare_and_report
from tieout.cli.output import Output
from tieout.model.options import Options


@click.command(short_help="Write sample data, and run a first comparison on it.")
@click.argument("folder", type=shared.PATH, default="tieout-demo")
@click.option("--quiet", is_flag=True, help="Only write the files.")
def demo(folder: Path, quiet: bool) -> int:
    """Write sample data with planted faults into FOLDER, and compare two of its tables.

    FOLDER is tieout-demo by default. Its README.txt describes the files, which the manual's examples use.
    """
    from tieout.jobs.demo import write

    before, after = write(folder)
    if quiet:
        return 0
    click.echo(f"$ {shlex.join(['tieout', 'compare', before, after, '-k', 'order_id'])}\n")
    return compare_and_report(before, after, Options(key=("order_id",)), Output(fail_on="never"))
