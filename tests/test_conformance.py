"""Every type at its edges, between every two engines, by every strategy."""

from itertools import combinations_with_replacement

import conformance
import pytest
from conformance import CHANGED, ROWS, check_edges

from tieout.diff.servers import checksums

ENGINES = {"postgres": conformance.POSTGRES, "mariadb": conformance.MARIADB}


@pytest.fixture(scope="module")
def edges(request):
    """An engine's tables: the edges, a copy of them in another order, and each of them changed."""
    made = {}

    def of(name):
        if name not in made:
            engine, dialect = request.getfixturevalue(name), ENGINES[name]
            versions = (dialect.rows(ROWS), dialect.rows(ROWS)[::-1], dialect.rows(CHANGED))
            made[name] = [engine.table(dialect.declaration(), *rows) for rows in versions]
        return made[name]

    return of


@pytest.mark.parametrize(("first", "second"), list(combinations_with_replacement(ENGINES, 2)))
def test_edges(edges, first, second, monkeypatch):
    monkeypatch.setattr(checksums, "FEW_ROWS", 0)
    monkeypatch.setattr(checksums, "MOST_DIRTY_SHARE", 1)
    strategies = ["auto", "stream", *["checksum"] * (first == second)]
    check_edges(edges(first)[0], *edges(second)[1:], strategies, "in-database" if first == second else "checksum")
