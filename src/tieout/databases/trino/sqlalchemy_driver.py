"""What is known of reading Trino through SQLAlchemy."""

import re

from tieout.databases.sqlalchemy.driver import PYTHON_DIGITS, ExactDriver, ResultColumn, TextColumn, as_text
from tieout.model.types import TEXT, ZONED, Type


class TrinoDriver(ExactDriver):
    """Trino's times have up to 12 digits of a second, which its driver rounds. Those are fetched as text."""

    fetches_text = True

    def text_column(self, column: ResultColumn, cell: str) -> TextColumn | None:
        """How to fetch a time or timestamp with more than 6 digits of a second as text. None for any other column."""
        time = re.fullmatch(r"(timestamp|time)\((\d+)\)( with time zone)?", str(column.code))
        if not time or column.second_digits <= PYTHON_DIGITS:
            return None
        kind, digits, zoned = time.groups()
        if zoned and kind == "timestamp":
            in_utc = f"cast({cell} at time zone 'UTC' as timestamp({digits}))"
            return as_text(column, ZONED, f"cast({in_utc} as varchar)")
        return as_text(column, TEXT if zoned else Type.of(kind.upper()), f"cast({cell} as varchar)")
