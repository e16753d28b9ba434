"""Databricks, which is read through SQLAlchemy."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tieout.databases.registry import Backend, lazy

if TYPE_CHECKING:
    from tieout.sources.dbt.manifest import DbtTable
    from tieout.sources.dbt.profiles import Target


def _dbt_source(target: "Target", table: "DbtTable") -> dict[str, Any]:
    """The source for a table of a dbt Databricks target: a SQLAlchemy URL. Raises unless the target has a token."""
    if not (token := target.get("token")):
        raise target.unsupported_login("OAuth", "a token")
    catalog = table.database or target.database or "hive_metastore"
    parameters = {"http_path": target.get("http_path"), "catalog": catalog, "schema": table.schema}
    host = quote(target.get("host").removeprefix("https://").rstrip("/"), safe="")
    return table.at_url(target.url("databricks", "", parameters, login=("token", token), host=host))


BACKEND = Backend(
    name="databricks",
    title="Databricks",
    sqlalchemy_driver=lazy(__name__, "sqlalchemy_driver.DatabricksDriver"),
    dbt_source=_dbt_source,
)
