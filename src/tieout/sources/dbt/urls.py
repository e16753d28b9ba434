"""The URL of a dbt target's server, for those that SQLAlchemy reads."""

import json
from base64 import b64encode
from collections.abc import Callable
from urllib.parse import quote

from tieout.model import truth
from tieout.model.errors import TieoutError
from tieout.model.files import expanded
from tieout.sources.dbt.profiles import Target, url

_ODBC_LOGINS = ("Password", "ServicePrincipal", "Integrated", "Msi")  # each behind ActiveDirectory


def _refused(target: Target, how: str, advice: str) -> TieoutError:
    return TieoutError(f"the dbt target '{target.name}' logs in with {how}, which tieout cannot; use {advice}")


def _is_on(setting: str) -> bool:
    return bool(truth.SWITCH.read(setting))


def _redshift(target: Target, database: str, schema: str) -> str:
    return target.url("redshift+psycopg2", database, {"sslmode": target.get("sslmode")})


def _trino(target: Target, database: str, schema: str) -> str:
    return target.url("trino", database, {"access_token": target.get("jwt_token")})


def _bigquery(target: Target, database: str, schema: str) -> str:
    parameters = {name: target.get(name) for name in ("location", "maximum_bytes_billed")}
    if target.get("impersonate_service_account"):
        raise _refused(target, "impersonate_service_account", "that account's default credentials")
    if (method := target.get("method")) == "service-account":
        parameters["credentials_path"] = str(target.project / expanded(target.get("keyfile")))
    elif method == "service-account-json":
        key = target.settings.get("keyfile_json")
        text = key if isinstance(key, str) else json.dumps(key, default=str)
        is_json = text.lstrip().startswith("{")  # dbt also takes it in base64
        parameters["credentials_base64"] = b64encode(text.encode()).decode() if is_json else text
    elif method != "oauth":
        raise _refused(target, f"the method '{method}'", "oauth, service-account or service-account-json")
    return url("bigquery", ("", ""), quote(database, safe=""), schema, parameters)


def _sqlserver(target: Target, database: str, schema: str) -> str:
    who, method = target.login, target.get("authentication", "auth")
    method = method or ("ServicePrincipal" if target.get("type") == "fabric" else "sql")
    logins = {each.lower(): f"ActiveDirectory{each}" for each in _ODBC_LOGINS}
    parameters = {
        "driver": target.get("driver") or "ODBC Driver 18 for SQL Server",
        "Encrypt": "no" if truth.SWITCH.read(target.get("encrypt")) is False else "yes",
        "TrustServerCertificate": "yes" if _is_on(target.get("trust_cert", "TrustServerCertificate")) else "no",
    }
    if _is_on(target.get("windows_login", "trusted_connection")):
        who = ("", "")
    elif (kind := method.lower().removeprefix("activedirectory")) in logins:
        parameters["authentication"] = logins[kind]
        if kind == "serviceprincipal":
            who = target.get("client_id", "app_id"), target.get("client_secret", "app_secret")
    elif kind != "sql":
        raise _refused(target, f"'{method}'", f"sql, windows_login, {', '.join(logins.values())}")
    host = target.get("host", "server")
    return url("mssql+pyodbc", who, host if "\\" in host else target.address, database, parameters)  # HOST\INSTANCE


def _oracle(target: Target, database: str, schema: str) -> str:
    place = f"{target.address}/{target.get('service') or database}"
    dsn = f"{target.get('protocol') or 'tcp'}://{place}" if target.get("host") else target.get("tns_name")
    return url("oracle+oracledb", target.login, "", "", {"dsn": target.get("connection_string") or dsn})


def _databricks(target: Target, database: str, schema: str) -> str:
    if not (token := target.get("token")):
        raise _refused(target, "OAuth", "a token")
    parameters = {"http_path": target.get("http_path"), "catalog": database or "hive_metastore", "schema": schema}
    host = target.get("host").removeprefix("https://").rstrip("/")
    return url("databricks", ("token", token), quote(host, safe=""), "", parameters)


THROUGH_SQLALCHEMY: dict[str, Callable[[Target, str, str], str]] = {
    "redshift": _redshift,
    "trino": _trino,
    "bigquery": _bigquery,
    "oracle": _oracle,
    "databricks": _databricks,
    **dict.fromkeys(("sqlserver", "synapse", "fabric"), _sqlserver),
}
