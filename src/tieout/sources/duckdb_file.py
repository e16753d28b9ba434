"""A table, view or SELECT in a DuckDB file, attached read-only."""

from pathlib import Path

import duckdb

from tieout.engine import Engine
from tieout.engine.sql import commas, identifier, literal
from tieout.model.errors import TieoutError, unknown
from tieout.sources.table import Spec, Table, table_or_query, typed_table

SETTINGS = ("table", "query")
parse = table_or_query


def open_table(spec: Spec, engine: Engine) -> Table:
    path = spec.existing_file().resolve()
    engine.watch(path)
    database = _attach(path, engine)
    if query := spec.settings.get("query"):
        return _uncollated(engine, _evaluated(query, database, path, engine))
    schema, name, kind = _find(spec, database, engine)
    qualified = f"{identifier(schema)}.{identifier(name)}"
    if kind == "VIEW":
        return _uncollated(engine, _evaluated(f"from {qualified}", database, path, engine))
    table = _uncollated(engine, f"{database}.{qualified}")
    keys = engine.rows(
        "select constraint_column_names from duckdb_constraints() where constraint_type = 'PRIMARY KEY' and"
        f" (database_name, schema_name, table_name) = ({commas(map(literal, (database, schema, name)))})"
    )
    table.primary_key = tuple(keys[0][0]) if keys else ()
    return table


def _attach(path: Path, engine: Engine) -> str:
    if known := engine.rows(f"select database_name from duckdb_databases() where path = {literal(str(path))}"):
        return str(known[0][0])
    database = engine.name("database")
    engine.run(f"attach {literal(str(path))} as {database} (read_only, type duckdb)")
    return database


def _find(spec: Spec, database: str, engine: Engine) -> tuple[str, str, str]:
    tables = engine.rows(
        "select table_schema, table_name, table_type from information_schema.tables"
        f" where table_catalog = {literal(database)} order by all"
    )
    names = [name if schema == "main" else f"{schema}.{name}" for schema, name, _ in tables]
    if not (wanted := spec.settings.get("table")):
        raise TieoutError(f"name a table, as in duckdb:{spec.target}:TABLE; there are: {', '.join(names)}")
    for short, (schema, name, kind) in zip(names, tables, strict=True):
        spellings = (short, f"{schema}.{name}", f"{spec.path.stem}.{schema}.{name}")
        if {wanted.casefold(), wanted.replace('"', "").casefold()} & set(map(str.casefold, spellings)):
            return schema, name, kind
    raise unknown("table", wanted, names, place=str(spec.target))


def _evaluated(query: str, database: str, path: Path, engine: Engine) -> str:
    """Run a query once, with the file under its usual name, by which its views may refer to it.

    It has that name only meanwhile: the other side's file may well be called the same.
    """
    statements = engine.connection.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise TieoutError("a source's query must be a single SELECT")
    usual = path.name.partition(".")[0]
    usual = identifier(usual) if usual.lower() not in ("", "main", "memory", "system", "temp") else engine.name("file")
    engine.run(f"alter database {database} set alias to {usual}; use {usual}")
    table, _ = engine.store("query", statements[0].query)
    engine.run(f"use memory; alter database {usual} set alias to {database}")
    return table


def _uncollated(engine: Engine, relation: str) -> Table:
    """A collation such as NOCASE stays with a column through every cast, and would decide equality."""
    described = engine.describe(relation)
    plain = (f"decode(encode(#{n}))" if type == "VARCHAR" else f"#{n}" for n, (_, type) in enumerate(described, 1))
    selected = commas(f"{value} as c{n}" for n, value in enumerate(plain))
    return typed_table(engine, "duckdb", f"(select {selected} from {relation})", [name for name, _ in described])
