"""Requests to one API. Its credentials and headers go to its own origin, and to no other."""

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
    def __init__(self, endpoints: Endpoints, resource: Resource, transport: Transport) -> None:
        self._auth, self._transport = endpoints.auth, transport
        self._origin = urls.origin(endpoints.base_url)
        self._headers, self._params = dict(resource.headers), dict[str, str]()
        self.other_origins: dict[str, None] = {}
        for name, value in (*resource.headers.items(), *resource.params.items()):
            # A credential may be written into the file, after a scheme such as Bearer.
            is_secret = secrets.is_name(name) or name.lower() in _ALSO_SECRET
            if is_secret and len(key := str(value).strip().rpartition(" ")[2]) >= SHORTEST_KEY:
                transport.secret(key)
        self._sign_in()

    def get(self, url: str, *, once: bool = False) -> Response:
        """The response at the end of any redirects. Its URL is without our credentials."""
        for _ in range(_MOST_REDIRECTS):
            response = replace(self._send(url, once), url=url)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return response
            url = urls.linked(url, response.headers["Location"])
        raise TieoutError(f"the API redirected more than {_MOST_REDIRECTS} times")

    def _send(self, url: str, once: bool) -> Response:
        if (origin := urls.origin(url)) != self._origin:
            self.other_origins[origin] = None
            # A link often repeats the parameters of the request, the key among them.
            url = urls.with_params(url, dict.fromkeys(self._params))
            if self._transport.scrubbed(place := url.split("/", 3)[-1]) != place:
                raise TieoutError(f"a link to {origin}, which is not the API's origin, holds a credential")
            return self._transport.send(url, {}, once=once)
        url = urls.with_params(url, self._params)
        response = self._transport.send(url, self._headers, once=once)
        if response.status == 401 and self._auth.type == "oauth2_client_credentials":  # the token has run out
            self._sign_in()
            return self._transport.send(url, self._headers, once=once)
        return response

    def refusal(self, response: Response) -> TieoutError:
        status = f"{response.status} {responses.get(response.status, '')}".strip()
        tries = f", in {response.attempts} attempts" * (response.attempts > 1)
        advice = ""
        if response.is_throttled:
            advice = "; that is its rate limit" * (response.status == 403)
        elif response.status in (401, 403):
            foreign = urls.origin(response.url) in self.other_origins
            advice = "; no credentials go there, as it is not the API's origin" if foreign else "; see to 'auth'"
        return self.error(response, f"answered {status}{tries}{advice}")

    def error(self, response: Response, what: str, said: str | None = None) -> TieoutError:
        scrubbed = self._transport.scrubbed
        said = scrubbed(response.body[: 1 << 16].decode(errors="replace") if said is None else said)
        excerpt = clipped(" ".join(said.split()), _LONGEST_EXCERPT)
        return TieoutError(f"{scrubbed(urls.shown(response.url))} {what}", detail=excerpt or None)

    def _sign_in(self) -> None:
        auth = self._auth
        if auth.type == "api_key":
            (self._params if auth.location == "query" else self._headers)[auth.name] = self._secret(auth.token_env)
        elif auth.type in ("basic", "http_basic"):
            # With no password, the user's name is the key.
            user = (_variable if auth.password_env else self._secret)(auth.username_env) or auth.username or ""
            self._headers["Authorization"] = self._basic(user, self._secret(auth.password_env))
        elif auth.type != "none":
            token = self._secret(auth.token_env) if auth.type == "bearer" else self._granted_token()
            self._headers["Authorization"] = f"Bearer {token}"

    def _granted_token(self) -> str:
        auth = self._auth
        name, secret = auth.client_id or _variable(auth.client_id_env), self._secret(auth.client_secret_env)
        form = {"grant_type": "client_credentials", "scope": auth.scope, "audience": auth.audience}
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        if auth.client_auth == "basic":
            headers["Authorization"] = self._basic(quote_plus(name), quote_plus(secret))
        else:
            form |= {"client_id": name, "client_secret": secret}
        response = self._transport.send(str(auth.token_url), headers, urlencode({k: v for k, v in form.items() if v}))
        if response.status != 200:
            raise self.refusal(response)
        try:
            return self._transport.secret(json.loads(response.body)["access_token"].strip())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self.error(response, "gave no access_token", said="") from None

    def _basic(self, user: str, password: str) -> str:
        return f"Basic {self._transport.secret(b64encode(f'{user}:{password}'.encode()).decode())}"

    def _secret(self, variable: str | None) -> str:
        return self._transport.secret(_variable(variable))


def _variable(name: str | None) -> str:
    if name is None:
        return ""
    if value := os.environ.get(name, "").strip():
        return value
    # What does not look like a variable's name may be the secret itself.
    which = f"the environment variable {name}" if name.isidentifier() and name.isupper() else "a variable of 'auth'"
    raise TieoutError(f"{which} is not set")
