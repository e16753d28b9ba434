"""A database of each kind to load into, and to look into without tieout."""

import sqlite3
import uuid
from contextlib import closing

import duckdb

from support.helpers import fresh

KINDS = ("sqlite", "duckdb", "postgres")


class Database:
    """Empty at first. `target` names its table t."""

    def __init__(self, kind, request):
        self.kind = kind
        if kind == "postgres":
            self.server, self.schema = request.getfixturevalue("postgres"), f"load_{uuid.uuid4().hex}"
            if not self.server.run("select 1 from pg_database where datname = 'loads'"):
                self.server.run("create database loads")
            self.server.run(f"create schema {self.schema}", database="loads")
            self.target = f"postgresql://admin@127.0.0.1:{self.server.port}/loads::{self.schema}.t"
        else:
            self.path = fresh(".db")
            self.target = f"{kind}:{self.path}:t"

    def run(self, *statements):
        """Gives the last statement's rows."""
        if self.kind == "postgres":
            session = f"set search_path = {self.schema}; set datestyle = iso; set timezone = utc"
            return self.server.run(session, *statements, database="loads")
        opened = duckdb.connect(self.path) if self.kind == "duckdb" else sqlite3.connect(self.path)
        with closing(opened) as connection:
            found = [connection.execute(statement).fetchall() for statement in statements]
            connection.commit()
        return found[-1]

    def rows(self, columns="*"):
        return sorted(tuple(map(str, row)) for row in self.run(f"select {columns} from t"))
