"""ClickHouse, which is read through SQLAlchemy."""

from tieout.databases.registry import Backend, lazy

BACKEND = Backend(
    name="clickhouse",
    title="ClickHouse",
    aliases=("clickhousedb",),
    tested_on="its engine once, over HTTP",
    dialect=lazy(__name__, "dialect.ClickHouseDialect"),
    sqlalchemy_driver=lazy(__name__, "sqlalchemy_driver.ClickHouseDriver"),
)
