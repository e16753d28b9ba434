"""What is known of reading BigQuery through SQLAlchemy."""

from tieout.databases.sqlalchemy.driver import ExactDriver


class BigQueryDriver(ExactDriver):
    """BigQuery's driver hands over its values whole, and lists even the tables that the user may not read."""

    lists_all_tables = True
