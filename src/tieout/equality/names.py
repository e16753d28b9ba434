"""Matching the names of columns or tables: one side's with the other's, and a user's with a source's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

# A hyphen separates only where it joins two words, and a dot unless it starts a number. Elsewhere they have a meaning.
_SEPARATORS = re.compile(r"(?:[\s_]|(?<=[^\W_])-(?=[^\W_])|(?<=[^\W_])\.|\.(?!\d))+")


def _caseless(name: str) -> str:
    """A name in lower case and Unicode's composed form, without spaces around it."""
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
    """Each name of `before` that has a partner in `after`, with that partner.

    Names are paired as they are, then without case, then without separators, wherever that is unambiguous.
    """
    pairs: dict[str, str] = {}
    unpaired_before, unpaired_after = list(before), list(after)
    for level in _LEVELS:
        groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate((unpaired_before, unpaired_after)):
            for name in names:
                groups[level(name)][side].append(name)
        pairs |= {left[0]: right[0] for left, right in groups.values() if len(left) == len(right) == 1}
        taken = set(pairs.values())
        unpaired_before = [name for name in unpaired_before if name not in pairs]
        unpaired_after = [name for name in unpaired_after if name not in taken]
    return pairs


def find(typed: str, names: Sequence[str]) -> str | None:
    """The one of `names` that a user means by what they typed, matched as in `pair`. None if none or several match."""
    return typed if names.count(typed) == 1 else pair([typed], names).get(typed)


def renamed(before: str, after: str) -> bool:
    """Whether two paired names differ in more than case, so that a query written for one would miss the other."""
    return before.casefold() != after.casefold()


def id_like(name: str) -> bool:
    """Whether a column is named like an identifier: `id`, `order_id` or `orderId`."""
    return bool(re.search(r"(?i:^id|[_ ]id)$|[a-z](Id|ID)$", name.strip()))
