"""The words that mean true and false, in settings and in data."""

from typing import NamedTuple


class Words(NamedTuple):
    """The words for true and for false, in lower case."""

    true: tuple[str, ...]
    false: tuple[str, ...]

    def also(self, true: str, false: str) -> "Words":
        """These words, and one more for each value."""
        return Words((*self.true, true), (*self.false, false))

    def read(self, text: str) -> bool | None:
        """True or False if the text is one of these words, whatever its case and padding. Otherwise None."""
        word = text.strip().lower()
        return True if word in self.true else False if word in self.false else None


_ANYWHERE = Words(("true", "yes", "1"), ("false", "no", "0"))
_IN_DATA = _ANYWHERE.also("t", "f")

SWITCH = _ANYWHERE.also("on", "off")  # a setting
EQUAL_TO_BOOLEAN = _IN_DATA.also("1.0", "0.0")  # text that stands against a boolean
# Where the user has said that a column holds nothing else, initials are safe too.
LOADED = _IN_DATA.also("y", "n")
FLAG = EQUAL_TO_BOOLEAN.also("y", "n")
