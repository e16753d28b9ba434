"""Waiting for a database server: for as long as it works, but not once it has stopped answering.

Each call into a driver runs in a thread of its own, so that this one can notice Ctrl-C and ping the server.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from typing import Protocol, TypeVar

from tieout.model.errors import TieoutError

CONNECT_SECONDS = 15
QUIET_SECONDS = 30  # after so long without a result, the server is pinged
MOST_UNANSWERED = 3  # pings in a row, after which the server is given up
_CANCEL_SECONDS = 10
T = TypeVar("T")


class Server(Protocol):
    """What this module needs of a connection. `connection.Connection` describes each method."""

    label: str
    pending_calls: list[Future[object]]  # calls into the driver that have not returned. Closing must wait for them

    def responds(self) -> bool: ...

    def cancel(self) -> None: ...

    def stop_if_interrupted(self) -> None: ...


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start a function in a daemon thread, and return the Future of its result.

    Unlike a pool's thread, that cannot keep the process from ending.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def run_with_timeout(work: Callable[[], object]) -> None:
    """Run a function, and raise TimeoutError after `CONNECT_SECONDS`. Some drivers would wait or retry for ever."""
    if not wait([future := in_background(work)], CONNECT_SECONDS).done:
        raise TimeoutError("timed out")
    future.result()


def run_together(calls: Sequence[tuple[Server, Callable[[], object]]]) -> None:
    """Make one blocking call to each server, all at the same time. An error in one, or Ctrl-C, cancels them all."""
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
        _cancel_all(statements)


def run_watched(server: Server, work: Callable[[], T]) -> T:
    """Run `work`, a blocking call to a server, and return its result.

    Ctrl-C, or a server that stops answering, cancels it and raises.
    """
    results: list[T] = []
    run_together([(server, lambda: results.append(work()))])
    return results[0]


def close_when_idle(pending_calls: list[Future[object]], close: Callable[[], object]) -> None:
    """Close a connection now, or in the background once the calls that are still inside its driver have returned."""
    if pending_calls:
        in_background(lambda: (wait(pending_calls), close()))
    else:
        close()


class _Statement:
    """A call to a server that is running in the background.

    A slow statement and a server that hangs look alike, but only a live server answers a ping.
    """

    def __init__(self, server: Server, work: Callable[[], object]) -> None:
        self.server, self.future = server, in_background(work)
        self._last_heard, self._unanswered = time.monotonic(), 0
        self._ping: Future[bool] | None = None
        self._cancelling: Future[object] | None = None

    @property
    def server_is_gone(self) -> bool:
        """Whether the server has left `MOST_UNANSWERED` pings in a row unanswered."""
        return self._unanswered >= MOST_UNANSWERED

    def watch(self) -> None:
        """Raise if the user has interrupted, or the server is gone. Ping it if it has long been quiet."""
        if self.future.done():
            return
        self.server.stop_if_interrupted()
        if self._ping and self._ping.done():
            self._unanswered = 0 if self._ping.result() else self._unanswered + 1
            self._ping, self._last_heard = None, time.monotonic()
        if self.server_is_gone:
            raise TieoutError(f"{self.server.label}: the server has stopped answering")
        if not self._ping and time.monotonic() - self._last_heard > QUIET_SECONDS:
            self._ping = in_background(self.server.responds)

    def cancel(self) -> None:
        """Ask the server to cancel. Call this repeatedly, as a request that arrives before its statement is lost."""
        if not self.future.done() and (not self._cancelling or self._cancelling.done()):
            self._cancelling = in_background(self.server.cancel)

    def unfinished(self) -> list[Future[object]]:
        """The futures of the call and of the request to cancel it, leaving out any that is done."""
        return [each for each in (self.future, self._cancelling) if each and not each.done()]


def _cancel_all(statements: Sequence[_Statement]) -> None:
    """Cancel the statements that still run, and wait up to `_CANCEL_SECONDS` for them to end.

    Those that go on are added to their connection's `pending_calls`.
    """
    deadline = time.monotonic() + _CANCEL_SECONDS
    try:
        while True:
            for each in statements:
                each.cancel()
            awaited = [future for each in statements if not each.server_is_gone for future in each.unfinished()]
            if not awaited or time.monotonic() > deadline:
                return
            wait(awaited, 0.2)
    finally:
        for each in statements:
            each.server.pending_calls += each.unfinished()
