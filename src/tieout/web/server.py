"""Starting the server."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn

from tieout.jobs import loads
from tieout.model.errors import TieoutError
from tieout.model.files import scratch_folder
from tieout.web.app import create_app
from tieout.web.site import Site, is_loopback

_SHORTEST_TOKEN = 16


def serve(
    target: str | None,
    contract: Path | None,
    *,
    host: str,
    port: int,
    token: str | None,
    max_upload_mb: int,
    say: Callable[[str], None],
) -> None:
    """Serve the page and the API until Ctrl-C. Without a target, they load into a demo database."""
    if token is None and not is_loopback(host):
        raise TieoutError(f"others could reach {host or 'every address'}, so it needs a token; set TIEOUT_TOKEN")
    if token is not None and not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise TieoutError(f"the token must be at least {_SHORTEST_TOKEN} ASCII characters")
    with scratch_folder("tieout-serve-") as folder:
        site = Site(
            target=target or f"sqlite:{folder / 'demo.db'}:payments",
            contract=contract or loads.SAMPLE_CONTRACT,
            folder=folder,
            demo=target is None,
            token=token,
            max_upload_mb=max_upload_mb,
        )
        app = create_app(site)
        with _listener(host, port) as listener, suppress(KeyboardInterrupt):
            name = f"[{host}]" if ":" in host else host
            say(f"Serving on http://{name}:{listener.getsockname()[1]}/ until Ctrl-C")
            uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])


def _listener(host: str, port: int) -> socket.socket:
    """A socket that listens on the address. Raises TieoutError if that is taken or not allowed."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise TieoutError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
