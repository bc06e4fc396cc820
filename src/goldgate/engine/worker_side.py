"""What a plan's worker process does: load the suite's code, run trials, and say who ended it."""

import asyncio
import faulthandler
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import Any, NoReturn

import msgspec

from goldgate.engine.executor import Loaded, Uses
from goldgate.engine.trials import TrialRunner
from goldgate.errors import InputError
from goldgate.records import GoldenExample, Reply, Trial
from goldgate.suite.settings import read_env_file
from goldgate.suite.suite import Suite, for_another_process, import_suite
from goldgate.system.files.json import encode
from goldgate.system.importing import enter_users_directory
from goldgate.system.redaction import known_secrets
from goldgate.system.user_code import Activity, EventLoop, activity
from goldgate.system.workers import Coordinator

_GRACE_S = 1.0
"""How long past its limit a call may take to give up."""
_FROZEN_S = 10.0


class Job(msgspec.Struct, array_like=True, gc=False):
    id: int
    case: GoldenExample
    number: int
    replies: Sequence[Reply] | None


class Culprit(msgspec.Struct):
    """The job that is about to end the process, and its check if that is what is running."""

    job: int
    check: str | None
    overran: bool


class News(msgspec.Struct, omit_defaults=True):
    trials: list[tuple[int, Trial]] = []
    refusal: str | None = None
    secrets: list[str] = []
    """Those that the agent has loaded since, which goldgate must mask too."""
    mistake: tuple[str, str, str | None, int | None] | None = None
    """The arguments of an InputError."""
    culprit: Culprit | None = None


_decode_jobs = msgspec.json.Decoder(list[Job]).decode


@cache
def _loop() -> EventLoop:
    """It is there before any import, so that `get_event_loop()` gives the one that agents use."""
    return EventLoop()


def describe(coordinator: Coordinator, source: str) -> Suite:
    """A Python suite as plain values, which goldgate can read without importing its code."""
    _loop()
    suite = import_suite(source)
    return msgspec.structs.replace(for_another_process(suite), cases=suite.cases)


def load(coordinator: Coordinator, suite: Suite, uses: Uses) -> Loaded:
    _loop()
    os.environ.update(read_env_file(suite.folder, suite.env_file) | dict(os.environ))
    runner = TrialRunner.of(suite)
    loaded = runner.load(uses)
    enter_users_directory(suite.folder)
    coordinator.job = _Service(coordinator, runner, suite.timeout_s).serve
    return loaded


class _Service:
    def __init__(self, coordinator: Coordinator, runner: TrialRunner, timeout_s: float) -> None:
        self._coordinator = coordinator
        self._runner = runner
        self._timeout_s = timeout_s
        self._running: dict[asyncio.Task[None], Activity] = {}
        self._finished: list[tuple[int, Trial]] = []
        self._secrets = known_secrets()
        self._stopped = asyncio.Event()

    def serve(self, first: bytes) -> None:
        self._exit, self._pid = os._exit, os.getpid()
        os._exit = self._confess_and_exit  # type: ignore[assignment]
        with closing(_loop()) as loop:
            loop.run(self._serve(first))
        faulthandler.cancel_dump_traceback_later()

    async def _serve(self, first: bytes) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._watch, daemon=True).start()
        self._accept(first)
        await self._coordinator.deliver_to(self._accept)
        await self._stopped.wait()
        for task in self._running:
            task.cancel()
        await self._runner.close()

    def _accept(self, message: bytes) -> None:
        if not message:
            self._stopped.set()
            return
        for job in _decode_jobs(message):
            doing = Activity(job.id)
            self._running[self._loop.create_task(self._run(job, doing))] = doing

    async def _run(self, job: Job, doing: Activity) -> None:
        activity.set(doing)
        try:
            trial = await self._runner.run(job.case, job.number, job.replies)
        except InputError as error:
            file = None if error.file is None else str(error.file)
            self._tell(mistake=(error.cause, error.fix, file, error.line))
            return
        finally:
            del self._running[asyncio.current_task()]  # type: ignore[arg-type]
        if not self._finished:  # Those that end together travel together.
            self._loop.call_soon(self._tell)
        self._finished.append((job.id, trial))

    def _tell(self, **more: Any) -> None:
        trials, self._finished = self._finished, []
        news = News(trials, self._runner.refusal, **more)
        if (secrets := known_secrets()) is not self._secrets:
            self._secrets, news.secrets = secrets, [*secrets]
        self._coordinator.send(encode(news))

    def _confess_and_exit(self, code: int) -> NoReturn:
        if os.getpid() == self._pid and (doing := activity.get()):
            self._tell(culprit=Culprit(doing.job, doing.check, overran=False))
            self._runner.abandon()
        self._exit(code)

    def _watch(self) -> None:
        """End the process when a call blocks the event loop, or will not be cancelled."""
        while not self._stopped.is_set():
            # Native code that keeps the interpreter's lock stops this thread too, but not that one.
            faulthandler.dump_traceback_later(self._timeout_s + _FROZEN_S, exit=True, file=2)
            time.sleep(_GRACE_S / 2)
            running, late = self._running.copy(), time.monotonic() - _GRACE_S
            overdue = [each for each in running.values() if (each.deadline or late) < late]
            if not overdue or _is_debugging():
                continue
            task = asyncio.current_task(self._loop)
            # Where a task that a call started is what blocks, nothing tells whose it is.
            doing = running.get(task) if task and len(running) > 1 else overdue[0]
            if doing is None or doing in overdue:
                self._tell(culprit=doing and Culprit(doing.job, doing.check, overran=True))
                self._runner.abandon()
                self._exit(1)


def _is_debugging() -> bool:
    from traceback import walk_stack

    frames = (frame for top in sys._current_frames().values() for frame, _ in walk_stack(top))
    return any(frame.f_globals.get("__name__") == "bdb" for frame in frames)
