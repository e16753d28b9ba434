"""Putting anyone's text into Markdown, so that it stays text.

Escaping is not enough: GitHub finds @mentions, #references and addresses in the rendered page.
It leaves only code alone.
"""

import re
from collections.abc import Sequence

from tieout.model.wording import printable

_QUOTED_OR_WORD = re.compile(r"(?:'(?P<name>[^']+)'|(?P<word>\S+?))(?P<stop>[,.:;]?)(?= |$)")
_PLAIN_WORD = re.compile(r"\(?(?:[A-Za-z]+(?:['-][A-Za-z]+)*|[+-]?\d+(?:[,.]\d+)*[%x]?|x\d+|=)\)?")


def code(text: str) -> str:
    """Text as inline code, whatever backticks it holds."""
    text = printable(text)
    fence = _fence(text, 1)
    padding = " " if text[:1] in "` " or text[-1:] in "` " else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def prose(text: str) -> str:
    """A sentence as Markdown, with all but its plain words and numbers as inline code. It must not start a line."""

    def piece(found: re.Match[str]) -> str:
        if found["word"] == "->":
            return "→" + found["stop"]
        if found["word"] and _PLAIN_WORD.fullmatch(found["word"]):
            return found[0]
        return code(found["name"] or found["word"]) + found["stop"]

    return _QUOTED_OR_WORD.sub(piece, printable(text))


def block(lines: Sequence[str], indent: str = "") -> str:
    """Lines as a fenced code block. Empty if there are none."""
    lines = [printable(line) for line in lines]
    fence = _fence("\n".join(lines), 3)
    return "".join(f"{indent}{line}\n" for line in (f"{fence}text", *lines, fence)) if lines else ""


def row(*cells: str) -> str:
    """One row of a Markdown table."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _fence(text: str, least: int) -> str:
    """A run of at least `least` backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
