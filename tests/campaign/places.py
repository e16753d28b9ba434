"""The places where the campaign over circumstances keeps its tables: folders, databases and data frames."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from support.servers import READER


@dataclass
class Table:
    """Rows are mappings, and hold integers, text and None. `id` is unique until a fault doubles a row."""

    columns: list
    rows: list
    null_word: str = ""  # how a CSV file writes None

    def cells(self):
        return [tuple(row[column] for column in self.columns) for row in self.rows]

    def declaration(self, primary_key):
        types = ("text" if any(isinstance(row[name], str) for row in self.rows) else "bigint" for name in self.columns)
        unique = len({row["id"] for row in self.rows}) == len(self.rows)
        columns = [f'"{name}" {type}' for name, type in zip(self.columns, types, strict=True)]
        return ", ".join(columns + ["primary key (id)"] * (primary_key and unique))


@dataclass
class Contents:
    tables: dict
    other_files: dict = field(default_factory=dict)  # only a folder has them


class Folder:
    """A file for each table, or for Parquet now and then a subfolder of parts."""

    declares_key = can_change = False

    def __init__(self, name, kind, rng, servers):
        self.path, self.kind, self.ending = Path(name), kind, ""
        self.in_parts = kind == "parquet" and rng.random() < 0.25

    def whole(self):
        return str(self.path)

    def table(self, name):
        return str(self.path / f"{name}{self.ending}{'' if self.in_parts else '.' + self.kind}")

    def write(self, contents):
        shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir()
        for name, text in contents.other_files.items():
            (self.path / name).write_text(text)
        for name, table in contents.tables.items():
            getattr(self, f"_write_{self.kind}")(Path(self.table(name)), table)

    def _write_csv(self, path, table):
        with path.open("w", newline="") as file:
            rows = ([table.null_word if cell is None else cell for cell in row] for row in table.cells())
            csv.writer(file).writerows([table.columns, *rows])

    def _write_jsonl(self, path, table):
        path.write_text("".join(json.dumps({name: row[name] for name in table.columns}) + "\n" for row in table.rows))

    def _write_parquet(self, path, table):
        rows = pa.Table.from_pylist(table.rows).select(table.columns)
        if not self.in_parts:
            pq.write_table(rows, path)
            return
        path.mkdir()
        (path / "_SUCCESS").touch()
        for number, part in enumerate((rows[:3], rows[3:])):
            pq.write_table(part, path / f"part-{number}.parquet")

    def spoil(self, name):
        """Make a table unreadable, until the next `write`."""
        path = Path(self.table(name))
        (path / "part-0.parquet" if self.in_parts else path).write_bytes(b'id,a\n1,"\0{')


class DatabaseFile:
    def __init__(self, name, kind, rng, servers):
        self.kind, self.path, self.declares_key = kind, Path(f"{name}.{kind}"), rng.random() < 0.6
        self.can_change = kind == "sqlite"

    def whole(self):
        return f"{self.kind}:{self.path}"

    def table(self, name):
        return f"{self.whole()}:{name}"

    def _connect(self):
        return closing((sqlite3.connect if self.kind == "sqlite" else duckdb.connect)(self.path))

    def write(self, contents):
        self.path.unlink(missing_ok=True)
        with self._connect() as database:
            for name, table in contents.tables.items():
                database.execute(f'create table "{name}" ({table.declaration(self.declares_key)})')
                database.execute(f'insert into "{name}" values {_values(table)}')
            database.commit()

    def run(self, statement):
        with self._connect() as database:
            database.execute(statement)
            database.commit()


class Postgres:
    """A database on the server. Some of its tables may be materialized views."""

    kind, can_change = "postgres", True

    def __init__(self, name, kind, rng, servers):
        self.server, self.database = servers("postgres"), f"campaign_{name}"
        self.declares_key, self.materialized = rng.random() < 0.6, set()
        if not self.server.run(f"select 1 from pg_database where datname = '{self.database}'"):
            self.server.run(f"create database {self.database}")

    def whole(self):
        return self.server.url(self.database)

    def table(self, name):
        return f"{self.whole()}::{name}"

    def write(self, contents):
        statements = ["drop schema public cascade", "create schema public", f"grant usage on schema public to {READER}"]
        for name, table in contents.tables.items():
            if name in self.materialized:
                columns = ", ".join(f'"{column}"' for column in table.columns)
                statements.append(f'create materialized view "{name}" ({columns}) as values {_values(table)}')
            else:
                statements.append(f'create table "{name}" ({table.declaration(self.declares_key)})')
                statements.append(f'insert into "{name}" values {_values(table)}')
        self.server.run(*statements, f"grant select on all tables in schema public to {READER}", database=self.database)

    def run(self, statement):
        self.server.run(statement, database=self.database)

    def spoil(self, name):
        self.run(f'revoke select on "{name}" from {READER}')


class Frames:
    """pandas frames, with `id` as a column or as the labels of a nameless index."""

    kind, declares_key, can_change = "pandas", False, False

    def __init__(self, name, kind, rng, servers):
        self.id_is_index = False

    def write(self, contents):
        self._tables = contents.tables

    def table(self, name):
        table = self._tables[name]
        frame = pd.DataFrame(table.cells(), columns=table.columns).convert_dtypes()
        return frame.set_index(frame.pop("id").to_numpy("int64")) if self.id_is_index else frame


def _values(table):
    return ", ".join(f"({', '.join('null' if cell is None else repr(cell) for cell in row)})" for row in table.cells())


PLACES = {
    **dict.fromkeys(("csv", "parquet", "jsonl"), Folder),
    **dict.fromkeys(("sqlite", "duckdb"), DatabaseFile),
    "postgres": Postgres,
    "pandas": Frames,
}
