"""For each type of dbt target, the source that reads one of its tables."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tieout.engine.sql import identifier
from tieout.model.errors import TieoutError
from tieout.sources.dbt import urls
from tieout.sources.dbt.manifest import Relation
from tieout.sources.dbt.profiles import Target

Source = dict[str, Any]
# The connector's parameter for each setting.
_SNOWFLAKE = {
    **{name: name for name in ("account", "user", "password", "authenticator", "token", "role", "warehouse")},
    **{name: name for name in ("database", "schema", "host", "port", "protocol")},
    "private_key_path": "private_key_file",
    "private_key_passphrase": "private_key_file_pwd",
}


def source(target: Target, relation: Relation, project: Path) -> Source:
    if (type := target.get("type")) not in _ADAPTERS:
        raise TieoutError(f"the dbt target '{target.name}' is of type '{type}'; tieout reads: {', '.join(_ADAPTERS)}")
    return _ADAPTERS[type](target, relation, project)


def builds(target: Target, places: set[tuple[str, str]]) -> bool:
    """Whether the target builds into one of these databases and schemas."""
    database = _database(target).casefold()
    schema = (target.get("schema", "dataset") or "main").casefold()
    return any(each == schema and (not database or within in ("", database)) for within, each in places)


def _database(target: Target) -> str:
    return target.get("dbname", "database", "project", "catalog") or Path(target.get("path")).stem


def _table(relation: Relation) -> str:
    return f"{identifier(relation.schema)}.{identifier(relation.name)}"


def _duckdb(target: Target, relation: Relation, project: Path) -> Source:
    files = {each.get("alias") or Path(each["path"]).stem: each["path"] for each in target.settings.get("attach") or []}
    files[_database(target)] = path = target.get("path")
    if path in ("", ":memory:") or path.startswith(("md:", "motherduck:", "ducklake:")):
        raise TieoutError(f"the dbt target '{target.name}' keeps its tables in no DuckDB file")
    if relation.database not in files:
        raise TieoutError(
            f"the manifest has '{relation.name}' in the database '{relation.database}', which the target"
            f" '{target.name}' does not open; was it written for another target?"
        )
    return {"duckdb": project / Path(files[relation.database]).expanduser(), "table": _table(relation)}


def _sqlite(target: Target, relation: Relation, project: Path) -> Source:
    path = (target.settings.get("schemas_and_paths") or {}).get(relation.schema)
    return {
        "sqlite": project / (path or f"{target.get('schema_directory')}/{relation.schema}.db"),
        "table": relation.name,
    }


def _postgres(target: Target, relation: Relation, project: Path) -> Source:
    parameters = {name: target.get(name) for name in ("sslmode", "sslcert", "sslkey", "sslrootcert", "connect_timeout")}
    if role := target.get("role"):
        parameters["options"] = "-c role=" + role.replace("\\", "\\\\").replace(" ", "\\ ")
    url = urls.url(
        "postgresql", urls.login(target), urls.address(target), relation.database or _database(target), parameters
    )
    return {"url": url, "table": _table(relation)}


def _mysql(target: Target, relation: Relation, project: Path) -> Source:
    parameters = {name: target.get(name) for name in ("unix_socket", "ssl_disabled")}
    return {
        "url": urls.url("mysql", urls.login(target), urls.address(target), relation.schema, parameters),
        "table": identifier(relation.name),
    }


def _snowflake(target: Target, relation: Relation, project: Path) -> Source:
    login = {name: value for own, name in _SNOWFLAKE.items() if (value := target.get(own))}
    if key := target.get("private_key"):
        if target.get("private_key_passphrase"):
            raise TieoutError(f"the dbt target '{target.name}' holds an encrypted key; give it as private_key_path")
        login["private_key"] = "".join(line for line in key.splitlines() if "-----" not in line)  # from PEM to base64
    if login.get("authenticator") == "oauth" and target.get("oauth_client_id"):
        raise TieoutError(f"the dbt target '{target.name}' logs in with an OAuth refresh token, which tieout cannot")
    return {"snowflake": "*", "table": relation.quoted, "connection": login}


def _spark(target: Target, relation: Relation, project: Path) -> Source:
    if target.get("method") != "session":
        raise TieoutError(f"the dbt target '{target.name}' needs 'method: session'; tieout speaks no Thrift or ODBC")
    return {"spark": "*", "table": relation.quoted}


def _other(target: Target, relation: Relation, project: Path) -> Source:
    type = target.get("type")
    if type == "oracle" and '"' not in relation.quoted:
        relation = replace(relation, schema=relation.schema.upper(), name=relation.name.upper())
    url = urls.THROUGH_SQLALCHEMY[type](target, relation.database or _database(target), relation.schema, project)
    return {"url": url, "table": _table(relation)}


_ADAPTERS: dict[str, Callable[[Target, Relation, Path], Source]] = {
    "duckdb": _duckdb,
    "sqlite": _sqlite,
    "postgres": _postgres,
    "snowflake": _snowflake,
    "spark": _spark,
    **dict.fromkeys(urls.THROUGH_SQLALCHEMY, _other),
    **dict.fromkeys(("mysql", "mysql5", "mariadb"), _mysql),
}
