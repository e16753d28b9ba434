"""One table's profile, for a terminal or as JSON."""

import json
from decimal import Decimal
from typing import Any

from tieout.model import exact_json
from tieout.model.wording import aligned, amount, counted, printable, shown


def json_text(profile: dict[str, Any]) -> str:
    """A profile as a JSON document."""
    return json.dumps(profile, indent=2, ensure_ascii=False, default=_number) + "\n"


def _number(value: Decimal) -> int | float | str:
    """A decimal for JSON: a number where that is exact, else text."""
    return exact_json.number(value) if value.is_finite() else str(value)


def text(profile: dict[str, Any]) -> str:
    """A profile as a table for a terminal, with a line for each column."""
    columns = profile["columns"]
    rows = [(name, f"{each['type']:9}", f"{each['null_count']:,}", _figures(each)) for name, each in columns.items()]
    size = f"{counted(profile['row_count'], 'row')}, {counted(len(columns), 'column')}"
    table = aligned([("column", "type", "NULLs", ""), *rows], right=[2])
    return "\n".join([size, *map(printable, profile["notes"]), "", *table, ""])


def _figures(column: dict[str, Any]) -> str:
    """One column's figures in a line: its commonest texts, or its sum, minimum and maximum."""
    if column["type"] == "text":
        top = ", ".join(f"{shown(value)} ({count:,})" for value, count in column["top"])
        return f"{column['distinct_count']:,} distinct: {top}"
    figures = {name: column[name] for name in ("sum", "min", "max") if name in column}
    return "  ".join(f"{name} {amount(each) if isinstance(each, Decimal) else each}" for name, each in figures.items())
