"""The command line: a thin shell over tieout.api, which is imported only once there is work."""

import os
import sys
from contextlib import suppress

import click

from tieout.cli import interrupts
from tieout.cli.compare import compare, demo
from tieout.cli.dbt import dbt
from tieout.cli.etl_validate import root
from tieout.cli.gate import init, run_tables, schema
from tieout.cli.load import load, runs, serve
from tieout.cli.mcp import mcp
from tieout.cli.profile import profile
from tieout.cli.snapshot import snapshot
from tieout.cli.totals import totals
from tieout.model.errors import TieoutError, redact
from tieout.model.wording import printable

COULD_NOT_RUN = 2

for command in (compare, run_tables, init, schema, demo, totals, snapshot, profile, load, runs, serve, dbt, mcp):
    root.add_command(command)


def main() -> None:
    interrupts.listen(COULD_NOT_RUN)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """The exit code: 0 passed, 1 differs, 2 could not run."""
    try:
        with root.make_context("tieout", arguments) as context:
            return int(root.invoke(context) or 0)
    except click.exceptions.Exit as finished:
        return finished.exit_code
    except click.ClickException as error:
        error.show()
    except TieoutError as error:
        _complain(str(error))
    except KeyboardInterrupt:
        _complain("interrupted")
    except BrokenPipeError:
        with suppress(OSError):  # or Python would fail again, flushing on its way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        _complain(str(error) or "out of memory")
    except Exception as error:
        if os.environ.get("TIEOUT_DEBUG"):
            raise
        _complain(f"a fault in tieout itself; TIEOUT_DEBUG=1 shows where: {redact(repr(error))}")
    return COULD_NOT_RUN


def _complain(message: str) -> None:
    click.echo(f"tieout: {printable(message)}", err=True)
