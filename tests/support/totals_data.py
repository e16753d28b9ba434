"""One table of awkward values, its totals worked out in plain Python, and a way into each engine."""

import csv
import datetime as dt
import io
import random
import sqlite3
from collections import defaultdict
from contextlib import closing
from decimal import ROUND_HALF_UP, Decimal, localcontext

from support.helpers import fresh
from support.stores import Table

TYPES = {
    "region": "text",
    "gift": "boolean",
    "day": "date",
    "tier": "decimal",
    "gone": "boolean",
    "qty": "integer",
    "amount": "decimal",
    "weight": "float",
    "mass": "float",
    "at": "timestamp",
}
BY, SUM = "region,gift,day,tier", "qty,amount,weight,mass,at,day"
WINDOW = "at 1969.12.31D23:59:59.500000000 2026-03-01T00:00:00"
_SMALL = [0.1, 0.0000005, -0.0000005, 1.0000015, 0.1234565, 0.12345649999999998, 2.675, -1.005, 1e-9, 99999999.9999995]
_LARGE = [123456789012.34, -98765432109.87654, 4503599627370495.5, 100000000.0000005, 1e15 / 3, 0.25]
_TIMES = [
    *(dt.datetime(1969, 12, 31, 23, 59, 59, micros) for micros in (250_000, 500_000)),
    *(dt.datetime(2009, 12, 31, 23, 59, 59, 999_999), dt.datetime(2026, 2, 28, 23, 59, 59, 999_999)),
    *(dt.datetime(2026, 3, 1), dt.datetime(2024, 2, 29, 12), dt.datetime(9999, 12, 31, 23, 59, 59, 999_999)),
]


def orders(rows=300):
    pick = random.Random(6).choice
    choices = (
        ["EU", "eu", "EU ", 'É, "x"', "=1+1", "10", "9", "", None],
        [True, False, None],
        [dt.date(1969, 7, 20), dt.date(2026, 3, 25)],
        [Decimal("1.50"), Decimal("10.00")],
        [False, False, None, True],
        [2**63 - 1, 2**63 - 2, -(2**53) - 1, 7, None],
        [Decimal("0.01"), Decimal("-19.99"), Decimal("9999999999999.99"), None],
        [*_SMALL, None],
        [*_LARGE, None],
        [*_TIMES, None],
    )
    return Table(TYPES, [tuple(map(pick, choices)) for _ in range(rows)])


def by_hand(table, places=6, unit_micros=10**6, windowed=False):
    """Each group's count and sums, leaving out the rows that are gone."""

    def label(value):
        return (
            str(int(value))
            if isinstance(value, bool)
            else f"{value.normalize():f}"
            if isinstance(value, Decimal)
            else value
        )

    def term(value):
        if isinstance(value, dt.date):
            since = dt.datetime.fromisoformat(str(value)) - dt.datetime(2010, 1, 1)
            return since // dt.timedelta(microseconds=unit_micros)
        return Decimal(str(value)).quantize(Decimal(10) ** -places, ROUND_HALF_UP)

    groups = defaultdict(list)
    for row in (dict(zip(table.types, row, strict=True)) for row in table.rows):
        inside = row["at"] and _TIMES[1] <= row["at"] < dt.datetime(2026, 3, 1)
        if not row["gone"] and (inside or not windowed):
            groups[tuple(str(label(row[name]) or "") or None for name in BY.split(","))].append(row)
    with localcontext(prec=60):
        columns = {
            group: [[term(row[name]) for row in rows if row[name] is not None] for name in SUM.split(",")]
            for group, rows in groups.items()
        }
        return {(*g, len(groups[g]), *(sum(terms) if terms else None for terms in columns[g])) for g in groups}


def load(server, table, name):
    declared = {"text": "varchar(20)", "integer": "bigint", "decimal": "decimal(15,2)", "float": "double precision"}
    declared["timestamp"] = "datetime(6)" if server.scheme == "mysql" else "timestamp"
    quote = "`" if server.scheme == "mysql" else '"'
    columns = ", ".join(f"{quote}{column}{quote} {declared.get(type, type)}" for column, type in table.types.items())
    server.run(f"drop table if exists {name}", f"create table {name} ({columns})")
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        cursor.executemany(f"insert into {name} values ({', '.join(['%s'] * len(table.types))})", table.rows)
    return f"{server.url()}::{name}"


def answered(connection, sql):
    """What the other team would send back: the query's answer as a CSV file."""
    with closing(connection):
        cursor = connection.cursor()
        first = sql.partition("\n")[0]
        for setting in filter(None, first.removeprefix("-- First run: ").split(";")) if "First run" in first else ():
            cursor.execute(setting)
        cursor.execute(sql)
        return saved([column[0] for column in cursor.description], cursor.fetchall())


def saved(header, rows):
    csv.writer(text := io.StringIO()).writerows([header, *rows])
    (path := fresh(".csv")).write_text(text.getvalue(), "utf-8")
    return str(path)


def sqlite_connection(source):
    return sqlite3.connect(source.split(":")[1])
