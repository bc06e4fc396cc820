"""Keeps every slot busy with the trials that are needed, and stores each as it finishes."""

import asyncio
import time
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

from goldgate.engine.options import RunOptions
from goldgate.engine.roster import Roster
from goldgate.engine.totals import Totals
from goldgate.engine.trials import Executor
from goldgate.gate.scores import CaseScores, Mark, shared
from goldgate.records import GoldenExample, Trial
from goldgate.store.database import TRIAL_BITS, RunStore, decode_trial
from goldgate.system.files.json import encode_redacted

# A service that stays down would otherwise be retried for every case of the set.
_OUTAGE_TRIALS = 20
_OUTAGE_S = 60


class Scheduler:
    def __init__(
        self,
        executor: Executor,
        roster: Roster,
        store: RunStore,
        options: RunOptions,
        concurrency: int,
        declared_audit: dict[str, Any] | None,
    ) -> None:
        self.totals = Totals()
        self.halt: str | None = None
        """Why no more trials are started."""
        self.calls = 0
        self._cost = options.spent_usd
        self._executor = executor
        self._roster = roster
        self._store = store
        self._options = options
        self._concurrency = concurrency
        self._declared_audit = declared_audit
        self._asked = array("I", bytes(4 * len(roster.scores)))
        self._unstored: list[tuple[int, bytes]] = []
        self._done = self._wanted = 0
        self._ungraded_in_a_row = 0
        self._outage_began = 0.0

    @property
    def skipped(self) -> int:
        """How many of the trials that were asked for were not run."""
        return self._wanted - self._done

    def restore(self) -> None:
        """Take over the graded trials in the store. The ungraded ones will be run again."""
        ungraded = []
        for scores, (_, _, bodies) in zip(self._roster.scores, self._store.cases(), strict=True):
            for trial in map(decode_trial, bodies):
                if trial.score is None:
                    ungraded.append(scores.position << TRIAL_BITS | trial.number)
                else:
                    _mark(scores, trial)
                    self.totals.add(self._roster.case(scores.position), trial)
        self._store.drop_trials(ungraded)

    async def fill(self, cases: Sequence[CaseScores], trials: int) -> None:
        """Bring each case up to this many trials, as far as the limits allow."""
        missing = sum(1 for _ in self._missing(cases, trials))
        self._wanted += missing
        jobs = self._missing(cases, trials)
        count = 0 if self.halt else min(self._concurrency, missing)
        slots = [asyncio.ensure_future(self._work(jobs)) for _ in range(count)]
        try:
            await asyncio.gather(*slots)
        finally:
            for slot in slots:
                slot.cancel()
            if slots:
                await asyncio.wait(slots, timeout=2)
            self._flush()
        asked = self._asked
        for case in cases:
            if asked[case.position] < trials:
                asked[case.position] = trials

    def _missing(
        self, cases: Sequence[CaseScores], trials: int
    ) -> Iterator[tuple[CaseScores, int]]:
        # Round by round, so that a run which is cut short has covered as many cases as it could.
        asked = self._asked
        for index in range(trials):
            for case in cases:
                if index >= asked[case.position] and (
                    index >= len(case.marks) or case.marks[index] is None
                ):
                    yield case, index + 1

    async def _work(self, jobs: Iterator[tuple[CaseScores, int]]) -> None:
        for scores, number in jobs:
            if not self._may_spend(self._roster.calls(scores.position)):
                return
            case = self._roster.case(scores.position)
            self._record(scores, case, await self._executor.run(case, number))
            # Slots that finished together share one commit. None starts its next call before that,
            # so a kill loses only the calls in flight.
            await asyncio.sleep(0)
            if self._unstored:
                self._flush()

    def _may_spend(self, calls: int) -> bool:
        options = self._options
        if self.halt or self._executor.refusal:
            self.halt = self.halt or self._executor.refusal
        elif options.max_calls is not None and self.calls + calls > options.max_calls:
            self.halt = f"stopped at --max-calls {options.max_calls}"
        elif options.max_cost is not None and self._cost >= options.max_cost:
            self.halt = f"stopped at --max-cost {options.max_cost:g}, after ${self._cost:.4g}"
        else:
            self.calls += calls
        return not self.halt

    def _record(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        if trial.prompt_audit is None:
            trial.prompt_audit = self._declared_audit
        self._unstored.append(
            (scores.position << TRIAL_BITS | trial.number, encode_redacted(trial))
        )
        _mark(scores, trial)
        self.totals.add(case, trial)
        if self._options.max_cost is not None:
            self._add_cost(trial)
        if trial.score is None:
            self._watch_outage()
        else:
            self._ungraded_in_a_row = 0

    def _add_cost(self, trial: Trial) -> None:
        for usage in (trial.usage, trial.grading_usage, *(each.usage for each in trial.checks)):
            if usage and usage.cost_usd is None:
                self.halt = (
                    "--max-cost cannot be kept, as a price is unknown; set it under `prices`"
                )
            elif usage and usage.cost_usd is not None:
                self._cost += usage.cost_usd

    def _watch_outage(self) -> None:
        if not self._ungraded_in_a_row:
            self._outage_began = time.monotonic()
        self._ungraded_in_a_row += 1
        lasted = time.monotonic() - self._outage_began
        if self._ungraded_in_a_row >= _OUTAGE_TRIALS and lasted > _OUTAGE_S:
            self.halt = f"stopped after {lasted:.0f} s in which no trial could be graded"

    def _flush(self) -> None:
        rows, self._unstored = self._unstored, []
        if rows:
            self._store.add_trials(rows)
            self._done += len(rows)
        if self._options.progress:
            self._options.progress(self._done, self._wanted)


def _mark(scores: CaseScores, trial: Trial) -> None:
    mark: Mark | None = None if trial.score is None else (trial.score, trial.passed)
    marks, index = scores.marks, trial.number - 1
    if index != len(marks):
        marks += (None,) * (index + 1 - len(marks))
    scores.marks = shared((*marks[:index], mark, *marks[index + 1 :]))
