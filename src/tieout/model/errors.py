"""The one error that tieout raises, and what goes into its messages."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tieout.model.secrets import redact
from tieout.model.wording import abridged, encodable


class TieoutError(ValueError):
    """The job could not run. `detail` may quote the user's data; `message` never does."""

    def __init__(self, message: str, *, detail: str | None = None) -> None:
        self.message = encodable(redact(message))
        self.detail = detail and encodable(redact(detail))
        super().__init__(f"{self.message} ({self.detail})" if self.detail else self.message)


def unexpected(error: BaseException) -> TieoutError:
    """The TieoutError to show for an unforeseen exception. With TIEOUT_DEBUG set, the exception itself is raised."""
    if os.environ.get("TIEOUT_DEBUG"):
        raise error
    return TieoutError("a fault in tieout itself; TIEOUT_DEBUG=1 shows where", detail=repr(error))


@contextmanager
def needing_extra(extra: str, user: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that says which extra `user`, such as "the page", needs."""
    try:
        yield
    except ImportError as error:
        raise TieoutError(f"{user} needs an extra; install it with: pip install 'tieout[{extra}]'") from error


def unknown(what: str, name: str, known: Iterable[str], *, place: str = "") -> TieoutError:
    """The error for a name that does not exist, with the nearest name that does, or else a list of the known ones.

    `what` is the kind of name, such as "column", and `place` is where it was looked for.
    """
    from difflib import get_close_matches

    names = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(name.casefold(), names, n=1):
        hint = f"did you mean '{names[nearest[0]]}'?"
    else:
        hint = f"there are: {abridged(list(names.values()), 20)}" if names else "it has none"
    return TieoutError(f"unknown {what} '{name}'{f' in {place}' if place else ''}; {hint}")


def check_version(what: str, found: int, known: int) -> None:
    """Raise if a stored format's version, `found`, is later than the one that this tieout reads, `known`."""
    if found > known:
        raise TieoutError(f"{what} has version {found}, and this tieout reads up to {known}; upgrade tieout")
