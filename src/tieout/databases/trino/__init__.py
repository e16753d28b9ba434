"""Trino, which is read through SQLAlchemy."""

from typing import TYPE_CHECKING, Any

from tieout.databases.registry import Backend, lazy

if TYPE_CHECKING:
    from tieout.sources.dbt.manifest import DbtTable
    from tieout.sources.dbt.profiles import Target


def _dbt_source(target: "Target", table: "DbtTable") -> dict[str, Any]:
    """The source for a table of a dbt Trino target: a SQLAlchemy URL, with the target's JWT if it has one."""
    parameters = {"access_token": target.get("jwt_token")}
    return table.at_url(target.url("trino", table.database or target.database, parameters))


BACKEND = Backend(
    name="trino",
    title="Trino",
    tested_on="only its driver, against a stand-in",
    sqlalchemy_driver=lazy(__name__, "sqlalchemy_driver.TrinoDriver"),
    dbt_source=_dbt_source,
)
