"""Where reports go, and which exit code follows."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from tieout import reports
from tieout.model.files import replacing
from tieout.model.options import Options
from tieout.model.results import RANK, RunResult

Command = Callable[..., int]


@dataclass(frozen=True, kw_only=True)
class Output:
    format: str = "text"
    output: Path | None = None
    fail_on: str = "review"
    show_info: bool = False
    quiet: bool = False
    no_causes: bool = False

    def adapt(self, options: Options) -> Options:
        """The options, set to measure what these reports show."""
        return replace(options, causes=not self.no_causes)

    def deliver(self, run: RunResult) -> int:
        if self.output:
            with replacing(self.output) as path:
                path.write_text(
                    reports.render(run, self.format, reports.Style(show_info=self.show_info)),
                    encoding="utf-8",
                )
        if self.quiet:
            click.echo(f"Verdict: {run.verdict.upper()}")
        elif not self.output or self.format != "text":
            colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
            style = reports.Style(show_info=self.show_info, colour=colour)
            click.echo(reports.render(run, "text" if self.output else self.format, style), nl=False)
        if any(table.error for table in run.tables):
            return 2
        return int(self.fail_on != "never" and RANK[run.verdict] >= RANK[self.fail_on])


_OPTIONS = [
    click.option("--format", type=click.Choice(reports.FORMATS), default="text", show_default=True),
    click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write the report here."),
    click.option(
        "--fail-on",
        type=click.Choice(["review", "block", "never"]),
        default="review",
        show_default=True,
        help="Exit with 1 at this verdict or worse.",
    ),
    click.option("--show-info", is_flag=True, help="Show every informational finding."),
    click.option("--no-causes", is_flag=True, help="Do not look for why rows differ."),
    click.option("--quiet", is_flag=True, help="Print only the verdict."),
]


def output_options(command: Command) -> Command:
    """Add the report options to a command, which gets them as one argument, `out`."""

    @wraps(command)
    def gathered(**given: Any) -> int:
        return command(out=Output(**{field.name: given.pop(field.name) for field in fields(Output)}), **given)

    decorated: Command = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
