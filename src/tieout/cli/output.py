"""Where reports go, and which exit code follows."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tieout import reports
from tieout.cli import destinations
from tieout.cli.options import PATH, Command, Option, together
from tieout.model.errors import TieoutError
from tieout.model.options import FAIL_ON, Batch, Options

if TYPE_CHECKING:
    from tieout.jobs.results import RunResult

_FORMAT_OF = {".html": "html", ".json": "json", ".md": "markdown", ".xml": "junit"}


@dataclass(frozen=True, kw_only=True)
class Output:
    format: str = "text"
    output: Path | None = None
    json_out: Path | None = None
    markdown_out: Path | None = None
    junit_out: Path | None = None
    html_out: Path | None = None
    summary: Path | None = None
    fail_on: str = "review"
    mask: bool = False
    show_info: bool = False
    quiet: bool = False
    no_causes: bool = False
    explain: bool = False
    _adapted: list[Options] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        destinations.check_writable(self._paths())
        if self.explain:
            from tieout.integrations import explanation

            with suppress(explanation.Unexplained):
                explanation.provider()  # a missing library is found before the work is done

    def _files(self) -> list[tuple[Path, str]]:
        """Each report file, with its format."""
        wanted = [(self.output, self.format), (self.json_out, "json"), (self.markdown_out, "markdown")]
        wanted += [(self.junit_out, "junit"), (self.html_out, "html")]
        return [(path, format) for path, format in wanted if path and path != Path("-")]

    def _paths(self) -> list[Path]:
        paths = [path for path, _ in self._files()]
        # `--markdown-out $GITHUB_STEP_SUMMARY` names the summary's file a second time, and means it once.
        return paths + [self.summary] * self._appends_summary() if self.summary else paths

    def _appends_summary(self) -> bool:
        return (self.summary, "markdown") not in self._files()

    def adapt(self, options: Options, **given: Any) -> Options:
        """The options, set to measure what these reports show. What was `given` on the command line wins."""
        options = replace(options, **{name: value for name, value in given.items() if value is not None})
        if options.rows_out and self.mask:
            raise TieoutError("--rows-out writes the data's values, so it cannot go with --mask")
        if options.rows_out:
            destinations.check_writable([*self._paths(), options.rows_out])
        self._adapted.append(options)
        html = self.format == "html" or self.html_out is not None
        return replace(
            options, causes=options.causes and not self.no_causes, control_totals=options.control_totals or html
        )

    def batch(self, jobs: int | None, resume: bool) -> Batch:
        """A run from the command line can always be resumed, and keeps no value that its reports would not show."""
        return Batch(jobs, resumable=True, resume=resume, masked=self.mask)

    def deliver(self, run: "RunResult") -> int:
        """Write every report. The exit code: 0 passed, 1 differs, 2 a table could not be checked."""
        self.spare([label for table in run.tables for label in (table.before, table.after)])
        if self.explain:
            run = _explained(run)
        style = reports.Style(show_info=self.show_info, mask=self.mask)
        report = cache(lambda format: reports.render(run, format, style))
        for path, format in self._files():
            destinations.write(path, report(format))
        if self.summary and self._appends_summary():
            destinations.append(self.summary, report("markdown"))
        if self.format == "text" and self.output and (meant := _FORMAT_OF.get(self.output.suffix.lower())):
            click.echo(f"tieout: note: -o got the text report; for {meant}, add --format {meant}", err=True)
        in_file = self.output not in (None, Path("-"))
        if self.quiet:
            click.echo(f"Verdict: {run.verdict.upper()}" + " (only a sample)" * any(t.sample for t in run.tables))
        elif self.format != "text" and not in_file:
            destinations.show(report(self.format))
        elif self.format != "text" or not in_file:
            click.echo(reports.render(run, "text", replace(style, colour=wants_colour())), nl=False)
        if any(table.error for table in run.tables):
            return 2
        return int(run.fails_on(self.fail_on))

    def spare(self, sources: Iterable[Any]) -> None:
        """Refuse to go on if a report would replace one of these sources, or a source check's input."""
        raw = [options.source.data for options in self._adapted if options.source]
        folders = {Path(), *(options.base_dir for options in self._adapted if options.base_dir)}
        destinations.check_spares(self._paths(), [*sources, *raw], folders)


def _explained(run: "RunResult") -> "RunResult":
    from tieout.integrations import explanation

    try:
        return replace(run, explanation=explanation.explain(run))
    except explanation.Unexplained as why:
        click.echo(f"tieout: note: there is no explanation: {why}", err=True)
        return run


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _file_option(*names: str, help: str, envvar: str | None = None) -> Option:
    def refuse_stdout(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path == Path("-") and option.name != "output":
            raise click.BadParameter("name a file; --format chooses what goes to stdout")
        return path

    return click.option(*names, type=PATH, metavar="FILE", help=help, envvar=envvar, callback=refuse_stdout)


_OUTPUT = _file_option(
    "-o",
    "--output",
    help="Write the report to this file. Unless its format is text, stdout still gets the text report.",
)
_OPTIONS = [
    click.option(
        "--format",
        type=click.Choice(reports.FORMATS),
        default="text",
        show_default=True,
        help="The format of the report on stdout, or in the file of -o.",
    ),
    _OUTPUT,
    _file_option("--json-out", help="Also write the JSON report."),
    _file_option("--markdown-out", help="Also write the Markdown report."),
    _file_option("--junit-out", help="Also write the JUnit report."),
    _file_option("--html-out", help="Also write the HTML report."),
    _file_option(
        "--summary",
        help="Append the Markdown report to this file.  [default: $GITHUB_STEP_SUMMARY]",
        envvar="GITHUB_STEP_SUMMARY",
    ),
    click.option(
        "--fail-on",
        type=click.Choice(FAIL_ON),
        default="review",
        show_default=True,
        help="Exit with 1 at this verdict or worse.",
    ),
    click.option("--mask", is_flag=True, help="Keep the data's values out of every report and error."),
    click.option(
        "--show-info",
        is_flag=True,
        help="In text and Markdown, also show notes that fail nothing, and all moved totals, not only three.",
    ),
    click.option("--no-causes", is_flag=True, help="Do not look for why rows differ."),
    click.option("--explain", is_flag=True, help="Add a few sentences from a language model, which sees no values."),
    click.option("--quiet", is_flag=True, help="Print only the verdict. Report files are still written."),
]


def report_options(command: Command) -> Command:
    """Like `output_options`, for a command whose -o is its own."""
    return output_options(command, [option for option in _OPTIONS if option is not _OUTPUT])


def output_options(command: Command, options: Sequence[Option] = _OPTIONS) -> Command:
    """Add the report options to a command, which gets them as one argument, `out`."""

    @wraps(command)
    def gathered(**given: Any) -> int:
        out = Output(**{field.name: given.pop(field.name, None) for field in fields(Output) if field.init})
        sources = [str(given[name]) for name in ("before", "after", "source", "config") if given.get(name)]
        out.spare(sources)
        return command(out=out, **given)

    return together(*options)(gathered)
