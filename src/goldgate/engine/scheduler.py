"""Keeps every slot busy with the trials that are needed, and stores each as it finishes."""

import asyncio
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from goldgate.agents.faults import reads_like_outage
from goldgate.checks.graders import mean_score
from goldgate.engine.plan import Plan
from goldgate.engine.roster import Roster
from goldgate.engine.totals import Totals, calls_of
from goldgate.gate.policy import Need, Policy
from goldgate.gate.scores import CaseScores, Mark, Marks, mark_of_check, shared
from goldgate.records import GoldenExample, Trial
from goldgate.store.database import TRIAL_BITS, RunStore, decode_trial
from goldgate.system.files.json import encode_redacted

Progress = Callable[[int, int], None]
"""Called with the trials that are done, and those asked for so far."""

# A service that stays down would otherwise be retried for every case of the set.
_OUTAGE_TRIALS = 20
_OUTAGE_S = 60
# Past this many trials, a case's marks grow in a list, and become a tuple again after the need.
_SHARED_MARKS = 32


@dataclass
class Budget:
    """What an experiment may spend, over all of its plans."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost_usd: float | None = 0.0
    """None once a price was unknown."""

    def spend(self, calls: int) -> str | None:
        """Count these calls, or say why they may not be made."""
        if self.max_calls is not None and self.calls + calls > self.max_calls:
            return f"stopped at --max-calls {self.max_calls}"
        if self.cost_usd is None:
            return "--max-cost cannot be kept, as a price is unknown; set it under `prices`"
        if self.max_cost is not None and self.cost_usd >= self.max_cost:
            return f"stopped at --max-cost {self.max_cost:g}, after ${self.cost_usd:.4g}"
        self.calls += calls
        return None

    def pay(self, trial: Trial) -> None:
        checks = (each.usage for each in trial.checks)
        for usage in (trial.usage, trial.grading_usage, trial.simulator_usage, *checks):
            if usage and self.cost_usd is not None:
                self.cost_usd = None if usage.cost_usd is None else self.cost_usd + usage.cost_usd


class Scheduler:
    def __init__(
        self,
        plan: Plan,
        policy: Policy,
        roster: Roster,
        store: RunStore,
        budget: Budget,
        before_commit: Callable[[], None],
        progress: Progress | None,
    ) -> None:
        self.totals = Totals()
        self.halt: str | None = None
        """Why no more trials are started."""
        self.calls = 0
        self._executor = plan.executor
        self._declared_audit = plan.origin.declared.audit
        self._checks = plan.checks
        self._policy = policy
        self._roster = roster
        self._store = store
        self._budget = budget
        self._before_commit = before_commit
        self._progress = progress
        self._asked = array("I", bytes(4 * len(roster.scores)))
        self._long_marks: dict[int, list[list[Mark | None]]] = {}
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
                    self._count(scores, self._roster.case(scores.position), trial)
        self._settle_marks()
        self._store.drop_trials(ungraded)

    async def serve(self, slots: int) -> None:
        """Fill the policy's needs until it has no more."""
        for need in self._policy.needs():
            await self._fill(need, slots)

    async def _fill(self, need: Need, concurrency: int) -> None:
        """Make the trials that are missing, as far as the limits allow."""
        cases, trials, pause_s = need
        missing = sum(1 for _ in self._missing(cases, trials))
        self._wanted += missing
        jobs = self._missing(cases, trials)
        count = 0 if self.halt else min(concurrency, missing)
        if count and pause_s:
            await asyncio.sleep(pause_s)
        slots = [asyncio.ensure_future(self._work(jobs)) for _ in range(count)]
        try:
            await asyncio.gather(*slots)
        finally:
            for slot in slots:
                slot.cancel()
            if slots:
                await asyncio.wait(slots, timeout=2)
            self._flush()
        self._settle_marks()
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
        self.halt = self.halt or self._executor.refusal or self._budget.spend(calls)
        self.calls += 0 if self.halt else calls
        return not self.halt

    def _record(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        if trial.prompt_audit is None:
            trial.prompt_audit = self._declared_audit
        key = scores.position << TRIAL_BITS | trial.number
        self._unstored.append((key, encode_redacted(trial)))
        self._count(scores, case, trial)
        if case.simulated_user is not None:  # All of its turns were set aside for it.
            unused = self._roster.calls(scores.position) - calls_of(trial)
            self._budget.calls -= unused
            self.calls -= unused
        if self._budget.max_cost is not None:
            self._budget.pay(trial)
        if trial.score is None:
            self._watch_outage()
        else:
            self._ungraded_in_a_row = 0

    def _count(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        mark = None if trial.score is None else (trial.score, trial.passed)
        if trial.number == 1 and not scores.marks and len(scores.checks) < 2:
            scores.marks = shared((mark,))
        else:
            self._add_marks(scores, trial.number, [mark, *self._marks_of(scores, trial)])
        self._policy.observe(scores, case, trial)
        if trial.error and mark:
            scores.errors |= 1 << (trial.number - 1)
            if reads_like_outage(trial.error):
                scores.outages |= 1 << (trial.number - 1)
        self.totals.add(case, trial)

    def _marks_of(self, scores: CaseScores, trial: Trial) -> list[Mark | None]:
        """Return the trial's mark by the checks that the baseline has too, then by each check."""
        if len(scores.checks) < 2:
            return []
        by_check = {name: mark_of_check(trial, name) for name in scores.checks}
        if not _has_kept_marks(scores):
            return list(by_check.values())
        kept = [name for name in scores.checks if name not in scores.new_checks]
        results = [result for result in trial.checks if result.name in kept]
        together = None
        if not results:
            together = by_check[kept[0]]
        elif all(by_check[name] for name in kept):
            together = mean_score(self._checks, results), all(each.passed for each in results)
        return [together, *by_check.values()]

    def _add_marks(self, scores: CaseScores, number: int, row: list[Mark | None]) -> None:
        columns = self._long_marks.get(scores.position) or _columns(scores, len(row))
        for marks, mark in zip(columns, row, strict=True):
            marks += [None] * (number - len(marks))
            marks[number - 1] = mark
        if len(columns[0]) > _SHARED_MARKS:
            self._long_marks[scores.position] = columns
        else:
            _set_columns(scores, [shared(tuple(marks)) for marks in columns])

    def _settle_marks(self) -> None:
        while self._long_marks:
            position, columns = self._long_marks.popitem()
            _set_columns(self._roster.scores[position], [tuple(marks) for marks in columns])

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
            self._before_commit()
            self._store.add_trials(rows)
            self._done += len(rows)
        if self._progress:
            self._progress(self._done, self._wanted)


def _has_kept_marks(scores: CaseScores) -> bool:
    return bool(scores.before) and 0 < len(scores.new_checks) < len(scores.checks)


def _columns(scores: CaseScores, width: int) -> list[list[Mark | None]]:
    """Return each of the case's series of marks as a list that can grow."""
    if not scores.marks:
        return [[] for _ in range(width)]
    columns = [scores.marks, *scores.check_marks]
    if _has_kept_marks(scores):
        columns.insert(1, scores.kept_marks)
    return [list(marks) for marks in columns]


def _set_columns(scores: CaseScores, columns: list[Marks]) -> None:
    scores.marks = columns.pop(0)
    if _has_kept_marks(scores):
        scores.kept_marks = columns.pop(0)
    scores.check_marks = shared(tuple(columns))
