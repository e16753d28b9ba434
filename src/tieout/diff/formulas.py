"""Guarding text in a CSV file, so that a spreadsheet shows it and does not run it as a formula.

Text that starts with =, +, - or @ gets an apostrophe in front: `=1+1` becomes `'=1+1`. Text that looks guarded
already gets one more, so that taking one off is always right. A negative number stays as it is.
"""

import re

from tieout.engine.sql import matches
from tieout.equality.text_formats import NUMBERS, patterns

_FORMULA = "'*[-=+@\t\r].*"
_RISKY, _GUARDED = f"(?s){_FORMULA}", f"(?s)'{_FORMULA}"

is_plain_number = re.compile(r"-?[0-9]+(?:\.[0-9]+)?").fullmatch


def guarded(text: str) -> str:
    """A column name, or a label that tieout has printed, with an apostrophe in front if it could be a formula."""
    return f"'{text}" if re.fullmatch(_RISKY, text) and not is_plain_number(text) else text


def bare(text: str) -> str:
    """Text without the apostrophe that `guarded` or `guarded_sql` has put in front of it."""
    return text[1:] if re.fullmatch(_GUARDED, text) else text


def guarded_sql(text: str) -> str:
    """SQL that guards a cell of the user's data. Numbers in any text format, such as -1.234,5, are left alone."""
    risky = f"{matches(text, _RISKY)} and not {matches(text, *patterns(NUMBERS), '-inf')}"
    return f"if({risky}, '''' || {text}, {text})"


def bare_sql(text: str) -> str:
    """SQL that takes off the apostrophe that `guarded_sql` has put in front of a cell."""
    return f"if({matches(text, _GUARDED)}, ({text})[2:], {text})"
