"""The executor of the command line: a plan's agents and checks share one worker process.

Whatever they do to that process fails a trial, and the run goes on in a new one.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import msgspec

from goldgate.agents.kinds import runs_users_code, spec_for
from goldgate.checks.graders import Graders
from goldgate.engine import worker_side
from goldgate.engine.executor import Executor, Loaded, Uses
from goldgate.engine.trials import unanswered
from goldgate.engine.worker_side import Culprit, Job, News
from goldgate.errors import AgentFailure, InputError
from goldgate.records import GoldenExample, Reply, Trial
from goldgate.suite.suite import Suite, for_another_process
from goldgate.system.files.json import encode
from goldgate.system.redaction import protect
from goldgate.system.user_code import ENVIRONMENT, SIMULATOR
from goldgate.system.workers import Worker

_decode_news = msgspec.json.Decoder(News).decode
_importers: dict[str, Worker] = {}
"""The workers that have imported a Python suite, by its source, until a plan takes them over."""


def import_suite_in_worker(source: str) -> Suite:
    """The settings and cases of the suite `file.py:name`. Its functions stay in the worker."""
    worker = _importers[source] = _importers.get(source) or Worker()
    suite: Suite = worker.call(worker_side.describe, source)
    return suite


class _Pending(NamedTuple):
    job: Job
    outcome: "asyncio.Future[Trial]"


class WorkerExecutor:
    def __init__(
        self,
        suite: Suite,
        graders: Graders,
        here: Executor,
        new_worker: Callable[[], Worker] | None = None,
    ) -> None:
        """`here` serves where the cases use none of the user's code, and no `new_worker`."""
        self._new_worker = new_worker
        self._suite = suite
        self._graders = graders
        self._here = here
        self._uses: Uses | None = None
        self._worker: Worker | None = None
        self._listener: asyncio.Task[None] | None = None
        self._refusal: str | None = None
        self._ids = count()
        self._waiting: list[_Pending] = []
        self._sent: dict[int, _Pending] = {}
        self._is_open = False
        self._last_heard = 0.0
        self._suspects: deque[_Pending] = deque()
        """Trials that were in flight when the process died of no known one. Each runs alone."""
        self._unexplained: str | None = None

    @property
    def refusal(self) -> str | None:
        return self._refusal or self._here.refusal

    def load(self, uses: Uses) -> Loaded:
        specs = [spec_for(name, self._suite)[0] for name in uses.agents]
        is_users = [runs_users_code(spec, self._suite) for spec in specs]
        is_users += [bool(self._new_worker or (uses.agents and self._suite.helper_targets))]
        if not any([*is_users, *map(self._graders.is_own, uses.checks)]):
            return self._here.load(uses)
        self._uses = uses
        return self._start(
            None if self._new_worker else _importers.pop(self._suite.reference, None)
        )

    async def run(
        self, case: GoldenExample, number: int, replies: Sequence[Reply] | None = None
    ) -> Trial:
        if self._uses is None:
            return await self._here.run(case, number, replies)
        loop = asyncio.get_running_loop()
        if not self._waiting:  # Those that come due together travel together.
            loop.call_soon(self._dispatch)
        pending = _Pending(Job(next(self._ids), case, number, replies), loop.create_future())
        self._waiting.append(pending)
        self._listener = self._listener or loop.create_task(self._listen())
        return await pending.outcome

    async def close(self) -> None:
        if listener := self._listener:
            listener.cancel()
        if self._worker:
            self._worker.stop(patience_s=self._suite.timeout_s if self._suite.environment else 0)
        if listener:
            await asyncio.wait([listener])
        await self._here.close()

    def _start(self, worker: Worker | None = None) -> Loaded:
        self._worker = worker or (self._new_worker or Worker)()
        suite = for_another_process(self._suite)
        loaded: Loaded = self._worker.call(worker_side.load, suite, self._uses)
        return loaded

    def _dispatch(self) -> None:
        if not self._is_open or (self._suspects and self._sent):
            return
        if self._suspects:
            batch = [self._suspects[0]]
        else:
            batch, self._waiting = self._waiting, []
        if batch and self._worker:
            self._sent.update({pending.job.id: pending for pending in batch})
            self._last_heard = time.monotonic()
            self._worker.send(encode([pending.job for pending in batch]))

    async def _listen(self) -> None:
        try:
            while True:
                await self._serve_until_death()
                if not (self._waiting or self._suspects):
                    self._worker = None
                    return
        except Exception as error:
            for pending in (*self._sent.values(), *self._suspects, *self._waiting):
                if not pending.outcome.done():
                    pending.outcome.set_exception(error)
        finally:
            self._listener = None

    async def _serve_until_death(self) -> None:
        if self._worker is None:
            await asyncio.to_thread(self._start)
        assert self._worker
        await self._worker.connect()
        self._is_open, culprit = True, None
        self._dispatch()
        try:
            while True:
                news = _decode_news(await self._worker.receive())
                self._take(news)
                culprit = culprit or news.culprit
        except AgentFailure as death:
            self._is_open, self._worker = False, None
            self._blame(culprit, str(death))

    def _take(self, news: News) -> None:
        self._last_heard = time.monotonic()
        self._refusal = self._refusal or news.refusal
        for secret in news.secrets:
            protect(secret)
        if news.mistake:
            raise InputError(*news.mistake)
        for job, trial in news.trials:
            if self._unexplained and len(self._suspects) == 1:
                # A crash that does not come again still counts against one of the trials.
                trial = unanswered(trial.number, self._unexplained, 0.0)
            self._settle(self._sent.pop(job), trial)

    def _settle(self, pending: _Pending, trial: Trial) -> None:
        if not pending.outcome.done():
            pending.outcome.set_result(trial)
        if self._suspects:
            self._suspects.popleft()
            self._dispatch()

    def _blame(self, culprit: Culprit | None, cause: str) -> None:
        """Fail the trial that ended the process, and have the others run again."""
        lost, self._sent = self._sent, {}
        limit_s = self._suite.timeout_s
        if (culprit and culprit.overran) or time.monotonic() - self._last_heard > limit_s + 1:
            cause = f"timed out after {limit_s:g} s"
        guilty = lost.pop(culprit.job, None) if culprit else None
        if guilty is None and len(lost) == 1:
            guilty = lost.popitem()[1]
        if guilty is None:
            self._suspects += lost.values()
            self._unexplained = f"{cause}, in one of {len(lost)} trials that then all ran alone"
            return
        self._unexplained = None
        self._waiting[:0] = lost.values()
        check = culprit and culprit.job == guilty.job.id and culprit.check
        if check in (ENVIRONMENT, SIMULATOR):
            trial = unanswered(guilty.job.number, f"{check} failed: {cause}")
        elif check or guilty.job.replies is not None:
            which = f"check `{check}`" if check else "a check"
            trial = unanswered(guilty.job.number, f"{which} could not grade: {cause}")
        else:
            trial = unanswered(guilty.job.number, cause, 0.0)
        self._settle(guilty, trial)
