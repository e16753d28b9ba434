"""What is known of reading Redshift through SQLAlchemy."""

from tieout.databases.postgres.sqlalchemy_driver import READ_ONLY_WITH_ALL_DIGITS, PostgresDriver


class RedshiftDriver(PostgresDriver):
    setup = READ_ONLY_WITH_ALL_DIGITS
    lists_all_tables = True
