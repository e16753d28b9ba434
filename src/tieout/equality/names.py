"""Which column of one side is which column of the other."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

# A hyphen separates only where it joins two words, and a dot unless it starts a number. Elsewhere they have a meaning.
_SEPARATORS = re.compile(r"(?:[\s_]|(?<=[^\W_])-(?=[^\W_])|(?<=[^\W_])\.|\.(?!\d))+")


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _bare(name: str) -> str:
    """A name without the separators between its words: `Order Total`, `order-total` and `orderTotal` become one.

    Signs and all other symbols stay, so `-amount` is not `amount`. So does the gap between digits: `1.5` is not `15`.
    """
    name = _caseless(name)
    spaced = _SEPARATORS.sub(" ", name).strip()
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced) or name


_LEVELS: tuple[Callable[[str], str], ...] = (str, _caseless, _bare)


def pair(before: Iterable[str], after: Iterable[str]) -> dict[str, str]:
    """Pair by exact name, then without case, then without separators, wherever that is unambiguous."""
    pairs: dict[str, str] = {}
    lone_before, lone_after = list(before), list(after)
    for level in _LEVELS:
        groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate((lone_before, lone_after)):
            for name in names:
                groups[level(name)][side].append(name)
        pairs |= {left[0]: right[0] for left, right in groups.values() if len(left) == len(right) == 1}
        taken = set(pairs.values())
        lone_before = [name for name in lone_before if name not in pairs]
        lone_after = [name for name in lone_after if name not in taken]
    return pairs


def find(typed: str, names: Sequence[str]) -> str | None:
    """The column that a user means by a name."""
    return typed if names.count(typed) == 1 else pair([typed], names).get(typed)


def renamed(before: str, after: str) -> bool:
    """Whether a query written for one name would miss the other."""
    return before.casefold() != after.casefold()


def id_like(name: str) -> bool:
    return bool(re.search(r"(?i:^id|[_ ]id)$|[a-z](Id|ID)$", name.strip()))
