"""Which earlier tests must run with a test that is retried, or is chosen without them.

An earlier test may leave something that a later one needs, or that breaks it. Retried alone, the
first kind would fail every time, and the second would pass and be taken for a flake. So a retry
follows the same tests as its first trial did, until it is known that they make no difference.
That is once it has passed both in its place and alone, or has failed three times in its place and
also alone.

A run of only some tests leaves the others out, unless there is a sign that they matter. One sign is
a test that fails without the earlier tests of its file. The other is a failure in an earlier run
that was not seen alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

from goldgate.engine.runners.runner import VANISHED, FoundTest, Job, Outcome, priced_trial
from goldgate.gate.scores import CaseScores
from goldgate.records import Budget
from goldgate.store.results import Report
from goldgate.suite.suite import Suite

# A test that has failed this often in its place, and never passed, is likely to be broken.
_FAILURES_IN_PLACE = 3
# A test that passes only in its place must fail this many more times alone to show that it is
# no flake. With fewer, a test that seldom passes would often have its failure overturned.
_FAILURES_ALONE = 8
_FAILED = ("failed", "error")
_GRADED = ("passed", *_FAILED)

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
        self.listed: list[str] = []
        self.cases: Sequence[CaseScores] = ()
        """These are the cases that the run has selected, in their order."""
        self.positions: dict[str, _Position] = {}
        self.passed_alone: set[str] = set()
        self.failed_alone: set[str] = set()
        self.replayed_alone: set[str] = set()
        self.judged: set[str] = set()
        """These tests have had a result that does not come from the want of an earlier test."""
        self.suspects: set[str] = set()
        """These failed in an earlier run, perhaps only because of the tests before them."""
        self.pinned: set[str] = set()
        """These are known to fail only after the tests before them, so they never run alone."""
        self._suite = suite
        self._chosen: dict[str, CaseScores] = {}
        self._in_suite: dict[str, _Position] = {}
        self._in_file: dict[str, _Position] = {}

    @property
    def chosen(self) -> dict[str, CaseScores]:
        """Return the selected cases by their ids. They are known only once the tests are listed."""
        if not self._chosen:
            self._chosen = {case.id: case for case in self.cases}
        return self._chosen

    def note_tests(self, tests: Sequence[FoundTest]) -> None:
        """Take note of all the suite's tests, in the order in which a whole run has them."""
        self.listed = [test.id for test in tests]
        files: defaultdict[str, list[str]] = defaultdict(list)
        for number, test in enumerate(tests):
            self._in_suite[test.id] = _Position(self.listed, number)
            sequence = files[test.file]
            self._in_file[test.id] = _Position(sequence, len(sequence))
            sequence.append(test.id)

    def learn_from(self, earlier: Report, *, is_about_it: bool) -> None:
        """Give a test that failed in an earlier run its place, if that may be why it failed.

        Unless this run `is_about_it`, as `--failed` and `blame` are, that has to be known.
        """
        for case in earlier.cases:
            # A replayed failure has been repeated without the other tests.
            live = [each for each in case.trials if each.score is not None and not each.is_replayed]
            if case.id not in self._in_suite or all(trial.passed for trial in live):
                continue
            alone = {trial.passes_alone for trial in live}
            if False in alone:
                self.failed_alone.add(case.id)
                continue
            if True in alone and any(trial.passed for trial in live):
                continue
            if True in alone:
                self.pinned.add(case.id)
                self.passed_alone.add(case.id)
            elif not is_about_it:
                continue
            self.suspects.add(case.id)
            self.place_in_suite(case.id)

    def earlier_in_file(self, test_id: str) -> list[str]:
        """Return the tests that come before this one in its file."""
        if test_id not in self._in_file:
            return []
        sequence, number = self._in_file[test_id]
        return sequence[:number]

    def place_in_suite(self, test_id: str) -> None:
        """Have a test that has no place yet follow all the suite's earlier tests."""
        self.positions.setdefault(test_id, self._in_suite[test_id])

    def place_in_file(self, test_id: str) -> None:
        """Have a test's retries follow the earlier tests of its file."""
        self.positions[test_id] = self._in_file[test_id]

    def passes_alone(self, test_id: str) -> bool | None:
        """Return False if the test has ever failed alone, and None if it has never run alone."""
        if test_id in self.failed_alone:
            return False
        if test_id in self.passed_alone:
            return True
        return None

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
        others = self._earlier_tests(jobs)
        present = {job.id for job in (*jobs, *others)}
        doubtful: dict[str, Outcome] = {}
        for test_id, outcome in self._run_with_others(jobs, others, run_batch):
            if self._may_lack_a_test(test_id, outcome, present):
                doubtful[test_id] = outcome
            else:
                yield self._as_trial(test_id, outcome)
        outcomes = doubtful | self._overturned([j for j in jobs if j.id in doubtful], run_batch)
        for test_id, outcome in outcomes.items():
            yield self._as_trial(test_id, outcome)

    def note_listing(self, results: Sequence[_Result]) -> None:
        """Take note of tests that ran in this order, in one process, in order to be listed."""
        for test_id, outcome in self._watch([], results):
            self._as_trial(test_id, outcome)

    def _as_trial(self, test_id: str, outcome: Outcome) -> _Result:
        """Settle a result as a trial, with what a later run has to know of the test's order."""
        if outcome.kind in _GRADED:
            self._history.judged.add(test_id)
            outcome.passes_alone = self._history.passes_alone(test_id)
        return test_id, outcome

    def _may_lack_a_test(self, test_id: str, outcome: Outcome, present: set[str]) -> bool:
        """Return True for a first failure that came without some earlier test of the same file."""
        if outcome.kind not in _FAILED or test_id in self._history.judged:
            return False
        return not present.issuperset(self._history.earlier_in_file(test_id))

    def _overturned(self, jobs: Sequence[Job], run_batch: _RunBatch) -> dict[str, Outcome]:
        """Return the outcome in its place of each test that failed only for want of another.

        Any other failure stands as the trial, so that a flake is not given a second chance.
        """
        history = self._history
        history.failed_alone.update(job.id for job in jobs)
        jobs = self._failing_again(jobs, 1, run_batch)
        for job in jobs:
            history.place_in_file(job.id)
        ids = {job.id for job in jobs}
        earlier = dict.fromkeys(each for job in jobs for each in history.earlier_in_file(job.id))
        others = [Job(each) for each in earlier if each not in ids]
        in_place = self._run_aside([*others, *jobs], run_batch)

        passing = [job for job in jobs if in_place[job.id].kind == "passed"]
        dependent = self._failing_again(passing, _FAILURES_ALONE, run_batch)
        unknown = [job for job in jobs if in_place[job.id].kind not in _GRADED]
        return {job.id: in_place[job.id] for job in (*dependent, *unknown)}

    def _failing_again(self, jobs: Sequence[Job], times: int, run_batch: _RunBatch) -> list[Job]:
        """Run the tests without the others so many times, and return those that never pass."""
        failing = list(jobs)
        for _ in range(times):
            outcomes = self._run_aside(failing, run_batch)
            passed = {test_id for test_id, each in outcomes.items() if each.kind == "passed"}
            self._history.passed_alone.update(passed)
            failing = [job for job in failing if job.id not in passed]
        return failing

    def _run_aside(self, jobs: Sequence[Job], run_batch: _RunBatch) -> dict[str, Outcome]:
        """Run tests outside their trials, and return an outcome for each."""
        if not jobs:
            return {}
        stop = self._history.budget.spend_outside_trials(len(jobs))
        if stop:
            return {job.id: Outcome("outage", stop, is_refusal=True) for job in jobs}
        outcomes = {job.id: VANISHED for job in jobs}
        for test_id, outcome in self._watch(jobs, run_batch(jobs)):
            self._history.pay(outcome)
            outcomes[test_id] = outcome
        return outcomes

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
            if test_id in history.pinned:
                continue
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
            if outcome.kind in _FAILED and history.positions[test_id].number == 0:
                history.failed_alone.add(test_id)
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
        if test_id in self._history.pinned:
            return False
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
        unseen = {job.id for job in jobs if job.number > 1 and job.id not in history.positions}
        if not unseen:
            return
        sequence = [case.id for case in history.cases]
        for number, test_id in enumerate(sequence):
            if test_id in unseen:
                history.positions[test_id] = _Position(sequence, number)


class ReplayOrder:
    """This keeps the replays of one version of the agent from being misjudged by their order."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._touched: set[str] = set()

    def run(self, jobs: Sequence[Job], run_batch: _RunBatch) -> Iterator[_Result]:
        """Yield the results of replays. One that other tests may have decided has to go live."""
        history = self._history
        due = {job.id: job for job in jobs if job.id not in history.suspects}
        for job in jobs:
            if job.id not in due:
                yield job.id, Outcome("vanished", "the tests before it may have made it fail")

        changed: dict[str, Outcome] = {}
        for test_id, outcome in run_batch(list(due.values())):
            if _has_left_recording(outcome):
                self._touched.add(test_id)
            if self._has_changed(due[test_id], outcome):
                changed[test_id] = outcome
                continue
            if outcome.kind == "passed" and self._lacks_a_replay(test_id):
                history.replayed_alone.add(test_id)
            yield test_id, outcome

        # Only these tests will go live, where one that an earlier test has broken would pass.
        if len(changed) < len(due):
            for test_id, outcome in run_batch([due[each] for each in changed]):
                if not self._has_changed(due[test_id], outcome):
                    history.place_in_suite(test_id)
                    changed[test_id] = Outcome("vanished", "the tests before it change its result")
        for test_id, outcome in changed.items():
            if not _has_left_recording(outcome) and self._lacks_a_replay(test_id):
                changed[test_id] = Outcome("vanished", "it failed without the tests before it")
        yield from changed.items()

    def _has_changed(self, job: Job, outcome: Outcome) -> bool:
        """Return True for a replay that left its recording, or fails where the baseline passed."""
        if _has_left_recording(outcome):
            return True
        if outcome.kind == "passed":
            return False
        marks = self._history.chosen[job.id].before[job.number - 1 : job.number]
        return any(passed for _, passed in marks)

    def _lacks_a_replay(self, test_id: str) -> bool:
        """Return True if the test may need an earlier one that is left out, or was cut short."""
        history = self._history
        if test_id in history.replayed_alone:
            return False
        earlier = history.earlier_in_file(test_id)
        return any(each in self._touched or each not in history.chosen for each in earlier)


def _has_left_recording(outcome: Outcome) -> bool:
    return outcome.kind not in _GRADED or bool(outcome.traffic and outcome.traffic.miss)


def neighbours(jobs: Sequence[Job], most: int) -> list[list[Job]]:
    """Split jobs into even parts. Neighbours stay together, since they share fixtures."""
    if not jobs:
        return []
    size = ceil(len(jobs) / most)
    return [list(jobs[start : start + size]) for start in range(0, len(jobs), size)]
