"""Sample data with planted faults, on which the examples of the manual run."""

import csv
import datetime as dt
import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from tieout.model.errors import TieoutError
from tieout.model.files import replacing

_MARKER = "README.txt"
_ABOUT = """Written by `tieout demo`, which writes these files again each time it runs.

orders.csv        1,200 orders
orders.parquet    a faithful copy of them
warehouse.db      a load of them in which an order was lost, one was loaded twice,
                  and the amounts of the West were stored in cents from 2026-09-20 on
refunded.parquet  the orders after two refunds of 10.00
old.db            a database of three tables
new.duckdb        a migration of it that left out a table and cut long names short
api/              the pages of a REST API of customers, which endpoints.json describes
crm.db            a load of that API that stopped a page early
payments.csv      a file of payments as people type them; payments.yml is its contract
"""
_REGIONS = ("North", "South", "East", "West")
_TRADES = ("Bakery", "Books", "Garage", "Hardware and Garden Supplies", "Florist")
_ORDERS = {"order_id": "integer", "ordered_on": "date", "region": "text", "postcode": "text", "amount": "real"}
_PAGE = 50

Row = tuple[Any, ...]
Tables = dict[str, list[Row]]  # by declaration, such as "regions (region text)"


def write(folder: Path) -> tuple[str, str]:
    """Write the demo's files, and return the sources of the first example: an export of orders, and a faulty load.

    Raises if the folder is neither empty nor that of an earlier demo.
    """
    if any(folder.glob("*")) and not (folder / _MARKER).exists():
        raise TieoutError(f"{folder} holds other files; name an empty folder for the demo")
    orders = [
        (
            1000 + n,
            str(dt.date(2026, 9, 1 + n // 40)),
            _REGIONS[n * 7 % 4],
            f"0{2100 + n % 83}",
            Decimal(1999 + n * 613 % 25000).scaleb(-2),
        )
        for n in range(1200)
    ]
    customers = [(n, f"{_TRADES[n % 5]} {n}", _REGIONS[n % 4]) for n in range(1, 121)]
    _text(folder / _MARKER, _ABOUT)
    _copies(folder, orders)
    _migration(folder, orders, customers)
    _api(folder, customers)
    for name in ("payments.csv", "payments.yml"):
        _text(folder / name, (Path(__file__).parent.parent / "loading/sample" / name).read_text(encoding="utf-8"))
    return str(folder / "orders.csv"), f"sqlite:{folder / 'warehouse.db'}:orders"


def _copies(folder: Path, orders: list[Row]) -> None:
    """Write the orders as CSV, as a faithful Parquet copy, as a copy with two refunds, and as a faulty load."""
    with replacing(folder / "orders.csv") as path, path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([tuple(_ORDERS), *orders])
    loaded = [
        (number, day, region, postcode, float(amount * 100 if region == "West" and day >= "2026-09-20" else amount))
        for number, day, region, postcode, amount in [*orders, orders[700]]
        if number != 1042
    ]
    _sqlite(folder / "warehouse.db", {f"orders ({_declared(_ORDERS)})": loaded})
    refunded = "(amount - if(order_id in (1003, 1007), 10, 0))::decimal(9, 2) as amount"
    with duckdb.connect() as database:
        for name, columns in {"orders": "*", "refunded": f"* replace ({refunded})"}.items():
            with replacing(folder / f"{name}.parquet") as path:
                _typed_orders(database, folder).select(columns).write_parquet(str(path))


def _migration(folder: Path, orders: list[Row], customers: list[Row]) -> None:
    """Write old.db, and its faulty migration new.duckdb."""
    declaration = "customers (customer_id integer primary key, name text, region text)"
    old = {
        declaration: customers,
        f"orders ({_declared(_ORDERS)}, primary key (order_id))": [(*row[:4], float(row[4])) for row in orders],
        "refunds (order_id integer primary key, amount real)": [(1003, 10.0), (1007, 10.0)],
    }
    _sqlite(folder / "old.db", old)
    cut = ", ".join(repr((number, name[:20], region)) for number, name, region in customers)
    with replacing(folder / "new.duckdb") as path, duckdb.connect(path) as database:
        database.execute(f"create table {declaration}; insert into customers values {cut}")
        _typed_orders(database, folder).create("orders")


def _api(folder: Path, customers: list[Row]) -> None:
    """Write the pages of a REST API, which any static web server can serve, and a load of it that stopped early."""
    names = ["customers.json", "customers-2.json", "customers-3.json"]
    records = [{"id": number, "name": name, "address": {"region": region}} for number, name, region in customers]
    for n, (name, following) in enumerate(zip(names, [*names[1:], None], strict=True)):
        page = {"total": len(records), "next": following and f"/{following}", "data": records[n * _PAGE :][:_PAGE]}
        _text(folder / "api" / name, json.dumps(page, indent=2) + "\n")
    endpoints = {
        "base_url": "http://127.0.0.1:8765",
        "paginator": {"type": "json_link", "next_url_path": "next"},
        "resources": [{"name": "customers", "path": "/customers.json", "primary_key": "id"}],
    }
    _text(folder / "endpoints.json", json.dumps(endpoints, indent=2) + "\n")
    _sqlite(folder / "crm.db", {"customers (id integer, name text, address_region text)": customers[: 2 * _PAGE]})


def _typed_orders(database: duckdb.DuckDBPyConnection, folder: Path) -> duckdb.DuckDBPyRelation:
    """orders.csv as a DuckDB relation with the columns' real types."""
    return database.read_csv(str(folder / "orders.csv"), header=True, columns=_ORDERS | {"amount": "decimal(9, 2)"})


def _declared(columns: dict[str, str]) -> str:
    """SQL for the columns in a CREATE TABLE: "a integer, b text"."""
    return ", ".join(f"{name} {type}" for name, type in columns.items())


def _sqlite(file: Path, tables: Tables) -> None:
    """Write a SQLite database with these tables."""
    with replacing(file) as path, closing(sqlite3.connect(path)) as database, database:
        for declaration, rows in tables.items():
            database.execute(f"create table {declaration}")
            database.executemany(f"insert into {declaration.split()[0]} values ({', '.join('?' * len(rows[0]))})", rows)


def _text(file: Path, text: str) -> None:
    """Write a text file."""
    with replacing(file) as path:
        path.write_text(text, encoding="utf-8")
