"""dbt's profiles.yml: how to connect for each target."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import yaml

from tieout.model import truth
from tieout.model.errors import TieoutError, unknown
from tieout.model.files import note_inputs


@dataclass(frozen=True)
class Target:
    """One of the outputs of a dbt profile, with its templates filled in."""

    name: str
    settings: dict[str, Any] = field(repr=False)
    project: Path  # the folder to which its paths are relative

    def get(self, *names: str) -> str:
        """A setting as text, by the first of its names that has a value. "" if none has."""
        return next((str(self.settings[name]) for name in names if self.settings.get(name) not in (None, "")), "")

    @property
    def database(self) -> str:
        """The name of the target's database, or of its file without the suffix."""
        return self.get("dbname", "database", "project", "catalog") or Path(self.get("path")).stem

    @property
    def login(self) -> tuple[str, str]:
        """The user and the password."""
        return self.get("user", "username", "UID"), self.get("password", "pass", "PWD")

    @property
    def address(self) -> str:
        """HOST:PORT, as a URL writes it."""
        host, port = self.get("host", "server"), self.get("port")
        host = f"[{host}]" if ":" in host else quote(host, safe=",")
        return f"{host}:{port}" if port else host

    @property
    def server(self) -> tuple[str, ...]:
        """The type, host and port. They are equal for two targets that reach one server, whoever they log in as."""
        return self.get("type"), self.get("host", "server", "account", "tns_name").casefold(), self.get("port")

    def switch(self, *names: str) -> bool | None:
        """A setting that is true or false. None if it is not set, or is neither."""
        return truth.SWITCH.read(self.get(*names))

    def builds_into(self, schemas: set[tuple[str, str]]) -> bool:
        """Whether this target builds its models in one of these pairs of database and schema, given in lower case."""
        database, schema = self.database.casefold(), (self.get("schema", "dataset") or "main").casefold()
        return any(each == schema and (not database or within in ("", database)) for within, each in schemas)

    def url(
        self,
        scheme: str,
        database: str,
        parameters: dict[str, str] | None = None,
        *,
        login: tuple[str, str] | None = None,
        host: str | None = None,
    ) -> str:
        """A database's URL, by default with this target's login and address. Empty parameters are left out."""
        user, password = (quote(part, safe="") for part in login or self.login)
        who = f"{user}:{password}@" if password else f"{user}@" if user else ""
        query = urlencode({name: value for name, value in (parameters or {}).items() if value}, quote_via=quote)
        url = f"{scheme}://{who}{self.address if host is None else host}/{quote(database, safe='')}"
        return f"{url}?{query}" if query else url

    def unsupported_login(self, how: str, advice: str) -> TieoutError:
        """The error for a way to log in that tieout lacks."""
        return TieoutError(f"the dbt target '{self.name}' logs in with {how}, which tieout cannot; use {advice}")


class Profile:
    """A dbt project's entry in profiles.yml."""

    def __init__(self, project: Path, profiles_dir: Path | None) -> None:
        settings = _read_yaml(file := project / "dbt_project.yml")
        name = _dbt_variable("PROFILE") or _rendered(settings.get("profile"), file)
        # Where dbt writes its manifest. One that is left in target/ would be of some earlier state.
        self.output = project / str(
            _dbt_variable("TARGET_PATH") or _rendered(settings.get("target-path"), file) or "target"
        )
        self._project, self.path = project.absolute(), _find_profiles(project, profiles_dir)
        profiles = _read_yaml(self.path)
        if not isinstance(name, str) or name not in profiles:
            raise unknown("profile", str(name), map(str, profiles), place=str(self.path))
        self.written = profiles[name]
        if not (isinstance(self.written, dict) and isinstance(self.written.get("outputs"), dict)):
            raise TieoutError(f"the profile '{name}' in {self.path} has no 'outputs'")
        self._outputs = {str(name): output for name, output in self.written["outputs"].items()}

    def target(self, name: str | None) -> Target:
        """The target of this name. Without a name, the one that dbt would use."""
        name = name or _dbt_variable("TARGET") or str(_rendered(self.written.get("target", "default"), self.path))
        if not isinstance(self._outputs.get(name), dict):
            raise unknown("target", name, self._outputs, place=str(self.path))
        return Target(name, _rendered(self._outputs[name], self.path), self._project)

    def usable_targets(self) -> Iterator[Target]:
        """All targets, except those whose templates cannot be filled in, as for an unset variable."""
        for name in self._outputs:
            with suppress(TieoutError):
                yield self.target(name)


def _dbt_variable(name: str) -> str | None:
    """The environment variable DBT_ENGINE_NAME, or else DBT_NAME."""
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


def _find_profiles(project: Path, profiles_dir: Path | None) -> Path:
    """Find profiles.yml as dbt does: in the named folder, or else in the project's and then in ~/.dbt."""
    named = profiles_dir or _dbt_variable("PROFILES_DIR")
    paths = [Path(folder) / "profiles.yml" for folder in ([named] if named else [project, Path.home() / ".dbt"])]
    for path in paths:
        if path.is_file():
            return path
    raise TieoutError(f"there is no {', nor '.join(map(str, paths))}")


def _read_yaml(path: Path) -> dict[Any, Any]:
    """Read a YAML file that holds a mapping."""
    note_inputs([path])
    try:
        written = _parse_yaml(path.read_bytes())
    except OSError as error:
        raise TieoutError(f"cannot read {path}: {error.strerror}; is this a dbt project's folder?") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # its own text may quote a password
        mark = getattr(error, "problem_mark", None)
        raise TieoutError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML") from None
    if not isinstance(written, dict):
        raise TieoutError(f"{path} should hold a mapping")
    return written


@lru_cache(maxsize=8)
def _parse_yaml(text: bytes) -> Any:
    return yaml.safe_load(text)


def _rendered(value: Any, path: Path) -> Any:
    """A value from the YAML file at `path`, with the Jinja templates in it filled in, at any depth."""
    if isinstance(value, dict):
        return {name: _rendered(each, path) for name, each in value.items()}
    if isinstance(value, list):
        return [_rendered(each, path) for each in value]
    if not (isinstance(value, str) and ("{{" in value or "{%" in value)):
        return value
    try:
        return _template(value).render(env_var=_env_var, var=_var)
    except TieoutError as error:
        raise TieoutError(f"{path}: {error.message}") from None
    except Exception as error:  # a template can raise anything, and quote a secret
        raise TieoutError(f"{path}: a template cannot be filled in ({type(error).__name__})") from None


@lru_cache(maxsize=256)
def _template(text: str) -> Any:
    """Compile a Jinja template in a sandbox, with the filters that dbt allows in profiles."""
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    environment = SandboxedEnvironment(undefined=StrictUndefined)
    environment.filters |= dict.fromkeys(("as_number", "as_bool", "as_native", "as_text"), str)
    return environment.from_string(text)


def _env_var(name: str, default: Any = None) -> Any:
    """dbt's `env_var` for templates: an environment variable, or else the default. Raises if there is neither."""
    if name not in os.environ and default is None:
        raise TieoutError(f"the environment variable '{name}' is not set")
    return os.environ.get(name, default)


def _var(name: str, default: Any = None) -> Any:
    """dbt's `var` for templates. tieout has no dbt variables, so it returns the default, and raises without one."""
    if default is None:
        raise TieoutError(f"var('{name}') has no default; use env_var")
    return default
