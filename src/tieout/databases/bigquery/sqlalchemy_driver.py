"""What is known of reading BigQuery through SQLAlchemy."""

from tieout.databases.sqlalchemy.driver import ExactDriver


class BigQueryDriver(ExactDriver):
    lists_all_tables = True
