"""The schema of endpoints.json, which describes a REST API and its resources, and reading that file."""

# ruff: noqa: RUF012  # pydantic copies defaults

import json
from decimal import Decimal
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt, model_validator

from tieout.config.strict import Count, Names, Strict, Text, validated
from tieout.model.errors import TieoutError, unknown
from tieout.model.files import note_inputs
from tieout.sources.table import Spec


def _web_address(url: str) -> str:
    """Validate a URL of endpoints.json: it is http or https, and holds no login."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("should start with https:// or http://")
    if "@" in parts.netloc:
        raise ValueError("should hold no login; use the auth type 'basic'")
    return url


def _from_short_form(given: Any) -> Any:
    """The mapping for an auth or a paginator that is given by its type alone: "bearer" gives {"type": "bearer"}."""
    return {"type": given} if isinstance(given, str) else given


Address = Annotated[str, AfterValidator(_web_address)]
Size = Annotated[Count, Field(ge=1)]
Value = StrictBool | StrictInt | str | Decimal


class Auth(Strict):
    """How to authenticate. Secrets are named by their environment variables."""

    type: Literal["none", "bearer", "api_key", "basic", "http_basic", "oauth2_client_credentials"] = "none"
    token_env: Text | None = None
    name: Text = "Authorization"
    location: Literal["header", "query"] = "header"
    username: str | None = None
    username_env: Text | None = None
    password_env: Text | None = None
    token_url: Address | None = None
    client_id: Text | None = None
    client_id_env: Text | None = None
    client_secret_env: Text | None = None
    client_auth: Literal["body", "basic"] = "body"
    scope: Text | None = None
    audience: Text | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        """Raise if the auth lacks a setting that its type needs."""
        needs = {
            "none": [],
            "bearer": ["token_env"],
            "api_key": ["token_env"],
            "oauth2_client_credentials": ["token_url", "client_id or client_id_env", "client_secret_env"],
        }
        for need in needs.get(self.type, ["username or username_env"]):
            if all(getattr(self, name) is None for name in need.split(" or ")):
                raise ValueError(f"the type {self.type} needs {need}")
        return self


class Paginator(Strict):
    """How a resource's next page is asked for, and where its total is. Each type uses only some of the settings."""

    type: Literal["auto", "single_page", "page_number", "offset", "json_link", "cursor", "header_link", "link_header"]
    page_param: Text = "page"
    base_page: Count = 1
    page_size_param: Text = "per_page"
    page_size: Size | None = None
    total_pages_path: Text | None = None
    limit: Size = 100
    offset_param: Text = "offset"
    limit_param: Text = "limit"
    next_url_path: Text = "next"
    cursor_path: Text = "cursors.next"
    cursor_param: Text = "cursor"
    total_path: Text | Literal[False] | None = None
    total_header: Text | None = None
    stop_after_empty_page: Literal[True] | None = None


class Incremental(Strict):
    """Where an incremental load starts: the records' field, the API's parameter for it, and its first value."""

    cursor_path: Text | None = None
    param: Text | None = None
    initial_value: Value | None = None


class _SharedSettings(Strict):
    """What a resource can inherit from the file. Unknown keys are ignored, as a loader may read the file too."""

    model_config = ConfigDict(extra="ignore")
    paginator: Annotated[Paginator | None, BeforeValidator(_from_short_form)] = None
    params: dict[str, Value | list[Value]] = {}
    headers: dict[str, str] = {}
    data_selector: Text | None = None


class Resource(_SharedSettings):
    """One list of records that the API serves, such as its orders."""

    name: Text
    path: str | None = None
    method: Literal["GET", "get"] = "GET"
    primary_key: Names | None = None
    incremental: Incremental = Field(default_factory=Incremental)


class Endpoints(_SharedSettings):
    """A whole endpoints.json."""

    base_url: Address
    auth: Annotated[Auth, BeforeValidator(_from_short_form)] = Field(default_factory=Auth)
    resources: Annotated[list[Resource], Field(min_length=1)]


def load(spec: Spec) -> tuple[Endpoints, Resource]:
    """Read and validate a source's endpoints.json. Returns the whole file, and the resource that the source names.

    The resource inherits the file's paginator, data selector, parameters and headers. A lone resource needs no name.
    """
    path = spec.existing_file()
    note_inputs([path])
    try:
        document = json.loads(path.read_bytes(), parse_float=Decimal)
    except json.JSONDecodeError as error:
        raise TieoutError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise TieoutError(f"{path} is not JSON in UTF-8 or UTF-16") from None
    endpoints = validated(Endpoints, document, lambda _: f"{path}: ")
    resources = {resource.name: resource for resource in endpoints.resources}
    if len(resources) < len(endpoints.resources):
        raise TieoutError(f"{path}: two resources have one name")
    wanted = spec.settings.get("resource")
    if not wanted and len(resources) > 1:
        raise TieoutError(f"name a resource, as in api:{spec.target}:NAME; there are: {', '.join(resources)}")
    if wanted and str(wanted) not in resources:
        raise unknown("resource", str(wanted), resources, place=str(path))
    own = resources[str(wanted)] if wanted else endpoints.resources[0]
    own.paginator = own.paginator or endpoints.paginator
    own.data_selector = own.data_selector or endpoints.data_selector
    own.params, own.headers = endpoints.params | own.params, endpoints.headers | own.headers
    return endpoints, own
