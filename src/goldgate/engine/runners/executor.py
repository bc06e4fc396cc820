"""The executor of a suite of tests, which hands the trials that are due to a runner in batches."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from goldgate.engine.executor import Loaded, Uses
from goldgate.engine.runners.cases import CasesOfTests
from goldgate.engine.runners.runner import VANISHED, Job, Outcome, Place, Runner, priced_trial
from goldgate.errors import InputError
from goldgate.records import GoldenExample, Playback, Reply, Trial

_MOST_IN_BATCH = 20_000


class _Waiting(NamedTuple):
    job: Job
    outcome: "asyncio.Future[Outcome]"


class BatchExecutor:
    """This has a slot for every test, so that a whole round comes due at once, as one batch.

    A batch holds a test only once, and starts from a fresh state. So no trial meets what an earlier
    trial of the same test has left in memory.
    """

    def __init__(
        self, tests: CasesOfTests, runner: Runner | None = None, turn: asyncio.Lock | None = None
    ) -> None:
        self.refusal: str | None = None
        self._tests = tests
        self._runner = runner or tests.runner
        self._turn = turn or asyncio.Lock()
        """The executors of all versions of the agent share this, so one batch runs at a time."""
        self._waiting: list[_Waiting] = []
        self._server: asyncio.Task[None] | None = None

    @property
    def files(self) -> list[Path]:
        """Return the tests' own files and folders."""
        return self._tests.listing.files

    def in_place(self, place: Place) -> "BatchExecutor":
        """Return an executor that runs the same tests in a checkout."""
        return BatchExecutor(self._tests, self._tests.runner_in(place), self._turn)

    def load(self, uses: Uses) -> Loaded:
        self._tests.charge_listing()
        return Loaded({}, slots=min(len(self._tests.listing.tests), _MOST_IN_BATCH))

    async def run(
        self,
        case: GoldenExample,
        number: int,
        replies: Sequence[Reply] | None = None,
        playback: Playback | None = None,
    ) -> Trial:
        if replies is not None:
            raise InputError("a test cannot grade a stored reply", "use `goldgate run`")
        outcome = None
        if self._runner is self._tests.runner and playback is None:
            outcome = self._tests.listing.outcomes.pop(case.id, None)
        if outcome is None:
            loop = asyncio.get_running_loop()
            waiting = _Waiting(Job(case.id, playback, number), loop.create_future())
            self._waiting.append(waiting)
            if self._server is None:
                self._server = loop.create_task(self._serve())
            outcome = await waiting.outcome
        if outcome.is_refusal:
            self.refusal = self.refusal or outcome.reason
        return priced_trial(outcome, number, self._tests.suite)

    async def close(self) -> None:
        server = self._server
        if server:
            server.cancel()
        self._runner.close()
        if server:
            await asyncio.wait([server])

    async def _serve(self) -> None:
        batch: dict[str, _Waiting] = {}
        try:
            while await self._gather():
                async with self._turn:
                    batch = self._take_batch()
                    await self._run_batch(batch)
        except Exception as error:
            for waiting in (*batch.values(), *self._waiting):
                if not waiting.outcome.done():
                    waiting.outcome.set_exception(error)
            self._waiting = []
        finally:
            self._server = None

    async def _gather(self) -> bool:
        """Let the slots that have just finished ask again, and return True if any job waits."""
        for _ in range(5):
            await asyncio.sleep(0)
        return bool(self._waiting)

    def _take_batch(self) -> dict[str, _Waiting]:
        """Take one waiting job of each test. Replays share no fixtures with live trials."""
        batch: dict[str, _Waiting] = {}
        later = []
        for waiting in self._waiting:
            is_alike = waiting.job.is_replay == self._waiting[0].job.is_replay
            if waiting.job.id in batch or not is_alike:
                later.append(waiting)
            else:
                batch[waiting.job.id] = waiting
        self._waiting = later
        return batch

    async def _run_batch(self, batch: dict[str, _Waiting]) -> None:
        results = self._runner.run([waiting.job for waiting in batch.values()])
        while not self.refusal:
            result = await asyncio.to_thread(next, results, None)
            if result is None:
                break
            test_id, outcome = result
            if test_id in batch and not batch[test_id].outcome.done():
                batch[test_id].outcome.set_result(outcome)
        rest = VANISHED
        if self.refusal:
            self._runner.close()
            rest = Outcome("outage", self.refusal)
        for waiting in batch.values():
            if not waiting.outcome.done():
                waiting.outcome.set_result(rest)
