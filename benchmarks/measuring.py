"""Timing whole processes, tieout's beside its peers', and printing the ratios."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tables import DATA

TIEOUT = Path(sys.executable).with_name("tieout")
PATIENCE_SECONDS = 600
_ROUNDS = 5
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program is compiled once, as the peers are
_ENOUGH_SECONDS = 15  # a command that has had this much time in all is not run again


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: int
    code: int


def peers(name, *packages):
    """The programs of an environment of the peers' own, as their pins differ from ours."""
    folder = DATA / name
    if not (folder / "ready").exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run(
            ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, *packages], check=True
        )
        (folder / "ready").touch()
    return folder / "bin"


def run(command, patience=PATIENCE_SECONDS):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    watchdog = threading.Timer(patience, process.kill)
    watchdog.start()
    _, status, usage = os.wait4(process.pid, 0)
    watchdog.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    kilobytes = usage.ru_maxrss // (1024 if sys.platform == "darwin" else 1)
    return Run(time.perf_counter() - started, kilobytes // 1024, process.returncode)


def race(commands, patience=PATIENCE_SECONDS, enough=_ENOUGH_SECONDS):
    """The best run of each command. They take turns, so that a slow minute hits them alike."""
    runs = {name: [] for name in commands}
    for _ in range(_ROUNDS):
        for name, command in commands.items():
            if sum(each.seconds for each in runs[name]) < enough:
                runs[name].append(run(command, patience))
    return {name: min(each, key=lambda run: run.seconds) for name, each in runs.items()}


def report(work, results, expected_code, patience=PATIENCE_SECONDS):
    """One line for each tool. One that gave the wrong answer, or none, gets no ratio."""
    ours = results["tieout"]
    for name, result in results.items():
        ratio = "" if name == "tieout" else f"{ours.seconds / result.seconds:.2f}x"
        stopped = result.code == -signal.SIGKILL and result.seconds >= patience
        if stopped:
            ratio = f"under {ratio}"
        elif result.code != expected_code:
            ratio = f"exit code {result.code}"
        print(
            f"| {work} | {name} | {'over ' * stopped}{result.seconds:.2f} s | {result.megabytes:,} MB | {ratio} |",
            flush=True,
        )


def print_header():
    if os.getloadavg()[0] > 1:
        print("The machine is busy. Run this and its servers under `chrt -r 1`; nice is not enough.", file=sys.stderr)
    print("| work | tool | time | peak memory | tieout's time as a share |\n|---|---|---|---|---|")
