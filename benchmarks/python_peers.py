"""diffly and datacompy as commands: python_peers.py TOOL BEFORE AFTER [KEY]. Exit code 1 means they differ."""

import sys

import polars as pl

tool, *paths = sys.argv[1:4]
key = sys.argv[4:]
before, after = (pl.scan_csv(path) if path.endswith(".csv") else pl.scan_parquet(path) for path in paths)

if tool == "diffly":
    import diffly

    comparison = diffly.compare_frames(before, after, primary_key=key or None)
    print(comparison.summary())
    same = comparison.equal()
else:
    import datacompy

    comparison = datacompy.PolarsCompare(before.collect(), after.collect(), key or before.collect_schema().names())
    print(comparison.report())
    same = comparison.matches()
sys.exit(0 if same else 1)
