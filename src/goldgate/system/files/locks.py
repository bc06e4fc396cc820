"""Locks between processes, which the system releases when their holder dies."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file at `path`. Without `wait`, raise BlockingIOError if it is taken."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, thread_local=False)
    try:
        held = lock.acquire(blocking=wait)
    except Timeout as error:
        raise BlockingIOError(*error.args) from error
    with held:
        yield


@contextmanager
def folders_locked(paths: Iterable[Path], *, shared: bool) -> Iterator[None]:
    """Hold those of `paths` that are folders: shared to look at them, alone to change them.

    The lock is on the folder itself, so a reader writes nothing. A folder that the system
    cannot lock, as on Windows, is used without it.
    """
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            for folder in sorted({os.path.realpath(path) for path in paths}):
                with suppress(OSError):
                    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                    held.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
                    # A process forked meanwhile would keep the lock past the close.
                    held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield
