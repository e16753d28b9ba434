"""One renderer for each format. A renderer lays out a result and judges nothing."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from tieout.model.errors import unknown
from tieout.model.secrets import hide_within

if TYPE_CHECKING:
    from tieout.model.results import RunReport

FORMATS = ("text", "markdown", "json", "junit", "html")


@dataclass(frozen=True, kw_only=True)
class Style:
    """The user's choices of what a report shows, and how."""

    show_info: bool = False
    mask: bool = False
    colour: bool = False
    embedded: bool = False  # HTML as a part of someone else's page, such as a notebook


def render(run: "RunReport", format: str, style: Style | None = None) -> str:
    """A run's report in one of FORMATS, with secrets hidden, and with values masked if the style says so."""
    from tieout.reports import masking

    if format not in FORMATS:
        raise unknown("format", str(format), FORMATS)
    style = style or Style()
    renderer = import_module(f"tieout.reports.{format}")
    run = hide_within(run)
    return str(renderer.render(masking.masked(run) if style.mask else run, style))
