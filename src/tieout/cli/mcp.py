"""tieout mcp."""

from pathlib import Path

import click

from tieout.cli import options as shared
from tieout.model.errors import needing_extra


@click.command()
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "-c",
    "--config",
    type=shared.PATH,
    metavar="FILE",
    help="The config that names database connections.  [default: tieout.yml in the first folder]",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="Stop a call's local work after this long.",
)
def mcp(folders: tuple[Path, ...], config: Path | None, timeout: float) -> int:
    """Serve read-only tools to an AI agent, over stdio.

    The tools read only files below FOLDERS, by default the working folder. Relative paths start at the first.
    """
    with needing_extra("mcp", "the MCP server"):
        from tieout.integrations.mcp import serve
    serve(folders or [Path()], config, timeout)
    return 0
