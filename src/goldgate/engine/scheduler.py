"""The scheduler makes the trials that the policy asks for, and stores each as it finishes.

It decides nothing. A retry is one more trial that the policy has asked for.
"""

import asyncio
import time
from array import array
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any

from goldgate.checks.graders import mean_score
from goldgate.engine.plan import Plan
from goldgate.engine.report import Totals, calls_of
from goldgate.engine.roster import Roster
from goldgate.gate.policy import Need, Policy
from goldgate.gate.scores import CaseScores, Mark, Marks, mark_of_check, shared
from goldgate.gate.verdict import Gaps
from goldgate.providers.causes import reads_like_outage
from goldgate.records import Budget, GoldenExample, Trial
from goldgate.store.database import RunStore, decode_trial, trial_key
from goldgate.system.files.json import encode_redacted

Progress = Callable[[int, int], None]
"""This is called with the number of trials that are done, and the number asked for so far."""

# A service that stays down would otherwise be retried for every case of the set.
_OUTAGE_TRIALS = 20
_OUTAGE_S = 60
# Cases with equal marks share a tuple. Past this many trials, copying it for each new mark is slow,
# so the marks grow in a list until the policy next looks at them.
_SHARED_MARKS = 32


async def run_slots(run_slot: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """Run this many slots side by side. If one of them fails, the others are cancelled."""
    slots = [asyncio.create_task(run_slot()) for _ in range(count)]
    try:
        await asyncio.gather(*slots)
    finally:
        for slot in slots:
            slot.cancel()
        if slots:
            await asyncio.wait(slots, timeout=2)


class Scheduler:
    """This keeps a fixed number of slots busy with trials, within the budget."""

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
        """Once this is set, it says why no more trials are started."""
        self.calls = 0
        self._executor = plan.executor
        self._declared_audit = plan.origin.declared.audit
        self._skipped_earlier = plan.origin.skipped_earlier
        self._policy = policy
        self._roster = roster
        self._store = store
        self._budget = budget
        self._before_commit = before_commit
        self._progress = progress
        self._asked = array("I", bytes(4 * len(roster.scores)))
        """For each case, this is how many trials the policy has asked for so far."""
        self._marks = _MarkWriter(plan, roster)
        self._unstored: list[tuple[int, bytes]] = []
        self._done = 0
        self._wanted = 0
        self._ungraded_in_a_row = 0
        self._outage_began = 0.0

    @property
    def skipped(self) -> int:
        """Return how many of the trials that were asked for were not made."""
        return self._wanted - self._done

    def gaps(self) -> Gaps:
        """Return what the run could not measure."""
        return Gaps(
            skipped=self.skipped,
            halt=self.halt,
            skipped_earlier=self._skipped_earlier,
            errors=self.totals.ungraded,
            ungraded_cases=len(self.totals.ungraded_cases),
        )

    def restore(self) -> None:
        """Take over the graded trials in the store. The ungraded ones will be run again."""
        ungraded = []
        for scores, (_, _, bodies) in zip(self._roster.scores, self._store.cases(), strict=True):
            for body in bodies:
                trial = decode_trial(body)
                if trial.score is None:
                    ungraded.append(trial_key(scores.position, trial.number))
                else:
                    self._count(scores, self._roster.case(scores.position), trial)
        self._marks.settle()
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
        slot_count = min(concurrency, missing)
        if self.halt:
            slot_count = 0
        if slot_count and pause_s:
            await asyncio.sleep(pause_s)
        try:
            await run_slots(lambda: self._run_slot(jobs), slot_count)
        finally:
            self._commit()
        self._marks.settle()
        asked = self._asked
        for case in cases:
            if asked[case.position] < trials:
                asked[case.position] = trials

    def _missing(
        self, cases: Sequence[CaseScores], trials: int
    ) -> Iterator[tuple[CaseScores, int]]:
        """Yield each case and trial number that is still to be made.

        They come round by round, so that a run which is cut short covers as many cases as it can.
        """
        asked = self._asked
        for index in range(trials):
            for case in cases:
                if index < asked[case.position]:
                    continue
                if index >= len(case.marks) or case.marks[index] is None:
                    yield case, index + 1

    async def _run_slot(self, jobs: Iterator[tuple[CaseScores, int]]) -> None:
        """Make one trial after another. All slots take their jobs from the same iterator."""
        for scores, number in jobs:
            if not self._may_spend(self._roster.calls(scores.position)):
                return
            case = self._roster.case(scores.position)
            trial = await self._executor.run(case, number)
            self._record(scores, case, trial)
            # Slots that finished together share one commit. None starts its next call before that,
            # so a kill loses only the calls in flight.
            await asyncio.sleep(0)
            if self._unstored:
                self._commit()

    def _may_spend(self, calls: int) -> bool:
        """Charge the budget for these calls, or halt and return False if they may not be made."""
        if not self.halt:
            self.halt = self._executor.refusal or self._budget.spend(calls)
        if self.halt:
            return False
        self.calls += calls
        return True

    def _record(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        """Queue a new trial for the store, with its secrets masked, and account for it."""
        if trial.prompt_audit is None:
            trial.prompt_audit = self._declared_audit
        key = trial_key(scores.position, trial.number)
        self._unstored.append((key, encode_redacted(trial)))
        self._count(scores, case, trial)
        # The budget was charged for a live trial, with the most turns that it could take.
        if case.simulated_user is not None or trial.is_replayed:
            unused = self._roster.calls(scores.position) - calls_of(trial)
            self._budget.calls -= unused
            self.calls -= unused
        if self._budget.max_cost is not None and not trial.is_replayed:
            self._budget.pay(trial)
        if trial.score is None:
            self._halt_in_long_outage()
        else:
            self._ungraded_in_a_row = 0

    def _count(self, scores: CaseScores, case: GoldenExample, trial: Trial) -> None:
        """Give the policy a trial's marks, and add the trial to the report's totals."""
        self._marks.add(scores, trial)
        self._policy.observe(scores, case, trial)
        if trial.error and trial.score is not None:
            scores.errors |= 1 << (trial.number - 1)
            if reads_like_outage(trial.error):
                scores.outages |= 1 << (trial.number - 1)
        self.totals.add(case, trial)

    def _halt_in_long_outage(self) -> None:
        """Count one more ungraded trial in a row, and halt if that has gone on for too long."""
        if not self._ungraded_in_a_row:
            self._outage_began = time.monotonic()
        self._ungraded_in_a_row += 1
        lasted = time.monotonic() - self._outage_began
        if self._ungraded_in_a_row >= _OUTAGE_TRIALS and lasted > _OUTAGE_S:
            self.halt = f"stopped after {lasted:.0f} s in which no trial could be graded"

    def _commit(self) -> None:
        """Write the finished trials to the store."""
        rows, self._unstored = self._unstored, []
        if rows:
            self._before_commit()
            self._store.add_trials(rows)
            self._done += len(rows)
        if self._progress:
            self._progress(self._done, self._wanted)


class _MarkWriter:
    """This writes each trial's marks into its case's scores, where the policy reads them."""

    def __init__(self, plan: Plan, roster: Roster) -> None:
        self._checks = plan.checks
        self._roster = roster
        self._long_marks: dict[int, list[list[Mark | None]]] = {}

    def add(self, scores: CaseScores, trial: Trial) -> None:
        """Add a trial's marks. Those of a case with many trials show only after `settle`."""
        mark = None
        if trial.score is not None:
            mark = (trial.score, trial.passed)
        if trial.number == 1 and not scores.marks and len(scores.checks) < 2:
            scores.marks = shared((mark,))
        else:
            self._add_marks(scores, trial.number, [mark, *self._marks_of(scores, trial)])

    def settle(self) -> None:
        """Turn the marks that grew in lists back into tuples."""
        while self._long_marks:
            position, columns = self._long_marks.popitem()
            _set_columns(self._roster.scores[position], [tuple(marks) for marks in columns])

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
            passed = all(result.passed for result in results)
            together = (mean_score(self._checks, results), passed)
        return [together, *by_check.values()]

    def _add_marks(self, scores: CaseScores, number: int, row: list[Mark | None]) -> None:
        """Put a trial's marks in their place. Trials may finish in any order."""
        columns = self._long_marks.get(scores.position) or _columns(scores, len(row))
        for marks, mark in zip(columns, row, strict=True):
            marks += [None] * (number - len(marks))
            marks[number - 1] = mark
        if len(columns[0]) > _SHARED_MARKS:
            self._long_marks[scores.position] = columns
        else:
            _set_columns(scores, [shared(tuple(marks)) for marks in columns])


def _has_kept_marks(scores: CaseScores) -> bool:
    """Return True if the case has both new checks and checks that the baseline has."""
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
