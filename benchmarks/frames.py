"""Each tool's best seconds on the same frames, in one process: frames.py BEFORE.parquet AFTER.parquet"""

import io
import json
import sys
import time
from contextlib import redirect_stdout
from functools import partial

import datacompy
import pandas as pd
import pipeverify
import polars as pl
import pyarrow.parquet as pq
from python_peers import are_same

import tieout

KEY = ["order_id"]


def best(compare):
    times = []
    while len(times) < 5 and sum(times) < 2:
        started = time.perf_counter()
        with redirect_stdout(io.StringIO()):
            assert not compare()
        times.append(time.perf_counter() - started)
    return min(times)


def ours(before, after):
    return tieout.verify(before, after, key=KEY).verdict == "pass"


def in_polars(tool, convert, before, after):
    return are_same(tool, convert(before).lazy(), convert(after).lazy(), KEY)


def datacompy_pandas(before, after):
    comparison = datacompy.PandasCompare(before, after, KEY)
    print(comparison.report())
    return comparison.matches()


def pipeverify_pandas(before, after):
    return not pipeverify.verify(before, after, key=KEY).findings


def read_pandas(path):
    """With the types that pandas has of its own, as a frame of Python's decimals and dates is rare."""
    return pd.read_parquet(path).astype({"amount": float, "order_date": "datetime64[us]"})


LIBRARIES = {
    "paths": (str, {}),
    "Polars": (pl.read_parquet, {tool: partial(in_polars, tool, pl.DataFrame) for tool in ("diffly", "datacompy")}),
    "Arrow": (pq.read_table, {tool: partial(in_polars, tool, pl.from_arrow) for tool in ("diffly", "datacompy")}),
    "pandas": (
        read_pandas,
        {
            "diffly": partial(in_polars, "diffly", pl.from_pandas),
            "datacompy": datacompy_pandas,
            "pipeverify": pipeverify_pandas,
        },
    ),
}

if __name__ == "__main__":
    found = {}
    for library, (read, peers) in LIBRARIES.items():
        frames = [read(path) for path in sys.argv[1:3]]
        found[library] = {tool: best(partial(each, *frames)) for tool, each in {"tieout": ours, **peers}.items()}
    print(json.dumps(found))
