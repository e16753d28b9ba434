"""One renderer for each format. A renderer lays out a result and computes nothing."""

from dataclasses import dataclass
from importlib import import_module

from tieout.model.results import RunResult

FORMATS = ("text", "json")


@dataclass(frozen=True, kw_only=True)
class Style:
    show_info: bool = False
    colour: bool = False


def render(run: RunResult, format: str, style: Style | None = None) -> str:
    return str(import_module(f"tieout.reports.{format}").render(run, style or Style()))
