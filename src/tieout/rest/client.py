"""Authenticated GET requests to one API. Its credentials and headers go to its own origin, and to no other."""

import json
import os
from base64 import b64encode
from dataclasses import replace
from http.client import responses
from urllib.parse import quote_plus, urlencode

from tieout.model import secrets
from tieout.model.errors import TieoutError
from tieout.model.wording import clipped
from tieout.rest import urls
from tieout.rest.endpoints import Endpoints, Resource
from tieout.rest.transport import SHORTEST_KEY, Response, Transport

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_LONGEST_EXCERPT = 200
_ALSO_SECRET = ("key", "cookie")  # as the whole name of a header or a parameter


class Client:
    """Sends one resource's requests. `other_origins` collects the other hosts that links and redirects led to."""

    def __init__(self, endpoints: Endpoints, resource: Resource, transport: Transport) -> None:
        self._auth, self._transport = endpoints.auth, transport
        self._origin = urls.origin(endpoints.base_url)
        self._headers, self._params = dict(resource.headers), dict[str, str]()
        self.other_origins: dict[str, None] = {}
        for name, value in (*resource.headers.items(), *resource.params.items()):
            # A credential may be written into the file, after a scheme such as Bearer.
            is_secret = secrets.is_name(name) or name.lower() in _ALSO_SECRET
            if is_secret and len(key := str(value).strip().rpartition(" ")[2]) >= SHORTEST_KEY:
                transport.register_secret(key)
        self._authenticate()

    def get(self, url: str, *, once: bool = False) -> Response:
        """GET a URL, following redirects.

        With `once`, a failure is not retried. The response's URL has no credentials.
        """
        for _ in range(_MOST_REDIRECTS):
            response = replace(self._send(url, once), url=url)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return response
            url = urls.resolve_link(url, response.headers["Location"])
        raise TieoutError(f"the API redirected more than {_MOST_REDIRECTS} times")

    def _send(self, url: str, once: bool) -> Response:
        """Send one GET, with credentials only if it goes to the API's origin. An expired OAuth token is renewed once.

        Another origin is added to `other_origins`. Raises if a link to one holds a credential.
        """
        if (origin := urls.origin(url)) != self._origin:
            self.other_origins[origin] = None
            # A link often repeats the parameters of the request, the key among them.
            url = urls.with_params(url, dict.fromkeys(self._params))
            if self._transport.redacted(path := url.split("/", 3)[-1]) != path:
                raise TieoutError(f"a link to {origin}, which is not the API's origin, holds a credential")
            return self._transport.send(url, {}, once=once)
        url = urls.with_params(url, self._params)
        response = self._transport.send(url, self._headers, once=once)
        if response.status == 401 and self._auth.type == "oauth2_client_credentials":  # the token has run out
            self._authenticate()
            return self._transport.send(url, self._headers, once=once)
        return response

    def status_error(self, response: Response) -> TieoutError:
        """The error for a response whose status is a failure, with advice on credentials or the rate limit."""
        status = f"{response.status} {responses.get(response.status, '')}".strip()
        tries = f", in {response.attempts} attempts" if response.attempts > 1 else ""
        advice = ""
        if response.is_throttled:
            advice = "; that is its rate limit" if response.status == 403 else ""
        elif response.status in (401, 403):
            foreign = urls.origin(response.url) in self.other_origins
            advice = "; no credentials go there, as it is not the API's origin" if foreign else "; see to 'auth'"
        return self.error(response, f"answered {status}{tries}{advice}")

    def error(self, response: Response, problem: str, body_text: str | None = None) -> TieoutError:
        """An error that names a response's URL and its `problem`, and quotes the start of its body without secrets.

        `body_text` is quoted in place of the body.
        """
        redacted = self._transport.redacted
        body_text = redacted(response.body[: 1 << 16].decode(errors="replace") if body_text is None else body_text)
        excerpt = clipped(" ".join(body_text.split()), _LONGEST_EXCERPT)
        return TieoutError(f"{redacted(urls.without_secrets(response.url))} {problem}", detail=excerpt or None)

    def _authenticate(self) -> None:
        """Put the credentials that endpoints.json names into the headers or the parameters of later requests."""
        auth = self._auth
        if auth.type == "api_key":
            (self._params if auth.location == "query" else self._headers)[auth.name] = self._secret_variable(
                auth.token_env
            )
        elif auth.type in ("basic", "http_basic"):
            # With no password, the user's name is the key.
            user = (
                (_environment_variable if auth.password_env else self._secret_variable)(auth.username_env)
                or auth.username
                or ""
            )
            self._headers["Authorization"] = self._basic_header(user, self._secret_variable(auth.password_env))
        elif auth.type != "none":
            token = self._secret_variable(auth.token_env) if auth.type == "bearer" else self._oauth_token()
            self._headers["Authorization"] = f"Bearer {token}"

    def _oauth_token(self) -> str:
        """Fetch an access token by OAuth 2's client credentials grant."""
        auth = self._auth
        name, secret = (
            auth.client_id or _environment_variable(auth.client_id_env),
            self._secret_variable(auth.client_secret_env),
        )
        form = {"grant_type": "client_credentials", "scope": auth.scope, "audience": auth.audience}
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        if auth.client_auth == "basic":
            headers["Authorization"] = self._basic_header(quote_plus(name), quote_plus(secret))
        else:
            form |= {"client_id": name, "client_secret": secret}
        response = self._transport.send(str(auth.token_url), headers, urlencode({k: v for k, v in form.items() if v}))
        if response.status != 200:
            raise self.status_error(response)
        try:
            return self._transport.register_secret(json.loads(response.body)["access_token"].strip())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self.error(response, "gave no access_token", body_text="") from None

    def _basic_header(self, user: str, password: str) -> str:
        """The Authorization header's value for HTTP Basic. It is registered as a secret."""
        return f"Basic {self._transport.register_secret(b64encode(f'{user}:{password}'.encode()).decode())}"

    def _secret_variable(self, variable: str | None) -> str:
        """An environment variable's value, which is from now on hidden in errors and logs."""
        return self._transport.register_secret(_environment_variable(variable))


def _environment_variable(name: str | None) -> str:
    """An environment variable's value, or "" if none is named. Raises if it is named and not set."""
    if name is None:
        return ""
    if value := os.environ.get(name, "").strip():
        return value
    # What does not look like a variable's name may be the secret itself.
    which = f"the environment variable {name}" if name.isidentifier() and name.isupper() else "a variable of 'auth'"
    raise TieoutError(f"{which} is not set")
