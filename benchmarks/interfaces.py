"""One job through each interface, beside the command line, and data frames beside diffly and datacompy.

uv run benchmarks/interfaces.py [ROWS]

The job is orders in Parquet, with 0.1% changed; for the upload page, it is a load of their CSV file.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
import httpx
from load import CONTRACT
from mcp import Client, StdioServerParameters
from measuring import TIEOUT, race, run
from shape_tables import written
from shapes import peer_programs

ROUNDS = 3


def show(interface, ours, other, theirs):
    print(f"| {interface} | {ours:.3f} s | {other} | {theirs:.3f} s | {ours / theirs:.2f}x |", flush=True)


def seconds(command):
    best = race({"it": command}, enough=3)["it"]
    if best.code != 1:
        sys.exit(f"exit code {best.code}: {command}")
    return best.seconds


def by_config(before, after, folder, **more):
    table = {"before": str(before), "after": str(after), "key": "order_id", **more}
    (config := folder / "tieout.yml").write_text(json.dumps({"tables": [table]}))
    return seconds([TIEOUT, "run", "-c", config, "--fail-on", "review"])


async def by_mcp(before, after):
    arguments, times = {"before": str(before), "after": str(after), "key": ["order_id"]}, []
    async with Client(StdioServerParameters(command=str(TIEOUT), args=["mcp", str(before.parent)])) as client:
        for _ in range(ROUNDS):
            started = time.perf_counter()
            answer = await client.call_tool("compare_tables", arguments)
            times.append(time.perf_counter() - started)
            assert answer.structured_content["verdict"] != "pass"
    return min(times)


def by_upload(file, folder):
    (contract := folder / "orders.yml").write_text(CONTRACT)
    loaded = run([TIEOUT, "load", file, f"duckdb:{folder / 'loaded'}:orders", "--contract", contract])
    assert loaded.code == 0
    command = [TIEOUT, "serve", f"duckdb:{folder / 'served'}:orders", "--contract", contract, "--port", "0"]
    with subprocess.Popen([*command, "--max-upload", "2000"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if word.startswith("http"))
            with file.open("rb") as stream:
                started = time.perf_counter()
                httpx.post(f"{url}api/loads", files={"file": stream}, timeout=600, trust_env=False).raise_for_status()
            show("upload page", time.perf_counter() - started, "tieout load", loaded.seconds)
        finally:
            server.terminate()


if __name__ == "__main__":
    rows, programs = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, peer_programs()
    versions = ("before", "after" if rows >= 5000 else "all-changed")  # 0.1% of a few may be none
    pair = [written("orders", rows, version, "parquet", programs).resolve() for version in versions]
    print("| interface | time | beside | its time | tieout's time as a share |\n|---|---|---|---|---|")
    plain = seconds([TIEOUT, "compare", *pair, "--key", "order_id"])
    with tempfile.TemporaryDirectory() as scratch:
        show("tieout run", by_config(*pair, Path(scratch)), "tieout compare", plain)
        tolerances = {"amount": {"absolute": 0.01}, "weight": {"relative": 0.001}, "email": {"ignore_case": True}}
        show("with tolerances", by_config(*pair, Path(scratch), tolerances=tolerances), "tieout compare", plain)
        show("MCP call", anyio.run(by_mcp, *pair), "tieout compare", plain)
        by_upload(written("orders", rows, "before", "csv", programs), Path(scratch))
    timed = [programs / "python", Path(__file__).with_name("frames.py"), *pair]
    times = json.loads(subprocess.run(timed, stdout=subprocess.PIPE, check=True).stdout)
    show("verify, paths", times.pop("paths")["tieout"], "tieout compare", plain)
    for library, found in times.items():
        for peer in sorted(found.keys() - {"tieout"}):
            show(f"verify, {library}", found["tieout"], peer, found[peer])
