"""What counts as a secret, and taking one out of a text."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

HIDDEN = "***"
_NAME = (
    r"passw(?:or)?d?|passphrase|pwd|secret|token|authorization|credentials(?:_base64)?|odbc_connect"
    r"|(?:api|access|auth|app|private|subscription)[-_]?key"
)
_URL_PASSWORD = re.compile(r"(://?[^/:@\s]*:)\S*(@)")  # a URL that was taken for a path has one slash left
_PARAMETER = re.compile(rf"(?i)((?:{_NAME})=)[^&;\s]*")


def is_name(name: str) -> bool:
    """Whether a setting, a parameter or a header of this name holds a secret."""
    return bool(re.search(_NAME, name, re.IGNORECASE))


def redact(text: str) -> str:
    """Remove the passwords and tokens of any URL or connection string in the text."""
    return _PARAMETER.sub(rf"\1{HIDDEN}", _URL_PASSWORD.sub(rf"\1{HIDDEN}\2", text))


def spellings(secret: str) -> set[str]:
    """As it may come back: in a URL, or in JSON."""
    in_urls = {quote(secret, safe, errors="replace") for safe in ("/", "")} | {quote_plus(secret, errors="replace")}
    lower = {re.sub("%..", lambda escape: escape[0].lower(), each) for each in in_urls}
    in_json = json.dumps(secret)[1:-1]
    return {secret, *in_urls, *lower, in_json, in_json.replace("/", r"\/")}


def without(known: Iterable[str], text: str) -> str:
    """The text with no spelling of these secrets. The longest go first, as one may hold another."""
    for spelling in sorted({each for secret in known if secret for each in spellings(secret)}, key=len, reverse=True):
        text = text.replace(spelling, HIDDEN)
    return text
