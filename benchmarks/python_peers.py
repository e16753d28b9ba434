"""diffly and datacompy as commands: python_peers.py TOOL BEFORE AFTER [KEY]. Exit code 1 means they differ.

Both compare Polars frames, so each format is read in the quickest way that Polars offers.
"""

import sys
import traceback
from pathlib import Path

import polars as pl


def read(path, *, dates=False):
    kind = Path(path.removesuffix(".gz")).suffix
    if kind == ".csv":
        return pl.scan_csv(path, try_parse_dates=dates)
    if kind == ".sqlite":
        return pl.read_database_uri("select * from orders", f"sqlite:///{path}", engine="adbc").lazy()
    if kind == ".duckdb":
        import duckdb

        return duckdb.connect(path, read_only=True).table("orders").pl().lazy()
    return {".jsonl": pl.scan_ndjson, ".json": pl.read_json, ".xlsx": pl.read_excel}.get(kind, pl.scan_parquet)(path)


def are_same(tool, before, after, key):
    if tool == "diffly":
        import diffly

        comparison = diffly.compare_frames(before, after, primary_key=key or None)
        print(comparison.summary())
        return comparison.equal()
    import datacompy

    comparison = datacompy.PolarsCompare(before.collect(), after.collect(), key or before.collect_schema().names())
    print(comparison.report())
    return comparison.matches()


def main():
    tool, *paths = sys.argv[1:4]
    before, after = (read(path, dates=paths[1].endswith(".parquet") and path != paths[1]).lazy() for path in paths)
    if Path(paths[0]).suffix != Path(paths[1]).suffix:  # they would report each type that differs
        wanted, had = after.collect_schema(), before.collect_schema()
        times = [name for name, type in wanted.items() if type == pl.Datetime and had[name] == pl.String]
        before = before.with_columns(pl.col(times).str.to_datetime()).cast(wanted)
    return 0 if are_same(tool, before, after, sys.argv[4:]) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:  # Python's own exit code would pass for a difference
        traceback.print_exc()
        sys.exit(2)
