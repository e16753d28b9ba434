"""BigQuery, which is read through SQLAlchemy."""

import json
from base64 import b64encode
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tieout.databases.registry import Backend, lazy
from tieout.model.files import expanded

if TYPE_CHECKING:
    from tieout.sources.dbt.manifest import DbtTable
    from tieout.sources.dbt.profiles import Target


def _dbt_source(target: "Target", table: "DbtTable") -> dict[str, Any]:
    """The source for a table of a dbt BigQuery target: a SQLAlchemy URL with the target's credentials.

    Raises for a way to log in that tieout does not have.
    """
    parameters = {name: target.get(name) for name in ("location", "maximum_bytes_billed")}
    if target.get("impersonate_service_account"):
        raise target.unsupported_login("impersonate_service_account", "that account's default credentials")
    if (method := target.get("method")) == "service-account":
        parameters["credentials_path"] = str(target.project / expanded(target.get("keyfile")))
    elif method == "service-account-json":
        key = target.settings.get("keyfile_json")
        text = key if isinstance(key, str) else json.dumps(key, default=str)
        is_json = text.lstrip().startswith("{")  # dbt also takes it in base64
        parameters["credentials_base64"] = b64encode(text.encode()).decode() if is_json else text
    elif method != "oauth":
        raise target.unsupported_login(f"the method '{method}'", "oauth, service-account or service-account-json")
    project = quote(table.database or target.database, safe="")
    return table.at_url(target.url("bigquery", table.schema, parameters, login=("", ""), host=project))


BACKEND = Backend(
    name="bigquery",
    title="BigQuery",
    sqlalchemy_driver=lazy(__name__, "sqlalchemy_driver.BigQueryDriver"),
    dbt_source=_dbt_source,
)
