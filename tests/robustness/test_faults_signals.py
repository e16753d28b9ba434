"""Signals at each stage, and streams that nobody reads."""

import os
import signal
import subprocess
from pathlib import Path

import httpx
import pyarrow as pa
import pytest
from support.faults import SCRATCH, TIEOUT, ended, run, started, wait_until
from support.helpers import duck, parquet, text_file

from tieout.jobs.loads import SAMPLE_FILE

pytestmark = pytest.mark.slow

INTERRUPTED = (2, "tieout: interrupted\n")
ENDLESS = "select count(distinct range % 7) from range(1_000_000_000_000)"


def at_work(folders=1):
    wait_until(lambda: len(list(SCRATCH.iterdir())) >= folders)


@pytest.mark.parametrize(
    ("sent", "command"),
    [
        (signal.SIGHUP, "compare {0} {0}"),
        (signal.SIGINT, "totals {} --sum v"),
        (signal.SIGTERM, "snapshot {} -o s.tieout"),
        (signal.SIGHUP, "load {} sqlite:shop.db:t --contract c.yml"),
    ],
)
def test_a_signal_while_a_source_is_spooled(sent, command):
    os.mkfifo("slow.csv")
    Path("c.yml").write_text("key: [id]\ncolumns: {id: {type: integer}}")
    with started(*command.format("slow.csv").split()) as process, Path("slow.csv").open("w"):
        process.send_signal(sent)
        process.send_signal(sent)
        assert ended(process) == INTERRUPTED
    assert sorted(path.name for path in Path().iterdir()) == ["c.yml", "scratch", "slow.csv"]


def test_a_signal_with_workers_of_which_one_is_stuck():
    os.mkfifo("slow.csv")
    endless = duck("", ENDLESS)
    tables = [f"- {{name: t{n}, before: '{each}', after: '{each}'}}\n" for n, each in enumerate(["slow.csv", endless])]
    Path("tieout.yml").write_text("tables:\n" + "".join(tables))
    with started("run", "-j", "2") as process, Path("slow.csv").open("w"):
        at_work(2)
        process.send_signal(signal.SIGINT)
        assert ended(process) == INTERRUPTED


def test_a_signal_while_rows_are_written_leaves_the_earlier_ones():
    sides = [parquet({"id": range(300_000), "v": pa.repeat(text * 50, 300_000)}) for text in "ab"]
    Path("rows.csv").write_text("earlier")
    with started("compare", *sides, "-k", "id", "--no-causes", "--rows-out", "rows.csv") as process:
        wait_until(lambda: list(Path().glob(".rows.csv*")) or process.poll() is not None)
        process.terminate()
        code, _ = ended(process)
    # On a busy machine the signal may come late, and then the file is whole.
    assert (code, Path("rows.csv").read_text().count("\n")) in [(2, 0), (2, 300_001), (1, 300_001)]


def test_nohup_is_obeyed():
    os.mkfifo("slow.csv")
    command = ["nohup", *TIEOUT, "compare", "slow.csv", text_file("id\n1\n")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        with Path("slow.csv").open("w") as pipe:
            process.send_signal(signal.SIGHUP)
            pipe.write("id\n1\n")
        assert b"PASS" in process.stdout.read()


def test_the_page_outlives_a_full_disk_and_a_broken_upload_and_ends_on_a_hangup():
    with started("serve", "--port", "0", limits={"FSIZE": 300_000}) as process:
        with httpx.Client(base_url=process.stdout.readline().split()[2], timeout=100, trust_env=False) as client:

            def upload(name, content):
                return client.post("/api/loads", files={"file": (name, content)})

            for size in (500_000, 2_000_000):  # the framework holds the first in memory
                full = upload("a.csv", b"x" * size)
                assert (full.status_code, "cannot store the upload" in full.text) == (507, True)
            broken = upload("march.parquet", Path(parquet({"id": [1]})).read_bytes()[:-20])
            assert (broken.status_code, "march.parquet" in broken.text, "scratch" in broken.text) == (422, True, False)
            assert upload("a.csv", SAMPLE_FILE.read_bytes()).status_code == 200
        process.send_signal(signal.SIGHUP)
        assert ended(process) == (0, "")


def test_the_mcp_server_ends_though_its_client_stays():
    with started("mcp", stdin=subprocess.PIPE) as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert process.stdout.readline()
        process.terminate()
        process.wait(100)
        assert ended(process) == INTERRUPTED


@pytest.mark.parametrize("arguments", [["compare", "absent.csv", "absent.csv"], ["compare", "--no-such-option"]])
def test_an_error_that_nobody_hears_is_still_exit_2(arguments):
    unread, pipe = os.pipe()
    os.close(unread)
    assert run(*arguments, stderr=pipe) == (2, "")
    os.close(pipe)


def test_with_both_streams_closed_the_exit_code_is_the_verdict():
    table = parquet({"id": [1]})
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *TIEOUT, "compare", table, table]).returncode == 0


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_the_command_loads(sent):
    Path("click.py").write_text(f"import os; os.kill(os.getpid(), {sent:d})")  # it is found before the real one
    assert run("--help") == INTERRUPTED


def test_a_driver_that_hangs_on_the_way_out_is_left():
    Path("duckdb.py").write_text("import atexit, time; atexit.register(time.sleep, 600); raise OSError('no engine')")
    assert run("compare", "a.csv", "b.csv") == (2, "tieout: no engine\n")


def test_a_signal_is_not_raised_within_a_library_that_loads():
    Path("duckdb.py").write_text(
        "import os, time\ntry: os.kill(os.getpid(), 2); time.sleep(600)\nexcept KeyboardInterrupt: os.abort()"
    )
    assert run("compare", "a.csv", "b.csv", limits={"CORE": 0}) == INTERRUPTED
