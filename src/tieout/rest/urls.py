"""Building and judging an API's URLs."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus, urlencode, urljoin

from urllib3.util import parse_url

from tieout.model.errors import TieoutError


def origin(url: str) -> str:
    """Scheme, host and port, as read by the library that connects."""
    try:
        parts = parse_url(url)
    except ValueError:
        raise TieoutError("an address of the API is not a URL") from None
    if parts.scheme not in ("http", "https") or not parts.host:
        raise TieoutError("the API points to an address that is not http or https")
    return f"{parts.scheme}://{parts.host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def shown(url: str) -> str:
    """Without its login and parameters, which may be secret."""
    return parse_url(url)._replace(auth=None, query=None, fragment=None).url


def below(base: str, path: str) -> str:
    """A resource's URL. Its path goes on from the base's, even if it starts with a slash."""
    if path.startswith(("http://", "https://")):
        return path
    base, _, query = base.partition("?")
    url = f"{base.rstrip('/')}/{path.lstrip('/')}" if path else base
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def linked(url: str, link: str) -> str:
    try:
        return urljoin(url, link.strip())
    except ValueError:
        raise TieoutError("the API gave a link that is not a URL") from None


def has_param(url: str, name: str) -> bool:
    return with_params(url, {name: None}) != with_params(url, {})


def with_params(url: str, params: Mapping[str, Any]) -> str:
    """None takes a parameter out. The others keep their spelling, as a link may be signed."""
    place, _, query = url.partition("#")[0].partition("?")
    kept = [part for part in query.split("&") if part and unquote_plus(part.partition("=")[0]) not in params]
    added = [
        urlencode({name: str(each).lower() if isinstance(each, bool) else each})
        for name, value in params.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    ]
    return place + "?" * bool(kept or added) + "&".join(kept + added)
