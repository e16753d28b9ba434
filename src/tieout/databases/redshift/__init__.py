"""Redshift, which is read through SQLAlchemy."""

from typing import TYPE_CHECKING, Any

from tieout.databases.registry import Backend, lazy

if TYPE_CHECKING:
    from tieout.sources.dbt.manifest import DbtTable
    from tieout.sources.dbt.profiles import Target


def _dbt_source(target: "Target", table: "DbtTable") -> dict[str, Any]:
    """The source for a table of a dbt Redshift target: a SQLAlchemy URL for psycopg2."""
    parameters = {"sslmode": target.get("sslmode")}
    return table.at_url(target.url("redshift+psycopg2", table.database or target.database, parameters))


BACKEND = Backend(
    name="redshift",
    title="Redshift",
    sqlalchemy_driver=lazy(__name__, "sqlalchemy_driver.RedshiftDriver"),
    dbt_source=_dbt_source,
)
