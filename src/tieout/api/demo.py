"""A small example to try tieout on: an export of orders, and a load of it with faults planted."""

import csv
import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from tieout.model.errors import TieoutError
from tieout.model.files import replacing

_MARKER = "README.txt"
_ABOUT = """Written by `tieout demo`, which writes these files again each time it runs.
warehouse.db is a load of orders.csv in which an order was lost, one was loaded twice,
and the amounts of the West were stored in cents from 2026-09-20 on.
"""
_COLUMNS = ("order_id", "ordered_on", "region", "postcode", "amount")
_REGIONS = ("North", "South", "East", "West")


def write(folder: Path) -> tuple[str, str]:
    """Write the two tables, and give their names as sources."""
    if any(folder.glob("*")) and not (folder / _MARKER).exists():
        raise TieoutError(f"{folder} holds other files; name an empty folder for the demo")
    orders = [
        (
            1000 + n,
            dt.date(2026, 9, 1 + n // 40),
            _REGIONS[n * 7 % 4],
            f"0{2100 + n % 83}",
            Decimal(1999 + n * 613 % 25000) / 100,
        )
        for n in range(1200)
    ]
    with replacing(folder / _MARKER) as path:
        path.write_text(_ABOUT, encoding="utf-8")
    with replacing(folder / "orders.csv") as path, path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *((*order[:4], f"{order[4]:.2f}") for order in orders)])

    loaded = [
        (
            number,
            str(day),
            region,
            postcode,
            float(amount * 100 if region == "West" and day.day >= 20 else amount),
        )
        for number, day, region, postcode, amount in [*orders, orders[700]]
        if number != 1042
    ]
    with replacing(folder / "warehouse.db") as path, closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "create table orders (order_id integer, ordered_on date, region text, postcode text, amount real)"
        )
        database.executemany("insert into orders values (?, ?, ?, ?, ?)", loaded)
    return str(folder / "orders.csv"), f"sqlite:{folder / 'warehouse.db'}:orders"
