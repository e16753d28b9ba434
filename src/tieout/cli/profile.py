"""tieout profile."""

from typing import Any

import click

from tieout.cli import options as shared
from tieout.cli import parsing
from tieout.model import arguments


@click.command(short_help="Print a table's row count and column statistics.")
@click.argument("source")
@shared.flag("where")
@shared.flag("limit")
@shared.flag("null")
@shared.read_options()
@shared.text_or_json
def profile(source: str, format: str, **given: Any) -> int:
    """Print a table's row count, and each column's NULLs, sum, range or commonest values."""
    from tieout.cli.progress import shown_on_terminal
    from tieout.compat import profiles
    from tieout.reports import profiles as render

    with shown_on_terminal() as progress:
        found = profiles.profile(parsing.source(source), arguments.options(**given), progress)
    click.echo(render.json_text(found).encode() if format == "json" else render.text(found), nl=False)
    return 0
