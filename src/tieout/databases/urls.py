"""Database URLs, whose passwords may hold any character, escaped or not."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

from tieout.engine.user_sql import SELECT
from tieout.model import secrets
from tieout.model.errors import TieoutError

_HOST = r"(?:\[[^\]@]*\]|[^/?@:,\[]*)(?::\d+)?"
_ADDRESS = rf"(?P<host>{_HOST}(?:,{_HOST})*)(?:/(?P<database>[^?@]*))?(?:\?(?P<parameters>[\w.-]+=.*))?"
# The second pattern is for a login with an unescaped / or ?, which is taken to reach to the last @.
_URL_PATTERNS = [
    re.compile(rf"(?s)(?P<scheme>\w+)(?:\+(?P<driver>\w+))?://{login}{_ADDRESS}")
    for login in (r"(?:(?P<login>[^/?]*)@)?", r"(?P<login>.*)@")
]
_QUERY = re.compile(rf"::\s*(?={SELECT.pattern})")
_TABLE = re.compile(r'(?s)(.*)::((?:"[^"]*"|`[^`]*`|[^@\]"`:])+)')


@dataclass(frozen=True)
class Url:
    """A database's URL, taken apart. It prints without its password, and without its parameters, which may hold one."""

    scheme: str
    user: str
    password: str = field(repr=False)
    host: str  # with its port
    database: str
    parameters: tuple[tuple[str, str], ...] = field(repr=False)
    driver: str = field(default="", compare=False)  # SQLAlchemy's, after the +
    # The whole URL, escaped so that any other parser finds the same login and host in it.
    escaped: str = field(default="", compare=False, repr=False)

    def __str__(self) -> str:
        login = f"{self.user}:{secrets.HIDDEN}@" if self.password else f"{self.user}@" if self.user else ""
        return f"{self.scheme}://{login}{self.host}/{self.database}"

    @property
    def secrets(self) -> list[str]:
        """The password, and the values of parameters that hold secrets."""
        named = [value for name, value in self.parameters if secrets.is_name(name)]
        return [secret for secret in (self.password, *named) if secret]

    @property
    def names_after_secrets(self) -> list[str]:
        """The names of the parameters that follow a secret one. Each may be the rest of a secret with an & in it."""
        return [name for (earlier, _), (name, _) in pairwise(self.parameters) if secrets.is_name(earlier)]


def settings(text: str) -> dict[str, Any]:
    """Split URL, URL::TABLE or URL::SELECT … into the settings "url", and "table" or "query"."""
    if query := _QUERY.search(text):
        return {"url": text[: query.start()], "query": text[query.end() :]}
    if table := _TABLE.fullmatch(text):
        return {"url": table[1], "table": table[2]}
    return {"url": text}


def parse(url: Any) -> Url:
    """Take a database's URL apart, and undo its percent escapes."""
    found = (
        next(filter(None, (pattern.fullmatch(url) for pattern in _URL_PATTERNS)), None)
        if isinstance(url, str)
        else None
    )
    if not found:
        raise TieoutError("a database's URL must have the form postgresql://USER@HOST:PORT/DATABASE")
    user, _, password = (found["login"] or "").partition(":")
    parameters = [each.partition("=") for each in (found["parameters"] or "").split("&") if each]
    if not all(sign for _, sign, _ in parameters):
        raise TieoutError("a parameter of a database's URL has no value; write an & in a password as %26")
    return Url(
        found["scheme"].lower(),
        unquote(user),
        unquote(password),
        found["host"],
        unquote(found["database"] or ""),
        tuple((name, unquote(value)) for name, _, value in parameters),
        found["driver"] or "",
        _escaped(found),
    )


def _escaped(url: re.Match[str]) -> str:
    """A parsed URL with its login percent-escaped, and no @ but the one that ends the login.

    SQLAlchemy ends a password at the first @. It would take the rest for a host, connect there, and print it.
    """
    scheme, address = url.string.partition("://")[0], url.string[url.start("host") :].replace("@", "%40")
    if url["login"] is None:
        return f"{scheme}://{address}"
    login = ":".join(quote(unquote(part), safe="") for part in url["login"].split(":", 1))
    return f"{scheme}://{login}@{address}"
