"""The time of a 200-model dbt project, of an MCP call, and of start-up.

uv run python benchmarks/integrations.py [dbt] [mcp] [startup]
"""

import json
import os
import subprocess
import sys
import time
from statistics import median

import anyio
import duckdb
from mcp import Client, StdioServerParameters
from measuring import TIEOUT, peers, print_header, race, report
from tables import DATA

MODELS, CHAIN, ROWS = 200, 10, 10_000
PROJECT = DATA / "dbt-200"
ROOT = f"select n as id, n % 50 as store, (n * 37 % 9000 * 0.01)::decimal(12, 2) as amount from range({ROWS}) t(n)"


def build_project():
    """20 chains of 10 tables below one. The change touches that one, and alters the rows of one chain."""
    dbt = peers("dbt", "dbt-core<1.12", "dbt-duckdb") / "dbt"
    (models := PROJECT / "models").mkdir(parents=True, exist_ok=True)
    settings = {"name": "wide", "profile": "wide", "flags": {"send_anonymous_usage_stats": False}}
    settings["models"] = {"+materialized": "table", "+unique_key": "id"}
    outputs = {name: {"type": "duckdb", "path": f"{name}.duckdb"} for name in ("prod", "ci")}
    (PROJECT / "dbt_project.yml").write_text(json.dumps(settings))
    (PROJECT / "profiles.yml").write_text(json.dumps({"wide": {"target": "ci", "outputs": outputs}}))
    (models / "m0.sql").write_text(ROOT)
    for n in range(1, MODELS):
        (models / f"m{n}.sql").write_text(f"select * from {{{{ ref('m{n - 1 if n % CHAIN else 0}') }}}}")
    subprocess.run([dbt, "run", "-q", "--target", "prod", "--target-path", "prod-state"], cwd=PROJECT, check=True)
    (models / "m0.sql").write_text(f"-- reworded\n{ROOT}")
    (models / f"m{CHAIN}.sql").write_text("select * from {{ ref('m0') }} where store <> 7")
    subprocess.run([dbt, "run", "-q"], cwd=PROJECT, check=True)
    # The peer has no such command, so it gets the same tables in a config.
    sides = {"before": "prod", "after": "ci"}
    tables = [{side: f"duckdb:{db}.duckdb:m{n}" for side, db in sides.items()} | {"key": "id"} for n in range(MODELS)]
    (PROJECT / "pipeverify.yml").write_text(json.dumps({"tables": tables}))


def dbt_project(peer):
    if not (PROJECT / "pipeverify.yml").exists():
        build_project()
    os.chdir(PROJECT)
    commands = {
        "tieout": [TIEOUT, "dbt", "--state", "prod-state", "--target", "ci", "--against", "prod"],
        "pipeverify": [peer, "run", "--fail-on", "review"],
    }
    report(f"{MODELS} dbt models of {ROWS:,} rows, {CHAIN} differ", race(commands), 1)


async def call_seconds(before, after):
    arguments = {"before": before, "after": after, "key": ["id"]}
    times = []
    async with Client(StdioServerParameters(command=str(TIEOUT), args=["mcp", str(DATA / "mcp")])) as client:
        for _ in range(5):
            started = time.perf_counter()
            answer = await client.call_tool("compare_tables", arguments)
            times.append(time.perf_counter() - started)
            assert answer.structured_content["verdict"] == "review"
    return median(times)


def mcp_calls(peer):
    (folder := DATA / "mcp").mkdir(exist_ok=True)
    for rows in (1000, 1_000_000):
        table = duckdb.sql(ROOT.replace(f"range({ROWS})", f"range({rows})"))
        table.write_parquet(str(folder / f"a{rows}.parquet"))
        table.select("* replace (amount + (id % 1000 = 0)::int as amount)").write_parquet(
            str(folder / f"b{rows}.parquet")
        )
        pair = [str(folder / f"{side}{rows}.parquet") for side in "ab"]
        ours = anyio.run(call_seconds, *pair)
        theirs = race({"peer": [peer, "compare", *pair, "-k", "id"]})["peer"].seconds  # it has no MCP server
        print(f"| MCP call, {rows:,} rows | tieout | {ours:.3f} s | | |")
        print(f"| MCP call, {rows:,} rows | pipeverify compare | {theirs:.3f} s | | {ours / theirs:.2f}x |", flush=True)


def startup(peer):
    report("--help", race({"tieout": [TIEOUT, "--help"], "pipeverify": [peer, "--help"]}), 0)


if __name__ == "__main__":
    parts = {"dbt": dbt_project, "mcp": mcp_calls, "startup": startup}
    pipeverify = peers("pipeverify", "pipeverify==0.2.2") / "pipeverify"
    print_header()
    for name in sys.argv[1:] or parts:
        parts[name](pipeverify)
