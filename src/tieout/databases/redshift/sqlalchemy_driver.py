"""What is known of reading Redshift through SQLAlchemy."""

from tieout.databases.postgres.sqlalchemy_driver import READ_ONLY_WITH_ALL_DIGITS, PostgresDriver


class RedshiftDriver(PostgresDriver):
    """Redshift is read as PostgreSQL is: in a read-only transaction, with all digits of its floats."""

    setup = READ_ONLY_WITH_ALL_DIGITS
    lists_all_tables = True
