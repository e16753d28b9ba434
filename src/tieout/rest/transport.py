"""One HTTP exchange, tried again within bounds."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, MaxRetryError

from tieout.model import VERSION, secrets
from tieout.model.errors import TieoutError
from tieout.rest import rate_limits, urls

RETRY = urllib3.Retry(
    total=6, connect=2, other=0, backoff_factor=0.5, status_forcelist={408, 429, *range(500, 600)}, allowed_methods=None
)
LONGEST_WAIT_SECONDS = 300
LONGEST_RATE_LIMIT_MINUTES = 65  # in all, for one request; GitHub's limit is reset every hour
SHORTEST_KEY = 8
LARGEST_BODY = 256 << 20
_TIMEOUT = urllib3.Timeout(connect=15, read=120)
_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": f"tieout/{VERSION}"}
_LOGS_URLS = ("urllib3.connectionpool", "urllib3.connection")


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes
    attempts: int

    @property
    def is_throttled(self) -> bool:
        if self.status == 429 or (self.status in (403, 503) and "Retry-After" in self.headers):
            return True
        return rate_limits.wait_seconds(self.status, self.headers, self.body) is not None


class Transport(logging.Filter):
    """Use it in a `with` block. Meanwhile it keeps the secrets that it was told out of urllib3's log."""

    def __init__(self, waiting: Callable[[float], None] = lambda seconds: None) -> None:
        """`waiting` is told the length of each wait for a rate limit, and 0 when that is over."""
        super().__init__()
        self._waiting = waiting
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._secrets: set[str] = set()
        self._spellings: set[str] = set()
        self.retries = 0

    def __enter__(self) -> Self:
        for name in _LOGS_URLS:
            logging.getLogger(name).addFilter(self)
        return self

    def __exit__(self, *_: object) -> None:
        for name in _LOGS_URLS:
            logging.getLogger(name).removeFilter(self)
        for pool in self._pools.values():
            pool.clear()

    def secret(self, text: str) -> str:
        if len(text) > 3:  # not a placeholder, such as the password X beside a key
            self._secrets.add(text)
            self._spellings |= secrets.spellings(text)
        return text

    def has_secret(self, text: bytes) -> bool:
        """A short one may be there by chance."""
        return any(secret.encode(errors="replace") in text for secret in self._spellings if len(secret) >= SHORTEST_KEY)

    def scrubbed(self, text: str) -> str:
        return secrets.without(self._secrets, text)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.scrubbed(record.getMessage()), ()
        return True

    def send(self, url: str, headers: Mapping[str, str], form: str | None = None, *, once: bool = False) -> Response:
        """A GET, or the POST of a form. Gives the last response, whatever its status."""
        retry, method = RETRY.new(total=0) if once else RETRY, "GET" if form is None else "POST"
        waited = 0.0
        while True:
            try:
                response, body = self._exchange(method, url, headers, form)
            except HTTPError as error:
                try:
                    retry = retry.increment(method, error=error)
                except MaxRetryError:
                    cause = re.sub(r"^(?:<[^>]*>|\w+\(host=[^)]*\))[:,] ", "", str(error))
                    raise TieoutError(f"no answer from {urls.origin(url)}", detail=self.scrubbed(cause)) from None
                retry.sleep()
            else:
                answer = Response(url, response.status, response.headers, body, len(retry.history) + 1)
                if not (retry.total and (answer.is_throttled or retry.is_retry(method, response.status))):
                    return answer
                limited = rate_limits.wait_seconds(response.status, response.headers, body, len(retry.history))
                retry = retry.increment(method, response=response)
                if limited is None or "Retry-After" in response.headers:
                    time.sleep(_wait(retry, response))
                else:
                    waited += limited
                    self._wait_for_rate_limit(limited, in_all=waited)
            self.retries += 1

    def _wait_for_rate_limit(self, seconds: float, *, in_all: float) -> None:
        if in_all > LONGEST_RATE_LIMIT_MINUTES * 60:
            raise TieoutError(
                f"the API's rate limit is spent for {seconds / 60:,.0f} more minutes,"
                f" and tieout waits at most {LONGEST_RATE_LIMIT_MINUTES} for one request"
            )
        self._waiting(seconds)
        time.sleep(seconds)
        self._waiting(0)

    def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], form: str | None
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        sent = urllib3.HTTPHeaderDict(_HEADERS)
        sent.update(headers)
        if not all(re.fullmatch(r"[\w-]+:[ -~]*", f"{name}:{value}", re.ASCII) for name, value in sent.items()):
            raise TieoutError("a header or a credential holds a character that HTTP cannot carry")
        response = self._pool(urls.origin(url)).urlopen(
            method, url, False, body=form, headers=sent, retries=False, timeout=_TIMEOUT, preload_content=False
        )
        body = bytearray()
        for block in response.stream(1 << 20):
            body += block
            if len(body) > LARGEST_BODY:
                response.close()
                raise TieoutError(f"a page is larger than the limit of {LARGEST_BODY >> 20} MB; ask for smaller ones")
        return response, bytes(body)

    def _pool(self, origin: str) -> urllib3.PoolManager:
        if origin not in self._pools:
            scheme, _, host = origin.partition("://")
            if (proxy := getproxies().get(scheme)) and not proxy_bypass(host):
                parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
                login = urllib3.make_headers(proxy_basic_auth=parts.auth and unquote(parts.auth))
                self._pools[origin] = urllib3.ProxyManager(parts._replace(auth=None).url, proxy_headers=login)
            else:
                self._pools[origin] = urllib3.PoolManager()
        return self._pools[origin]


def _wait(retry: urllib3.Retry, response: urllib3.BaseHTTPResponse) -> float:
    try:
        asked = retry.get_retry_after(response)
    except InvalidHeader:
        asked = float(found[0]) if (found := re.fullmatch(r"\d+\.\d+", response.headers["Retry-After"])) else None
    if asked and asked > LONGEST_WAIT_SECONDS:
        raise TieoutError(
            f"the API answered {response.status}, and asks for a wait beyond the limit of {LONGEST_WAIT_SECONDS} s"
        )
    return asked or retry.get_backoff_time()
