"""Which earlier tests must run again before a test is retried.

An earlier test may leave something that a later one needs, or that breaks it. Retried alone, the
first kind would fail every time, and the second would pass and be taken for a flake. So a retry
follows the same tests as its first trial did, until it is known that they make no difference.
That is once it has passed both in its place and alone, or has failed three times in its place and
also alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

from goldgate.engine.plan import Budget
from goldgate.engine.runners.runner import Job, Outcome, priced_trial
from goldgate.gate.scores import CaseScores
from goldgate.suite.suite import Suite

# A test that has failed this often in its place, and never passed, is likely to be broken.
_FAILURES_IN_PLACE = 3
_GRADED = ("passed", "failed", "error")

_Result = tuple[str, Outcome]
_RunBatch = Callable[[Sequence[Job]], Iterator[_Result]]


class _Position(NamedTuple):
    """A test first ran at this index of this sequence of tests, in one process."""

    sequence: list[str]
    number: int


class History:
    """This is what the runners of all versions of the agent know about the order of the tests."""

    def __init__(self, suite: Suite) -> None:
        self.budget = Budget()
        self.cases: Sequence[CaseScores] = ()
        """These are the cases that the run has selected, in their order."""
        self.positions: dict[str, _Position] = {}
        self.passed_alone: set[str] = set()
        self.failed_alone: set[str] = set()
        self._suite = suite

    def pay(self, outcome: Outcome) -> None:
        """Charge the budget for the tokens of a run that is no trial."""
        if self.budget.max_cost is not None:
            self.budget.pay(priced_trial(outcome, 0, self._suite))


class RetryOrder:
    """This arranges the batches of one version of the agent, and learns from their outcomes."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._passed_in_place: set[str] = set()
        self._passed_alone: set[str] = set()
        self._failures_in_place: Counter[str] = Counter()

    def shares(self, jobs: Sequence[Job], most: int) -> list[list[Job]]:
        """Split a batch among processes. Tests that first ran together stay together."""
        self._place_unseen_retries(jobs)
        together: defaultdict[int, list[Job]] = defaultdict(list)
        unseen = []
        for job in jobs:
            position = self._history.positions.get(job.id)
            if position:
                together[id(position.sequence)].append(job)
            else:
                unseen.append(job)
        groups = [*together.values(), *neighbours(unseen, most)]
        shares: list[list[Job]] = [[] for _ in groups[:most]]
        for number, group in enumerate(groups):
            shares[number % most] += group
        return shares

    def run(self, jobs: Sequence[Job], run_batch: _RunBatch) -> Iterator[_Result]:
        """Yield the results of the jobs of one process, with each run where it has to be."""
        yield from self._run_with_others([], self._to_try_alone(jobs), run_batch)
        yield from self._run_with_others(jobs, self._earlier_tests(jobs), run_batch)

    def note_listing(self, results: Sequence[_Result]) -> None:
        """Take note of tests that ran in this order, in one process, in order to be listed."""
        for _ in self._watch([], results):
            pass

    def _run_with_others(
        self, jobs: Sequence[Job], others: Sequence[Job], run_batch: _RunBatch
    ) -> Iterator[_Result]:
        """Yield the results of the jobs. The others run among them, and are no trials."""
        batch = [*others, *jobs]
        if not batch:
            return
        if others:
            stop = self._history.budget.spend_outside_trials(len(others))
            if stop:
                yield from ((job.id, Outcome("outage", stop, is_refusal=True)) for job in jobs)
                return
        wanted = {job.id for job in jobs}
        for test_id, outcome in self._watch(batch, run_batch(batch)):
            if test_id in wanted:
                yield test_id, outcome
            else:
                self._history.pay(outcome)

    def _to_try_alone(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the tests that one run alone may free of the tests before them.

        That run is no trial. To choose a trial by its own outcome would bias the gate.
        """
        history = self._history
        worth_trying = []
        for test_id in self._out_of_place([job.id for job in jobs]):
            if test_id in self._passed_alone or self._may_run_alone(test_id):
                continue
            has_run_alone = test_id in history.passed_alone or test_id in history.failed_alone
            if (
                has_run_alone
                or test_id in self._passed_in_place
                or self._failures_in_place[test_id] >= _FAILURES_IN_PLACE
            ):
                worth_trying.append(Job(test_id))
        return worth_trying

    def _earlier_tests(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the other tests that must run with these."""
        ids = dict.fromkeys(job.id for job in jobs)
        last: dict[int, _Position] = {}
        for test_id in self._out_of_place(ids):
            if not self._may_run_alone(test_id):
                position = self._history.positions[test_id]
                key = id(position.sequence)
                if key not in last or last[key].number < position.number:
                    last[key] = position
        earlier = (each for sequence, number in last.values() for each in sequence[:number])
        return [Job(each) for each in dict.fromkeys(earlier) if each not in ids]

    def _watch(self, jobs: Sequence[Job], results: Iterable[_Result]) -> Iterator[_Result]:
        """Pass on the results of the jobs of one process, and note how each came about."""
        history = self._history
        alone = set(self._out_of_place([job.id for job in jobs]))
        sequence: list[str] = []
        for test_id, outcome in results:
            history.positions.setdefault(test_id, _Position(sequence, len(sequence)))
            sequence.append(test_id)
            if outcome.kind == "passed" and test_id in alone:
                history.passed_alone.add(test_id)
                self._passed_alone.add(test_id)
            elif outcome.kind == "passed":
                self._passed_in_place.add(test_id)
            elif outcome.kind in _GRADED and test_id in alone:
                history.failed_alone.add(test_id)
            elif outcome.kind in _GRADED:
                self._failures_in_place[test_id] += 1
            yield test_id, outcome

    def _may_run_alone(self, test_id: str) -> bool:
        """Return True if the test has done alone what it does in its place."""
        has_failed_alone = test_id in self._history.failed_alone
        if test_id in self._history.passed_alone:
            return has_failed_alone or test_id in self._passed_in_place
        if test_id in self._passed_in_place:
            return False
        return has_failed_alone and self._failures_in_place[test_id] >= _FAILURES_IN_PLACE

    def _out_of_place(self, ids: Collection[str]) -> Iterator[str]:
        """Yield those of the tests that first ran after a test which is not among them."""
        present = set(ids)
        first_gaps: dict[int, int] = {}
        for test_id in ids:
            if test_id not in self._history.positions:
                continue
            sequence, number = self._history.positions[test_id]
            if id(sequence) not in first_gaps:
                gaps = (index for index, each in enumerate(sequence) if each not in present)
                first_gaps[id(sequence)] = next(gaps, len(sequence))
            if first_gaps[id(sequence)] < number:
                yield test_id

    def _place_unseen_retries(self, jobs: Sequence[Job]) -> None:
        """Put a test after all the earlier cases, if its first trial was stored or replayed."""
        history = self._history
        unseen = {job.id for job in jobs if job.is_retry and job.id not in history.positions}
        if not unseen:
            return
        sequence = [case.id for case in history.cases]
        for number, test_id in enumerate(sequence):
            if test_id in unseen:
                history.positions[test_id] = _Position(sequence, number)


def neighbours(jobs: Sequence[Job], most: int) -> list[list[Job]]:
    """Split jobs into even parts. Neighbours stay together, since they share fixtures."""
    if not jobs:
        return []
    size = ceil(len(jobs) / most)
    return [list(jobs[start : start + size]) for start in range(0, len(jobs), size)]
