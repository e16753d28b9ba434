"""Building an API's URLs, and finding their origins."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus, urlencode, urljoin

from urllib3.util import parse_url

from tieout.model.errors import TieoutError


def origin(url: str) -> str:
    """A URL's scheme, host and port, such as https://api.example.com:443. Raises unless it is http or https.

    It is parsed by the library that connects, so that the two cannot disagree on the host.
    """
    try:
        parts = parse_url(url)
    except ValueError:
        raise TieoutError("an address of the API is not a URL") from None
    if parts.scheme not in ("http", "https") or not parts.host:
        raise TieoutError("the API points to an address that is not http or https")
    return f"{parts.scheme}://{parts.host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def without_secrets(url: str) -> str:
    """A URL without its login and parameters, which may be secret."""
    return parse_url(url)._replace(auth=None, query=None, fragment=None).url


def resource_url(base: str, path: str) -> str:
    """A resource's URL from the API's base URL and its path: `https://x/v1` and `/orders` give `https://x/v1/orders`.

    The base's parameters are kept. A path that is a whole URL stands as it is.
    """
    if path.startswith(("http://", "https://")):
        return path
    base, _, query = base.partition("?")
    url = f"{base.rstrip('/')}/{path.lstrip('/')}" if path else base
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def resolve_link(url: str, link: str) -> str:
    """The absolute URL of a link, which may be relative to the URL of the page that has it."""
    try:
        return urljoin(url, link.strip())
    except ValueError:
        raise TieoutError("the API gave a link that is not a URL") from None


def has_param(url: str, name: str) -> bool:
    """Whether a URL's query has a parameter of this name."""
    return with_params(url, {name: None}) != with_params(url, {})


def with_params(url: str, params: Mapping[str, Any]) -> str:
    """A URL with these query parameters set. None takes a parameter out, and a list repeats it.

    The other parameters keep their exact text, as a link may be signed.
    """
    address, _, query = url.partition("#")[0].partition("?")
    kept = [part for part in query.split("&") if part and unquote_plus(part.partition("=")[0]) not in params]
    added = [
        urlencode({name: str(each).lower() if isinstance(each, bool) else each})
        for name, value in params.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    ]
    return address + "?" * bool(kept or added) + "&".join(kept + added)
