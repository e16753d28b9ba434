"""Waiting for servers: for as long as they work, but not for one that has stopped answering."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from typing import Protocol, TypeVar

from tieout.model.errors import TieoutError

CONNECT_SECONDS = 15
QUIET_SECONDS = 30  # after which a server is asked whether it is still there
MOST_UNANSWERED = 3
_CANCEL_SECONDS = 10
T = TypeVar("T")


class Server(Protocol):
    label: str
    loose_ends: list[Future[object]]  # calls that did not come back, under which it must not be closed

    def answers(self) -> bool: ...

    def cancel(self) -> None: ...

    def stop_if_interrupted(self) -> None: ...


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike a pool's thread, one that is stuck in a driver does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_time(work: Callable[[], object]) -> None:
    """For a driver that would wait, or try again, without end."""
    if not wait([future := in_background(work)], CONNECT_SECONDS).done:
        raise TimeoutError("timed out")
    future.result()


def together(calls: Sequence[tuple[Server, Callable[[], object]]]) -> None:
    """Each server works at the same time. An error in one, or Ctrl-C, stops them all."""
    statements = [_Statement(server, work) for server, work in calls]
    try:
        while True:
            done, pending = wait([each.future for each in statements], 0.1, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if not pending:
                return
            for each in statements:
                each.watch()
    finally:
        _stop(statements)


def result_of(server: Server, work: Callable[[], T]) -> T:
    """A call into the driver, which Ctrl-C or a silent server can end."""
    results: list[T] = []
    together([(server, lambda: results.append(work()))])
    return results[0]


def close_when_idle(loose_ends: list[Future[object]], close: Callable[[], object]) -> None:
    if loose_ends:
        in_background(lambda: (wait(loose_ends), close()))
    else:
        close()


class _Statement:
    """A slow statement and a server that hangs look alike, but only the first lets another connection in."""

    def __init__(self, server: Server, work: Callable[[], object]) -> None:
        self.server, self.future = server, in_background(work)
        self._since, self._unanswered = time.monotonic(), 0
        self._asking: Future[bool] | None = None
        self._cancelling: Future[object] | None = None

    @property
    def is_hopeless(self) -> bool:
        return self._unanswered >= MOST_UNANSWERED

    def watch(self) -> None:
        if self.future.done():
            return
        self.server.stop_if_interrupted()
        if self._asking and self._asking.done():
            self._unanswered = 0 if self._asking.result() else self._unanswered + 1
            self._asking, self._since = None, time.monotonic()
        if self.is_hopeless:
            raise TieoutError(f"{self.server.label}: the server has stopped answering")
        if not self._asking and time.monotonic() - self._since > QUIET_SECONDS:
            self._asking = in_background(self.server.answers)

    def cancel(self) -> None:
        """Again and again, as a request that comes before its statement is lost."""
        if not self.future.done() and (not self._cancelling or self._cancelling.done()):
            self._cancelling = in_background(self.server.cancel)

    def unfinished(self) -> list[Future[object]]:
        return [each for each in (self.future, self._cancelling) if each and not each.done()]


def _stop(statements: Sequence[_Statement]) -> None:
    deadline = time.monotonic() + _CANCEL_SECONDS
    try:
        while True:
            for each in statements:
                each.cancel()
            awaited = [future for each in statements if not each.is_hopeless for future in each.unfinished()]
            if not awaited or time.monotonic() > deadline:
                return
            wait(awaited, 0.2)
    finally:
        for each in statements:
            each.server.loose_ends += each.unfinished()
