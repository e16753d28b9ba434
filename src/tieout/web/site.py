"""The settings of one server, and the guard that decides who may call its API."""

import ipaddress
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tieout.model import limits

_SAFETY = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True, kw_only=True)
class Site:
    """The settings of one server: its target, its contract and its limits."""

    target: str
    contract: Path
    folder: Path  # private; holds the uploads and their rejects, and is removed when the server stops
    demo: bool = False
    token: str | None = None
    max_upload_mb: int = limits.UPLOAD_MB


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only be reached from this machine."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    """Middleware that keeps other web sites, and callers without the token, from the API.

    It decides from the headers, before any of an upload is read. It also adds the security headers to every response.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on, or refuse it if it is for /api/ and may not be served."""

        async def send_safely(message: Message) -> None:
            """Send a part of the response, with the security headers added to its start."""
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY)
            await send(message)

        refusal = self._refusal(Headers(scope=scope)) if scope.get("path", "").startswith("/api/") else None
        await (refusal or self._app)(scope, receive, send_safely)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        """The response that turns an API request away, or None if the request may pass.

        It is 403 for a request from another web site, 401 for a missing or wrong token, and, on a server without a
        token, 403 unless the Host header names this machine.
        """
        host = headers.get("host", "")
        if (site := headers.get("sec-fetch-site")) is not None:
            foreign = site not in ("same-origin", "none")
        else:  # browsers send that header only to loopback and over HTTPS
            foreign = "origin" in headers and headers["origin"].partition("://")[2] != host
        if foreign:
            return JSONResponse({"detail": "other web sites may not use this server"}, 403)
        if self._token is None:
            # A site that points its own name at this machine would otherwise count as the page itself.
            with suppress(ValueError):
                if is_loopback(urlsplit(f"//{host}").hostname or ""):
                    return None
            return JSONResponse({"detail": "without a token, this server answers only as localhost"}, 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token.encode()):
            return None
        return JSONResponse({"detail": "the token is missing or wrong"}, 401, {"WWW-Authenticate": "Bearer"})
