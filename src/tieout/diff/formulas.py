"""Text for a CSV file. A spreadsheet would run text that starts like a formula; behind an apostrophe it shows it.

Text that looks guarded already gets one more apostrophe, so that taking one off is always right.
A negative number stays as it is.
"""

import re

from tieout.engine.sql import matches
from tieout.equality.text_formats import NUMBERS, patterns

_FORMULA = "'*[-=+@\t\r].*"
_RISKY, _GUARDED = f"(?s){_FORMULA}", f"(?s)'{_FORMULA}"

is_plain_number = re.compile(r"-?[0-9]+(?:\.[0-9]+)?").fullmatch


def guarded(text: str) -> str:
    """A name, or a label that tieout has printed."""
    return f"'{text}" if re.fullmatch(_RISKY, text) and not is_plain_number(text) else text


def bare(text: str) -> str:
    return text[1:] if re.fullmatch(_GUARDED, text) else text


def guarded_sql(text: str) -> str:
    """A cell of the user's, whose numbers may be spelt in any way."""
    risky = f"{matches(text, _RISKY)} and not {matches(text, *patterns(NUMBERS), '-inf')}"
    return f"if({risky}, '''' || {text}, {text})"


def bare_sql(text: str) -> str:
    return f"if({matches(text, _GUARDED)}, ({text})[2:], {text})"
