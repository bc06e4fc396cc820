"""The cases of a suite of tests, which stand where a golden set's would."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from goldgate.baselines.files import Baseline
from goldgate.engine.runners.order import History
from goldgate.engine.runners.runner import FoundTest, Listing, Place, Runner
from goldgate.errors import InputError
from goldgate.gate.scores import CaseScores, hashes_of
from goldgate.plurals import count, first_few
from goldgate.records import Budget, GoldenExample
from goldgate.store.results import Report
from goldgate.suite.settings import read_env_file
from goldgate.suite.suite import Suite

_RUNNING = "GOLDGATE_RUNNING_TESTS"
"""In the tests' processes, this variable names their suite."""
_MOST_NOTES = 10


class EarlierRun(NamedTuple):
    report: Callable[[], Report | None]
    is_subject: bool
    """This run is about that one's failures."""


class CasesOfTests:
    """Iterating over this gives a case for each test. The tests are listed once, on first use."""

    version = None

    def __init__(
        self,
        suite: Suite,
        baseline: Callable[[], Baseline | None],
        concurrency: int | None,
        *,
        may_run: bool,
        is_selected: Callable[[GoldenExample], bool] = lambda case: True,
        earlier: EarlierRun | None = None,
        is_new_baseline: bool = False,
    ) -> None:
        """A run of only some tests learns from an `earlier` one which of them need the others."""
        if os.environ.get(_RUNNING) == str(suite.folder.resolve() / suite.path.name):
            fix = "leave the test that runs it out of the suite's `tests`"
            raise suite.place(InputError("one of the suite's tests runs the suite", fix), "tests")
        self.suite = suite
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.gate_defaults: dict[str, Any] = {}
        # Tests may share a port, a file or a database, so they run one at a time unless asked.
        self.concurrency = 1
        if concurrency is not None:
            self.concurrency = concurrency
        elif "concurrency" in suite.written.data:
            self.concurrency = suite.concurrency
        self._baseline = baseline
        self._may_run = may_run
        self._is_selected = is_selected
        self._earlier = earlier
        self._is_new_baseline = is_new_baseline
        self._history = History(suite)
        variables = read_env_file(suite.folder, suite.env_file) | dict(os.environ)
        self.runner = self.runner_in(Place(suite.folder.resolve(), variables))

    def share_budget(self, budget: Budget, cases: Sequence[CaseScores]) -> None:
        """Take the budget for the runs that are no trials, and the cases that will be selected."""
        self._history.budget = budget
        self._history.cases = cases

    def explain_calls(self, calls: int) -> str:
        """Return the report's note on the runs that were no trials."""
        return (
            f"Besides the trials, tests ran {count(calls, 'time')}, to list them or to "
            "judge a test with and without the ones before it."
        )

    def runner_in(self, place: Place) -> Runner:
        """Return a runner of the suite's tests in this place."""
        suite = self.suite
        assert suite.tests
        place.variables[_RUNNING] = str(place.folder / suite.path.name)
        if suite.replay_spec:
            self._stand_in_for_keys(place.variables)
        if suite.tests.pytest is not None:
            from goldgate.engine.runners.pytest_runner import PytestRunner

            return PytestRunner(suite, place, self.concurrency, self._history, self._is_selected)
        from goldgate.engine.runners.command import CommandRunner

        return CommandRunner(suite, place, self.concurrency, self._history)

    def _stand_in_for_keys(self, variables: dict[str, str]) -> None:
        """Let the tests be imported and replayed without the keys that their recordings used."""
        from goldgate.replay.keys import stand_in_keys

        baseline = self._baseline()
        if baseline is None:
            return
        missing = [name for name in baseline.keys if not variables.get(name)]
        with stand_in_keys(missing, self.suite.folder):
            variables.update({name: os.environ[name] for name in missing if name in os.environ})

    def __iter__(self) -> Iterator[GoldenExample]:
        return (test.as_case() for test in self.listing.tests)

    @cached_property
    def listing(self) -> Listing:
        baseline = self._baseline()
        guarded = {}
        fingerprints = {}
        if baseline and baseline.has_cases:
            for case in baseline.cases():
                guarded[case.id] = case.hashes
                fingerprints[case.id] = case.fingerprint

        def is_guarded(test: FoundTest) -> bool:
            return guarded.get(test.id) == hashes_of(test.as_case())

        def as_guarded(test: FoundTest) -> FoundTest:
            if test.narrower and not self._is_new_baseline and is_guarded(test.narrower):
                return test.narrower
            return test

        try:
            self._check_budget(len(guarded))
            listing = self.runner.list_tests(
                lambda test: is_guarded(as_guarded(test)), may_run=self._may_run
            )
            listing.tests = [as_guarded(test) for test in listing.tests]
            _check_ids(listing)
        except InputError as error:
            self.runner.close()
            raise self.suite.place(error, "tests") from error
        self.notes += [*_notes(listing, fingerprints), *listing.notes]
        self._history.note_tests(listing.tests)
        if self._earlier and (report := self._earlier.report()):
            self._history.learn_from(report, is_about_it=self._earlier.is_subject)
        return listing

    def _check_budget(self, known_tests: int) -> None:
        """Refuse to list a command's tests, which runs them all, if the budget is too small."""
        assert self.suite.tests
        budget = self._history.budget
        if not self.suite.tests.command or budget.max_calls is None:
            return
        if budget.calls + known_tests > budget.max_calls:
            cause = f"listing runs all the tests, and the baseline has {known_tests:,}"
            raise InputError(cause, f"raise --max-calls to {budget.calls + known_tests} or more")

    def charge_listing(self) -> None:
        """Count the tests that ran only to be listed, once the run has selected its cases."""
        unused = self.listing.outcomes.keys() - self._history.chosen.keys()
        for test_id in unused:
            del self.listing.outcomes[test_id]
        self._history.budget.calls += len(unused)
        self._history.budget.non_trial_calls += len(unused)


def _check_ids(listing: Listing) -> None:
    seen = set(listing.left_out)
    for test in listing.tests:
        if test.id in seen:
            fix = "give each its own name, since one could pass in the other's place"
            raise InputError(f"two tests have the id `{test.id}`", fix)
        seen.add(test.id)
    if listing.tests:
        return
    cause = "there are no tests to run"
    for name, why in list(listing.left_out.items())[:1]:
        cause += f": {name} {why}"
    raise InputError(cause, "check that the runner finds and runs some with these arguments")


def _notes(listing: Listing, guarded: dict[str, str | None]) -> Iterator[str]:
    """Say why each of the baseline's tests is gone, and which other tests are no cases.

    `guarded` has the fingerprint of each of the baseline's tests, by its id.
    """
    present = {test.id for test in listing.tests}
    renamed = {test.fingerprint for test in listing.tests if test.id not in guarded}
    others = dict(listing.left_out)
    gone: dict[str, list[str]] = {}
    for test_id, fingerprint in guarded.items():
        file = test_id.partition("::")[0]
        if test_id in present or (fingerprint and fingerprint in renamed):
            continue
        if test_id in listing.deselected:
            why = "is deselected"
        else:
            why = listing.left_out.get(test_id) or listing.left_out.get(file) or "was not found"
        others.pop(test_id, None)
        others.pop(file, None)
        gone.setdefault(why, []).append(test_id)
    for why, ids in list(gone.items())[:_MOST_NOTES]:
        subject = ids[0]
        if len(ids) > 1:
            subject = f"each of {first_few(ids, 3)}"
        yield f"Of the baseline's tests, {subject} {why.rstrip('.')}."
    if others:
        names = first_few(list(others), 3)
        yield f"This leaves out {count(len(others), 'skipped or xfail test')}: {names}."
