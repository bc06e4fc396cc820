"""Run users' functions on an event loop or on threads, under a time limit.

Users' code may hang, exit, or start an event loop of its own. Nothing that it does here can stop a
run from ending. This is the one bridge between plain functions and the event loop.
"""

import asyncio
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from inspect import isawaitable
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from goldgate.errors import Refused, Unavailable

T = TypeVar("T")
_Job = tuple["asyncio.Future[Any]", Callable[..., Any], tuple[Any, ...]]
_Outcome = tuple["asyncio.Future[Any]", Any, BaseException | None]

ENVIRONMENT = "the environment"
SIMULATOR = "the simulated user"

_MOST_THREADS = 256
_CANCEL_WAIT_S = 3
_POLL_S = 0.002
_NOT_USERS_FOLDERS = (str(Path(__file__).parents[1]), str(Path(os.__file__).parent))
_current_loop: ContextVar["EventLoop"] = ContextVar("event_loop")


class Raised(Exception):
    """This carries an exception that may not pass through a future, such as SystemExit."""


class Overran(Exception):
    """A call took longer than its time limit."""


@dataclass(slots=True)
class Activity:
    """This records which of the user's functions a trial is in, so that a crash can be blamed."""

    job: int
    check: str | None = None
    """This is a check's name, ENVIRONMENT or SIMULATOR. It is None while the agent runs."""
    deadline: float | None = None
    """The running call must end by this time. It is None between calls."""


activity: ContextVar[Activity | None] = ContextVar("activity", default=None)


async def call_within(
    limit_s: float, check: str | None, function: Callable[..., Awaitable[Any]], *arguments: Any
) -> Any:
    """Call the agent, or the named check, and return its result.

    Raise Overran if it takes longer than the limit, even if it ignores being cancelled.
    """
    deadline = time.monotonic() + limit_s
    current = activity.get()
    if current:
        current.check = check
        current.deadline = deadline
    limit = asyncio.timeout(limit_s)
    try:
        async with limit:
            value = await function(*arguments)
            if type(value) is not str and isawaitable(value):
                value = await value  # A plain function may wrap an async one.
    except Exception:
        if not limit.expired():
            raise
    finally:
        if current:
            current.deadline = None
    # A function that blocks the event loop overruns without the timer firing.
    if limit.expired() or time.monotonic() > deadline:
        raise Overran
    return value


async def call_helper(
    limit_s: float, name: str, function: Callable[..., Awaitable[Any]], *arguments: Any
) -> Any:
    """Call the environment or the simulated user, and return its result.

    Their faults are not the agent's, so each one is raised as Unavailable.
    """
    try:
        return await call_within(limit_s, name, function, *arguments)
    except Overran:
        raise Unavailable(f"{name} took over {limit_s:g} s") from None
    except Refused:
        raise
    except BaseException as error:
        if is_cancelled():
            raise
        message = str(error)[:2000]
        if not isinstance(error, Unavailable):
            message = f"{type(error).__name__}: {message}"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if not frame.filename.startswith(_NOT_USERS_FOLDERS):
                message += f" ({Path(frame.filename).name}:{frame.lineno})"
                break
        raise Unavailable(f"{name} failed: {message}") from error


def is_cancelled() -> bool:
    """Return True if the run is stopping this task, as opposed to the task's own code raising."""
    try:
        task = asyncio.current_task()
    except RuntimeError:  # The task is being discarded, after its loop was closed.
        return True
    return task is None or bool(task.cancelling())


@contextmanager
def environment_defaults(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the variables that the environment lacks, and remove them again after the block."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


class ThreadPool:
    """This runs plain functions on daemon threads, for one event loop.

    The standard executor does not fit. It joins its threads at exit, so one hung agent would hang
    the run, and it wakes the loop once for each call, which costs more than a fast agent does.
    This pool grows when a thread is abandoned, and hands results over in batches.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._results: deque[_Outcome] = deque()
        self._running: dict[int, asyncio.Future[Any]] = {}
        """This gives the future of the call that each busy thread is making, by the thread's id."""
        self._threads = 0
        self._unfinished = 0
        self._poll_timer: asyncio.TimerHandle | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        """Start the call and return its future. Cancelling the future abandons the thread."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        self._unfinished += 1
        if self._unfinished > self._threads:
            self._threads += 1
            threading.Thread(target=self._run_thread, args=(loop,), daemon=True).start()
        self._jobs.put((future, copy_context().run, (function, *arguments)))
        if self._poll_timer is None:
            self._poll_timer = loop.call_later(_POLL_S, self._poll, loop)
        return future

    def stop_abandoned(self) -> None:
        """Raise SystemExit in each abandoned thread, as soon as it next runs Python code.

        A request or a sleep that is under way still ends first.
        """
        import ctypes

        raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
        for thread_id, future in self._running.copy().items():
            # Taking the entry out spares the thread a second exception, in its `finally` blocks.
            if future.cancelled() and self._running.pop(thread_id, None) is not None:
                raise_in_thread(ctypes.c_ulong(thread_id), ctypes.py_object(SystemExit))

    def close(self) -> None:
        """Tell every thread to end once it is idle."""
        for _ in range(self._threads):
            self._jobs.put(None)
        self._threads = 0

    def _run_thread(self, loop: asyncio.AbstractEventLoop) -> None:
        # As on a program's main thread, `asyncio.get_event_loop()` gives a loop to run things on.
        with closing(asyncio.new_event_loop()) as own_loop:
            asyncio.set_event_loop(own_loop)
            while job := self._jobs.get():
                if not self._run_job(job, loop):
                    return

    def _run_job(self, job: _Job, loop: asyncio.AbstractEventLoop) -> bool:
        """Make one call. Return False if it was abandoned, since its thread must then end.

        The exception that stops such a thread may still be on its way, and must hit no other call.
        The thread and its call both stay counted, so the pool starts another in its place.
        """
        future, function, arguments = job
        thread_id = threading.get_ident()
        self._running[thread_id] = future
        outcome: _Outcome
        try:
            outcome = (future, function(*arguments), None)
        except BaseException as error:
            outcome = (future, None, error)
        self._running.pop(thread_id, None)
        if future.cancelled():
            return False
        self._results.append(outcome)
        # While other jobs wait, the poll timer is set and will deliver this result.
        if self._jobs.empty():
            with suppress(RuntimeError):  # An abandoned call may outlive the loop.
                loop.call_soon_threadsafe(self._deliver_results)
        return True

    def _poll(self, loop: asyncio.AbstractEventLoop) -> None:
        self._poll_timer = None
        if not self._jobs.empty():
            self._poll_timer = loop.call_later(_POLL_S, self._poll, loop)
        self._deliver_results()

    def _deliver_results(self) -> None:
        while self._results:
            future, result, error = self._results.popleft()
            self._unfinished -= 1
            if future.done():
                continue
            if error is None:
                future.set_result(result)
            elif isinstance(error, Exception) and not isinstance(error, StopIteration):
                future.set_exception(error)
            else:
                future.set_exception(Raised(f"{type(error).__name__}: {error}"))


trial_threads: ContextVar[ThreadPool | None] = ContextVar("trial_threads", default=None)
"""A trial's environment sets this, so that the agent runs on the threads that set it up."""


class EventLoop:
    """This is an event loop that users' code can neither end nor keep from closing.

    Where a loop is already running, as in a notebook, this one runs on another thread. With
    `other_thread` it always does, and leaves the calling thread's own loop alone.
    """

    def __init__(self, *, other_thread: bool = False) -> None:
        self._other_thread = other_thread or asyncio._get_running_loop() is not None
        if self._other_thread:
            self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        else:
            self._runner = asyncio.Runner()
        self._loop = self._runner.get_loop()
        # A few hung calls of `asyncio.to_thread` would use up the usual handful of threads.
        self._loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        self._token = _current_loop.set(self)

    @staticmethod
    def current() -> "EventLoop":
        """Return the open loop that was made last in this context."""
        return _current_loop.get()

    @staticmethod
    def is_current() -> bool:
        """Return True if this context has a loop. A thread that users' code started has none."""
        return _current_loop.get(None) is not None

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run the coroutine to its end and return its result. Ctrl-C cancels it."""
        task = self._loop.create_task(coroutine)
        try:
            self._wait([task])
        finally:
            if task.cancel():
                self._wait([task], _CANCEL_WAIT_S)
        return task.result()

    def close(self) -> None:
        """Close the loop. Unlike `asyncio.run`, wait for no thread, and only briefly for a task."""
        tasks = list(asyncio.all_tasks(self._loop))
        for task in tasks:
            task.cancel()
        tasks.append(self._loop.create_task(self._loop.shutdown_asyncgens()))
        self._wait(tasks, _CANCEL_WAIT_S)
        self._loop.close()
        _current_loop.reset(self._token)
        if not self._other_thread:
            asyncio.set_event_loop(None)

    def _wait(self, tasks: list["asyncio.Task[Any]"], timeout_s: float | None = None) -> None:
        def drive() -> None:
            while True:
                # asyncio lets a task's SystemExit out of the loop, after giving it to its awaiter.
                with suppress(SystemExit):
                    self._runner.run(asyncio.wait(tasks, timeout=timeout_s))
                    return

        if not self._other_thread:
            drive()
            return
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(drive).result()
            except KeyboardInterrupt:
                self._loop.call_soon_threadsafe(tasks[0].cancel)
                raise


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run one coroutine on a new event loop, and return its result."""
    with closing(EventLoop()) as loop:
        return loop.run(coroutine)
