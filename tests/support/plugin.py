"""The database of examples/database_plugin, which tieout knows of only through its entry point."""

import itertools
import tomllib
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from tieout.databases import registry

FOLDER = Path(__file__).parents[2] / "examples/database_plugin"
_numbers = itertools.count()


@contextmanager
def installed(site):
    """As pip would leave it."""
    project = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]
    (record := site / "tieout_duck-1.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
    ((group, points),) = project["entry-points"].items()
    (record / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, points.items())]))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.syspath_prepend(FOLDER)
        registry._plugin_modules.cache_clear()
        yield Duck(site / "shop.duckdb")
    registry._plugin_modules.cache_clear()


class Duck:
    def __init__(self, path):
        self.path = path

    def table(self, declaration, *rows):
        name = f"t{next(_numbers)}"
        with duckdb.connect(self.path) as database:
            database.execute(f"create table {name} ({declaration})")
            database.execute(f"insert into {name} values {', '.join(f'({row})' for row in rows)}")
        return f"duck:///{self.path}::{name}"
