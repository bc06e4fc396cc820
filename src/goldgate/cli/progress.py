"""A progress bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from goldgate.cli.streams import warn
from goldgate.engine.scheduler import Progress

_LOG_EVERY_S = 30


@contextmanager
def show_progress(label: str = "trials") -> Iterator[Progress]:
    """A callback for `Experiment.run`."""
    if not sys.stderr.isatty():
        yield _log_lines(label)
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _log_lines(label: str) -> Progress:
    due = time.monotonic() + _LOG_EVERY_S

    def log(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY_S
            warn(f"{label}: {done} of {total}")

    return log
