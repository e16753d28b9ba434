"""Installs examples/database_plugin, which tieout knows of only through its entry point."""

import itertools
import tomllib
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from tieout.sources import registry

FOLDER = Path(__file__).parents[2] / "examples/database_plugin"
_numbers = itertools.count()


@contextmanager
def installed(site):
    """Install the example in the folder `site`, and give a `Duck` to make tables in."""
    project = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]
    with entry_points(site, project["name"], project["entry-points"]) as patch:
        patch.syspath_prepend(FOLDER)
        yield Duck(site / "shop.duckdb")


@contextmanager
def entry_points(site, package, groups):
    """Record a package's entry points in the folder `site` as pip would, and put that folder on the path."""
    (record := site / f"{package.replace('-', '_')}-1.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    lines = [line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))]
    (record / "entry_points.txt").write_text("\n".join(lines))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(site)
            registry.plugin_modules.cache_clear()
            yield patch
    finally:
        registry.plugin_modules.cache_clear()


class Duck:
    """Makes tables in the file that the plug-in reads."""

    def __init__(self, path):
        self.path = path

    def table(self, declaration, *rows):
        name = f"t{next(_numbers)}"
        with duckdb.connect(self.path) as database:
            database.execute(f"create table {name} ({declaration})")
            database.execute(f"insert into {name} values {', '.join(f'({row})' for row in rows)}")
        return f"duck:///{self.path}::{name}"
