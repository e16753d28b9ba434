"""A progress bar on stderr, for work that takes long enough to need one."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tieout.engine import Progress
from tieout.model.wording import printable

_DELAY_SECONDS = 1.0  # quicker work gets no bar
_REFRESH_SECONDS = 0.1


@contextmanager
def shown_on_terminal() -> Iterator[Progress | None]:
    """Show a progress bar while the block runs, if stderr is a terminal. Gives what the engine reports to, or None."""
    if not sys.stderr.isatty():
        yield None
        return
    progress, done = Progress(), threading.Event()
    painter = threading.Thread(target=_paint, args=(progress, done), daemon=True)
    painter.start()
    try:
        yield progress
    finally:
        done.set()
        painter.join()


def _paint(progress: Progress, done: threading.Event) -> None:
    """Redraw the bar until `done` is set. It runs in a thread of its own."""
    if done.wait(_DELAY_SECONDS):
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(20),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=1)
        while not done.wait(_REFRESH_SECONDS):
            done_so_far = min(progress.fraction() or 0, 0.99)  # at 1 the clock would stop
            bar.update(task, description=printable(progress.stage), completed=done_so_far, refresh=True)
