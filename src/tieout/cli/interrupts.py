"""Ctrl-C and SIGTERM, which must also end work that never returns to Python."""

import os
import signal
import socket
import sys
import threading
import time
from types import FrameType

_PATIENCE_SECONDS = 0.7


def listen(exit_code: int) -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())
    threading.Thread(target=_watch, args=(heard, exit_code), daemon=True).start()


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _watch(signals: socket.socket, exit_code: int) -> None:
    """Python runs a handler only between its own steps, and a query or a driver can be one long step."""
    while True:
        if signals.recv(1)[0] not in (signal.SIGINT, signal.SIGTERM) or "tieout.engine" not in sys.modules:
            continue
        from tieout.engine import running

        engines = running.copy()
        for engine in engines:
            engine.interrupt()
        time.sleep(_PATIENCE_SECONDS)
        if engines & running:
            for engine in running.copy():
                engine.remove_folder()
            os.write(sys.stderr.fileno(), b"tieout: interrupted\n")
            os._exit(exit_code)
