"""tieout beside its peers on other shapes, formats and options than those of files.py.

uv run benchmarks/shapes.py [WORK ...] [--rows N ...] [--versions same after] [--only TOOL ...]

A shape with large rows gets a tenth or a twentieth as many.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from measuring import TIEOUT, peers, print_header, race, report
from shape_tables import written
from tables import DATA

FRAMES = ("diffly", "datacompy")
PEERS = ("venn", *FRAMES, "pipeverify")
LINE = ("l_orderkey", "l_linenumber")


@dataclass(frozen=True)
class Work:
    shape: str
    formats: tuple  # of before and after, or one for both
    against: tuple = PEERS
    fewer: int = 1
    key: tuple = ("order_id",)
    options: tuple = ()


def with_options(*options):
    return Work("orders", ("parquet",), ("tieout without them",), options=options)


WORK = {
    "lineitem": Work("lineitem", ("parquet",), key=LINE),
    "lineitem-csv": Work("lineitem", ("csv",), key=LINE),
    "long-text": Work("long-text", ("parquet",), fewer=10),
    "long-text-csv": Work("long-text", ("csv",), fewer=10),
    "500-columns": Work("500-columns", ("parquet",), fewer=20),
    "500-columns-csv": Work("500-columns", ("csv",), fewer=20),
    "csv": Work("orders", ("csv",)),
    "flat-jsonl": Work("orders", ("jsonl",)),
    "nested-jsonl": Work("nested", ("jsonl",), PEERS[1:]),  # venn compares no nested values
    "nested-json": Work("nested", ("json",), PEERS[1:]),
    "nested-parquet": Work("nested", ("parquet",), PEERS[1:]),
    "nested-jsonl-parquet": Work("nested", ("jsonl", "parquet"), FRAMES),
    "small-files": Work("orders", ("folder",), PEERS[:3]),
    "one-key": Work("one-key", ("parquet",), ("venn", "datacompy", "pipeverify")),  # diffly refuses it
    "workbook": Work("orders", ("xlsx",), FRAMES, fewer=10),
    "sqlite": Work("orders", ("sqlite",), FRAMES),
    "duckdb": Work("orders", ("duckdb",), PEERS[1:]),
    "gzip": Work("orders", ("csv.gz",)),
    "csv-parquet": Work("orders", ("csv", "parquet"), PEERS[:3]),
    "csv-sqlite": Work("orders", ("csv", "sqlite"), FRAMES),
    "rows-out": with_options("--rows-out", DATA / "rows.csv"),
    "html-out": with_options("--html-out", DATA / "report.html"),
    "where": with_options("--where", "region <> 'EU' and order_date >= '2024-02-01'"),
    "source": with_options("--source", "{before}"),
}


def peer_programs():
    """With tieout too, for frames.py."""
    readers = ("fastexcel==0.22.0", "adbc-driver-sqlite==1.13.0", "tpchgen-cli==4.0.0")
    readers += (f"--editable={Path(__file__).parent.parent}",)
    return peers("shape-peers", "venn-bin==0.1.1", "diffly==1.6.0", "datacompy==1.1.0", "pipeverify==0.2.2", *readers)


def commands(work, rows, version, programs):
    files = [
        written(work.shape, rows // work.fewer, each, format, programs)
        for each, format in (("before", work.formats[0]), (version, work.formats[-1]))
    ]
    named = [f"{f.suffix[1:]}:{f}:orders" if f.suffix in (".sqlite", ".duckdb") else f for f in files]
    key = ["--key", ",".join(work.key)]
    script = [programs / "python", Path(__file__).with_name("python_peers.py")]
    every = {
        "tieout": [TIEOUT, "compare", *named, *key, *(str(each).format(before=files[0]) for each in work.options)],
        "tieout without them": [TIEOUT, "compare", *named, *key],
        "venn": [programs / "venn", *files, *key, *["--on-dup", "match"] * (work.shape == "one-key")],
        "diffly": [*script, "diffly", *files, *work.key],
        "datacompy": [*script, "datacompy", *files, *work.key],
        "pipeverify": [programs / "pipeverify", "compare", *named, *key, "--fail-on", "review"],
    }
    return {name: every[name] for name in ("tieout", *work.against)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="*", help=f"of: {', '.join(WORK)} (default: all)")
    parser.add_argument("--rows", nargs="*", type=int, default=[1000, 1_000_000])
    parser.add_argument("--versions", nargs="*", choices=["same", "after", "all-changed"], default=["same", "after"])
    parser.add_argument("--only", nargs="*", metavar="TOOL", help="the peers to run (default: all)")
    parser.add_argument("--enough", type=float, default=5, metavar="SECONDS", help="run no tool again after this")
    arguments = parser.parse_args()
    programs = peer_programs()
    print_header()
    for name in arguments.work or WORK:
        for rows in arguments.rows:
            few = rows // WORK[name].fewer < 5000  # of which 0.1% may be none
            for version in ("all-changed" if few and each == "after" else each for each in arguments.versions):
                every = commands(WORK[name], rows, version, programs)
                chosen = {t: c for t, c in every.items() if arguments.only is None or t in ("tieout", *arguments.only)}
                title = f"{name}, {rows // WORK[name].fewer:,} rows, {version}"
                report(title, race(chosen, enough=arguments.enough), expected_code=int(version != "same"))
