"""Bridges between plain functions and the event loop."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple["asyncio.Future[Any]", Callable[..., Any], tuple[Any, ...]]


class Raised(Exception):
    """Carries an exception that may not pass through a future, such as SystemExit."""


class ThreadPool:
    """Runs plain functions on daemon threads, for one event loop.

    The standard executor does not fit: it joins its threads at exit, so one hung agent would hang
    the run, and it wakes the loop once for each call, which costs more than a fast agent does.
    This pool grows when a thread is abandoned, and hands results over in batches.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._done: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._threads = 0
        self._unfinished = 0
        self._sweep: asyncio.TimerHandle | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        """Start the call. Cancelling the future abandons its thread."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        self._unfinished += 1
        if self._unfinished > self._threads:
            self._threads += 1
            threading.Thread(target=self._work, args=(loop,), daemon=True).start()
        self._jobs.put((future, function, arguments))
        if self._sweep is None:
            self._sweep = loop.call_later(0.002, self._sweep_up, loop)
        return future

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._threads = 0

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while job := self._jobs.get():
            future, function, arguments = job
            try:
                self._done.append((future, function(*arguments), None))
            except BaseException as error:
                self._done.append((future, None, error))
            # While jobs wait, the sweep is armed and will collect this result.
            if self._jobs.empty():
                with suppress(RuntimeError):  # An abandoned call may outlive the loop.
                    loop.call_soon_threadsafe(self._collect)

    def _sweep_up(self, loop: asyncio.AbstractEventLoop) -> None:
        waiting = not self._jobs.empty()
        self._sweep = loop.call_later(0.002, self._sweep_up, loop) if waiting else None
        self._collect()

    def _collect(self) -> None:
        while self._done:
            future, result, error = self._done.popleft()
            self._unfinished -= 1
            if future.done():
                continue
            if error is None:
                future.set_result(result)
            elif isinstance(error, Exception) and not isinstance(error, StopIteration):
                future.set_exception(error)
            else:
                future.set_exception(Raised(f"{type(error).__name__}: {error}"))


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, also where a loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_on_thread(coroutine)
    return asyncio.run(coroutine)


def _run_on_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    from concurrent.futures import ThreadPoolExecutor

    started: SimpleQueue[asyncio.Task[Any]] = SimpleQueue()

    async def announce_and_run() -> T:
        task = asyncio.current_task()
        assert task is not None
        started.put(task)
        return await coroutine

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, announce_and_run())
        task = started.get()
        try:
            return outcome.result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
