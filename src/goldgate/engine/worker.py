"""The command line's executor runs a plan's agents and checks in one worker process.

Whatever users' code does to that process fails one trial, and the run goes on in a new process.
A worker that is about to end says which trial is the culprit. If it dies without a word, the
trials that were in flight become suspects, and run one at a time until the culprit shows.

`WorkerExecutor` is goldgate's side, and `_TrialService` is the worker's.
"""

import asyncio
import faulthandler
import os
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from itertools import count
from typing import Any, NamedTuple, NoReturn

import msgspec

from goldgate.agents.kinds import runs_users_code, spec_for
from goldgate.checks.graders import Graders
from goldgate.engine.executor import Executor, Loaded, Uses
from goldgate.engine.trials import TrialRunner, unanswered
from goldgate.errors import InputError
from goldgate.records import GoldenExample, Playback, Reply, Trial
from goldgate.suite.settings import read_env_file
from goldgate.suite.suite import Suite, for_another_process, import_suite
from goldgate.system.files.json import encode
from goldgate.system.importing import enter_users_directory
from goldgate.system.redaction import known_secrets, protect
from goldgate.system.user_code import ENVIRONMENT, SIMULATOR, Activity, EventLoop, activity
from goldgate.system.workers import Coordinator, Worker, WorkerDied

# A call may take this long past its time limit to give up, before its process is ended.
_GRACE_S = 1.0
_WATCH_EVERY_S = 0.5


class _Job(msgspec.Struct, array_like=True, gc=False):
    """goldgate sends the worker a list of these, one for each trial."""

    id: int
    case: GoldenExample
    number: int
    replies: Sequence[Reply] | None
    playback: Playback | None


class _Culprit(msgspec.Struct):
    """This names the job that is about to end the process, and its check if one is running."""

    job: int
    check: str | None
    overran: bool


class _Update(msgspec.Struct, omit_defaults=True):
    """The worker sends these back, with the trials that have finished, by their jobs' ids."""

    trials: list[tuple[int, Trial]] = []
    refusal: str | None = None
    secrets: list[str] = []
    """These are secrets that the agent has loaded, which goldgate must mask too."""
    input_error: tuple[str, str, str | None, int | None] | None = None
    culprit: _Culprit | None = None


class _Pending(NamedTuple):
    job: _Job
    trial: "asyncio.Future[Trial]"


_decode_jobs = msgspec.json.Decoder(list[_Job]).decode
_decode_update = msgspec.json.Decoder(_Update).decode
_suite_workers: dict[str, Worker] = {}
"""A worker that has imported a Python suite waits here, by the suite's name, for its plan."""


def import_suite_in_worker(source: str) -> Suite:
    """Return the settings and cases of the suite `file.py:name`, whose code stays in a worker."""
    if source not in _suite_workers:
        _suite_workers[source] = Worker()
    suite: Suite = _suite_workers[source].call(_describe_suite, source)
    return suite


class WorkerExecutor:
    """This sends trials to a worker, and replaces the worker when it dies.

    If the cases use none of the user's code, and there is no `new_worker`, no process is started
    and the executor `here` makes the trials.
    """

    def __init__(
        self,
        suite: Suite,
        graders: Graders,
        here: Executor,
        new_worker: Callable[[], Worker] | None = None,
    ) -> None:
        self._suite = suite
        self._graders = graders
        self._here = here
        self._new_worker = new_worker
        self._uses: Uses | None = None
        self._worker: Worker | None = None
        self._is_connected = False
        self._listener: asyncio.Task[None] | None = None
        self._last_heard = 0.0
        self._refusal: str | None = None
        self._job_ids = count()
        self._waiting: list[_Pending] = []
        self._in_flight: dict[int, _Pending] = {}
        self._suspects: deque[_Pending] = deque()
        self._unexplained_death: str | None = None

    @property
    def refusal(self) -> str | None:
        return self._refusal or self._here.refusal

    def load(self, uses: Uses) -> Loaded:
        if self._new_worker:
            self._uses = uses
            return self._start_worker()
        if not self._runs_users_code(uses):
            return self._here.load(uses)
        self._uses = uses
        return self._start_worker(_suite_workers.pop(self._suite.reference, None))

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        if self._uses is None:
            return await self._here.run(case, number, replies, playback)
        loop = asyncio.get_running_loop()
        if not self._waiting:  # Jobs that come due together are sent in one message.
            loop.call_soon(self._send_jobs)
        job = _Job(next(self._job_ids), case, number, replies, playback)
        pending = _Pending(job, loop.create_future())
        self._waiting.append(pending)
        if self._listener is None:
            self._listener = loop.create_task(self._listen())
        return await pending.trial

    async def close(self) -> None:
        listener = self._listener
        if listener:
            listener.cancel()
        if self._worker:
            tear_down_s = self._suite.timeout_s if self._suite.environment else 0
            self._worker.stop(patience_s=tear_down_s)
        if listener:
            await asyncio.wait([listener])
        await self._here.close()

    def _runs_users_code(self, uses: Uses) -> bool:
        specs = [spec_for(name, self._suite)[0] for name in uses.agents]
        if any(runs_users_code(spec, self._suite) for spec in specs):
            return True
        if uses.agents and self._suite.helper_targets:
            return True
        return any(self._graders.is_own(name) for name in uses.checks)

    def _start_worker(self, worker: Worker | None = None) -> Loaded:
        if worker is None:
            worker = self._new_worker() if self._new_worker else Worker()
        self._worker = worker
        loaded: Loaded = worker.call(_load, for_another_process(self._suite), self._uses)
        return loaded

    def _send_jobs(self) -> None:
        """Send all the waiting jobs, or the next suspect alone."""
        if not self._is_connected:
            return
        if self._suspects:
            if self._in_flight:
                return
            batch = [self._suspects[0]]
        else:
            batch = self._waiting
            self._waiting = []
        if batch and self._worker:
            for pending in batch:
                self._in_flight[pending.job.id] = pending
            self._last_heard = time.monotonic()
            self._worker.send(encode([pending.job for pending in batch]))

    async def _listen(self) -> None:
        """Take the worker's updates, and start a new worker while any job is left."""
        try:
            await self._serve_until_death()
            while self._waiting or self._suspects:
                await self._serve_until_death()
        except Exception as error:
            for pending in (*self._in_flight.values(), *self._suspects, *self._waiting):
                if not pending.trial.done():
                    pending.trial.set_exception(error)
        finally:
            self._listener = None

    async def _serve_until_death(self) -> None:
        if self._worker is None:
            await asyncio.to_thread(self._start_worker)
        assert self._worker
        await self._worker.connect()
        self._is_connected = True
        self._send_jobs()
        culprit = None
        try:
            while True:
                update = _decode_update(await self._worker.receive())
                self._take_update(update)
                culprit = culprit or update.culprit
        except WorkerDied as death:
            self._is_connected = False
            self._worker = None
            self._handle_death(culprit, f"its process {death.how}")

    def _take_update(self, update: _Update) -> None:
        self._last_heard = time.monotonic()
        self._refusal = self._refusal or update.refusal
        for secret in update.secrets:
            protect(secret)
        if update.input_error:
            raise InputError(*update.input_error)
        for job_id, trial in update.trials:
            if self._unexplained_death and len(self._suspects) == 1:
                # No suspect has crashed again, but the crash still counts against one of them.
                trial = unanswered(trial.number, self._unexplained_death, 0.0)
            self._finish(self._in_flight.pop(job_id), trial)

    def _finish(self, pending: _Pending, trial: Trial) -> None:
        if not pending.trial.done():
            pending.trial.set_result(trial)
        if self._suspects:
            self._suspects.popleft()
            self._send_jobs()

    def _handle_death(self, culprit: _Culprit | None, cause: str) -> None:
        """Fail the trial that ended the process, and have the others run again."""
        lost = self._in_flight
        self._in_flight = {}
        limit_s = self._suite.timeout_s
        was_frozen = time.monotonic() - self._last_heard > limit_s + _GRACE_S / 2
        if was_frozen or (culprit and culprit.overran):
            cause = f"timed out after {limit_s:g} s"

        check = None
        if culprit and culprit.job in lost:
            guilty = lost.pop(culprit.job)
            check = culprit.check
        elif len(lost) == 1:
            _, guilty = lost.popitem()
        else:
            self._suspects += lost.values()
            self._unexplained_death = (
                f"{cause}, in one of {len(lost)} trials that then all ran alone"
            )
            return
        self._unexplained_death = None
        self._waiting[:0] = lost.values()
        self._finish(guilty, _crashed_trial(guilty.job, check, cause))


def _crashed_trial(job: _Job, check: str | None, cause: str) -> Trial:
    """Return the trial of a job that ended its worker. Only the agent's own crash is a failure."""
    if check in (ENVIRONMENT, SIMULATOR):
        return unanswered(job.number, f"{check} failed: {cause}")
    if check:
        return unanswered(job.number, f"check `{check}` could not grade: {cause}")
    if job.replies is not None:
        return unanswered(job.number, f"a check could not grade: {cause}")
    return unanswered(job.number, cause, 0.0)


# All that follows runs in the worker.


@cache
def _worker_loop() -> EventLoop:
    """Return the worker's loop. It is made before any import, which may ask for the loop."""
    return EventLoop()


def _describe_suite(_: Coordinator, source: str) -> Suite:
    """Import a Python suite, and return it as plain values that need none of its code."""
    _worker_loop()
    suite = import_suite(source)
    return msgspec.structs.replace(for_another_process(suite), cases=suite.cases)


def _load(coordinator: Coordinator, suite: Suite, uses: Uses) -> Loaded:
    """Load the agents and the checks, and make the worker ready to take jobs."""
    _worker_loop()
    for name, value in read_env_file(suite.folder, suite.env_file).items():
        os.environ.setdefault(name, value)
    runner = TrialRunner.of(suite)
    loaded = runner.load(uses)
    enter_users_directory(suite.folder)
    coordinator.service = _TrialService(coordinator, runner, suite.timeout_s).serve
    return loaded


class _TrialService:
    """This runs each job as a task, and says which one is about to end or block the process."""

    def __init__(self, coordinator: Coordinator, runner: TrialRunner, timeout_s: float) -> None:
        self._coordinator = coordinator
        self._runner = runner
        self._timeout_s = timeout_s
        self._running: dict[asyncio.Task[None], Activity] = {}
        self._finished: list[tuple[int, Trial]] = []
        self._secrets = known_secrets()
        self._stopped = asyncio.Event()
        self._real_exit = os._exit
        self._pid = os.getpid()

    def serve(self, first_message: bytes) -> None:
        os._exit = self._name_culprit_and_exit  # type: ignore[assignment]
        with closing(_worker_loop()) as loop:
            loop.run(self._serve(first_message))
        faulthandler.cancel_dump_traceback_later()

    async def _serve(self, first_message: bytes) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._end_overdue_calls, daemon=True).start()
        self._start_jobs(first_message)
        await self._coordinator.deliver_to(self._start_jobs)
        await self._stopped.wait()
        for task in self._running:
            task.cancel()
        await self._runner.close()

    def _start_jobs(self, message: bytes) -> None:
        if not message:
            self._stopped.set()
            return
        for job in _decode_jobs(message):
            current = Activity(job.id)
            self._running[self._loop.create_task(self._run(job, current))] = current

    async def _run(self, job: _Job, current: Activity) -> None:
        activity.set(current)
        try:
            trial = await self._runner.run(job.case, job.number, job.replies, job.playback)
        except InputError as error:
            file = None if error.file is None else str(error.file)
            self._send_update(input_error=(error.cause, error.fix, file, error.line))
            return
        finally:
            del self._running[asyncio.current_task()]  # type: ignore[arg-type]
        if not self._finished:  # Trials that end together are sent in one message.
            self._loop.call_soon(self._send_update)
        self._finished.append((job.id, trial))

    def _send_update(self, **fields: Any) -> None:
        trials, self._finished = self._finished, []
        update = _Update(trials, self._runner.refusal, **fields)
        secrets = known_secrets()
        if secrets is not self._secrets:
            self._secrets = secrets
            update.secrets = list(secrets)
        self._coordinator.send(encode(update))

    def _name_culprit_and_exit(self, code: int) -> NoReturn:
        current = activity.get()
        if current and os.getpid() == self._pid:
            self._send_update(culprit=_Culprit(current.job, current.check, overran=False))
            self._runner.abandon()
        self._real_exit(code)

    def _end_overdue_calls(self) -> None:
        """End the process when a call blocks the event loop, or will not be cancelled."""
        # Native code that keeps the interpreter's lock stops this thread too. faulthandler's timer
        # needs no lock, and fires only after every call that could be running has overrun.
        frozen_limit_s = _WATCH_EVERY_S + self._timeout_s + _GRACE_S
        while not self._stopped.is_set():
            faulthandler.dump_traceback_later(frozen_limit_s, exit=True, file=2)
            time.sleep(_WATCH_EVERY_S)
            running = self._running.copy()
            cutoff = time.monotonic() - _GRACE_S
            overdue = [each for each in running.values() if (each.deadline or cutoff) < cutoff]
            if not overdue or _is_debugging():
                continue
            blocking_task = asyncio.current_task(self._loop)
            if blocking_task is None or len(running) == 1:
                self._exit_overdue(overdue[0])
            elif blocking_task not in running:
                # A task that some call started is blocking, and nothing tells whose it is.
                self._exit_overdue(None)
            elif running[blocking_task] in overdue:
                self._exit_overdue(running[blocking_task])

    def _exit_overdue(self, overdue: Activity | None) -> NoReturn:
        culprit = None
        if overdue:
            culprit = _Culprit(overdue.job, overdue.check, overran=True)
        self._send_update(culprit=culprit)
        self._runner.abandon()
        self._real_exit(1)


def _is_debugging() -> bool:
    """Return True if any thread is stopped in the debugger."""
    for top in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(top):
            if frame.f_globals.get("__name__") == "bdb":
                return True
    return False
