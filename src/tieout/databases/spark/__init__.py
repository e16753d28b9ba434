"""Spark."""

from typing import TYPE_CHECKING, Any

from tieout.databases.registry import Backend, lazy
from tieout.model.errors import TieoutError

if TYPE_CHECKING:
    from tieout.sources.dbt.manifest import DbtTable
    from tieout.sources.dbt.profiles import Target


def _dbt_source(target: "Target", table: "DbtTable") -> dict[str, Any]:
    """The source for a table of a dbt Spark target. Raises unless the target has `method: session`."""
    if target.get("method") != "session":
        raise TieoutError(f"the dbt target '{target.name}' needs 'method: session'; tieout speaks no Thrift or ODBC")
    return {"spark": "*", "table": table.quoted}


BACKEND = Backend(
    name="spark",
    title="Spark",
    tested_on="Spark 4 in local mode, also through Spark Connect",
    dialect=lazy(__name__, "dialect.SparkDialect"),
    source_module=f"{__name__}.connection",
    dbt_source=_dbt_source,
)
