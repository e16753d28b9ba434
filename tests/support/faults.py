"""Running tieout as a process under real limits, with a temporary folder in which to see what it leaves."""

import os
import resource
import select
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

TIEOUT = [sys.executable, "-m", "tieout"]
SCRATCH = Path("scratch")


@contextmanager
def started(*arguments, limits=None, **streams):
    """`limits` are those of setrlimit, such as {"FSIZE": 1000}. Past that size, a write fails as on a full disk."""

    def restrict():
        for name, limit in (limits or {}).items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    SCRATCH.mkdir(exist_ok=True)
    environment = os.environ | {"TMPDIR": str(SCRATCH.absolute()), "TIEOUT_DEBUG": ""}
    environment |= {"PYTHONDONTWRITEBYTECODE": "1"} if "FSIZE" in (limits or ()) else {}  # it would be kept cut short
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    command = [*TIEOUT, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, preexec_fn=restrict, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    """Its exit code and all that it said, which must be no crash. It must have left nothing."""
    said = "".join(filter(None, process.communicate(timeout=120)))
    assert "Traceback" not in said
    assert "a fault in tieout" not in said
    assert [*SCRATCH.iterdir(), *Path().rglob("*.part")] == []
    return process.returncode, said


def run(*arguments, **how):
    with started(*arguments, **how) as process:
        return ended(process)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextmanager
def files_up_to(size):
    """In this process, which is much quicker than starting one."""
    before, compiling = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        sys.dont_write_bytecode = compiling


@pytest.fixture
def scratch(monkeypatch):
    """The temporary folder of this process, which must be empty afterwards."""
    SCRATCH.mkdir(exist_ok=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder := SCRATCH.absolute()))
    yield folder
    assert [*folder.glob("*"), *folder.parent.rglob("*.part")] == []


class Relay(socketserver.ThreadingTCPServer):
    """It stands before a server on loopback. After `passes` messages from clients, nothing gets through any more."""

    daemon_threads = True

    def __init__(self, port, passes=float("inf")):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.messages = self.server_address[1], 0
        self._behind, self._passes, self._ended = port, passes, threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._behind)) as server:
            while said := (sender := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                self.messages += sender is client
                if self.messages > self._passes:
                    self._ended.wait()
                    return
                (server if sender is client else client).sendall(said)
