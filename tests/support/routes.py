"""The ways that the engine has for large tables, opened to small ones."""

from tieout.databases.sqlite import ranges
from tieout.diff import columnwise, digit_patterns, keys, multiset
from tieout.diff.strategies import raw_hashes, row_hashes
from tieout.sources import delimited, json_records
from tieout.sources.delimited import by_block
from tieout.sources.json_records import in_blocks

ROUTES = ("small", "large", "everything")


def take(route, monkeypatch):
    if route != "small":
        monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
        monkeypatch.setattr(by_block, "BLOCK_BYTES", 1 << 12)
        monkeypatch.setattr(json_records, "LARGE_BYTES", 0)
        monkeypatch.setattr(in_blocks, "BLOCK_BYTES", 1 << 12)
        monkeypatch.setattr(raw_hashes, "LEAST_BYTES", 1)
        monkeypatch.setattr(digit_patterns, "LEAST_ROWS", 0)
        monkeypatch.setattr(ranges, "FIRST_ROWS", 1)
        monkeypatch.setattr(columnwise, "LEAST_COLUMNS", 2 if route == "large" else 1000)
        monkeypatch.setattr(multiset, "LEAST_ROWS_FOR_TWINS", 1)
        monkeypatch.setattr(keys, "LEAST_ROWS_FOR_BITMAP", 0)
        monkeypatch.setattr(row_hashes, "LEAST_ROWS_FOR_BUCKETS", 0)
        monkeypatch.setattr(row_hashes, "MOST_DIRTY_SHARE", 1 if route == "large" else 0)


def watch(module, monkeypatch):
    """A list that gains, for each comparison, whether the module's `narrow` took it."""
    outcomes, narrow = [], module.narrow

    def watched(*arguments):
        outcomes.append(bool(found := narrow(*arguments)))
        return found

    monkeypatch.setattr(module, "narrow", watched)
    return outcomes
