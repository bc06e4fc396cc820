"""A suite as pytest's tests: one a case, and one for the gate."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from goldgate.cases.cases import GoldenSet
from goldgate.checks.graders import Graders
from goldgate.errors import InputError, Unavailable
from goldgate.pytest_plugin.shared_run import SuiteOutcomes, run_once
from goldgate.reports.page import Outcome
from goldgate.reports.wording import printable
from goldgate.suite.settings import parse_override
from goldgate.suite.suite import Suite, found_at, load_suite, with_overrides

_GATE = "gate"


class SuiteCollector(pytest.Collector):
    """Collecting reads the cases and calls no agent. The first of its tests runs the suite."""

    @abstractmethod
    def load(self, overrides: dict[str, Any]) -> Suite: ...

    def collect(self) -> Iterator[pytest.Item]:
        self.add_marker("golden")
        try:
            self.suite = self.load(dict(map(parse_override, self.config.getoption("goldgate_set"))))
            if self.suite.tests:  # pytest collects those tests itself.
                return
            golden = GoldenSet(self.suite, Graders(self.suite, import_own=False))
            cases = [
                (case.id, {case.agent, case.skill, case.scenario, case.category, case.difficulty})
                for case in golden
            ]
        except InputError as error:
            raise self.CollectError(printable(str(error))) from None
        with warnings.catch_warnings(
            action="always"
        ):  # Under `-W error` too, a note is no failure.
            for note in golden.notes:
                self.warn(pytest.PytestWarning(printable(note)))
        self.size = len(cases)
        for case_id, labels in cases:
            item = SuiteTest.from_parent(self, name=_test_name(case_id), case_id=case_id)
            item.extra_keyword_matches.update(filter(None, labels))
            yield item
        yield SuiteTest.from_parent(self, name=_GATE, case_id=None)

    @cached_property
    def outcomes(self) -> SuiteOutcomes | Exception:
        """An error is kept too, or each test would run the suite again."""
        tests = [item for item in self.session.items if isinstance(item, SuiteTest)]
        chosen = [test.case_id for test in tests if test.parent.nodeid == self.nodeid]
        ids = {case_id for case_id in chosen if case_id is not None}
        has_gate = None in chosen
        if has_gate or len(ids) == self.size:
            ids.clear()  # The whole suite runs, under its gate.
        try:
            return run_once(self.suite, self.config, sorted(ids), has_gate)
        except Exception as error:
            return error


class SuiteFile(SuiteCollector, pytest.File):
    def load(self, overrides: dict[str, Any]) -> Suite:
        return load_suite(_from_here(self.path), overrides)


class PythonSuite(SuiteCollector):
    parent: pytest.Module

    def load(self, overrides: dict[str, Any]) -> Suite:
        suite = getattr(self.parent.obj, self.name)
        return with_overrides(found_at(suite, f"{_from_here(self.path)}:{self.name}"), overrides)


class SuiteTest(pytest.Item):
    parent: SuiteCollector

    def __init__(self, *, case_id: str | None, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.case_id = case_id

    def setup(self) -> None:
        """What could not be graded is pytest's `error`, which is what a failed set-up gives."""
        if self.config.getoption("setuponly", False):  # Also for --setup-plan.
            return
        if self._outcome().state == "error":
            pytest.fail(printable(self._outcome().details), pytrace=False)

    def runtest(self) -> None:
        outcome = self._outcome()
        if outcome.state == "failed":
            pytest.fail(printable(outcome.details), pytrace=False)
        if outcome.state == "skipped":
            pytest.xfail(printable(outcome.message))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _outcome(self) -> Outcome:
        outcomes = self.parent.outcomes
        if isinstance(outcomes, InputError | Unavailable | OSError):
            pytest.fail(printable(str(outcomes)), pytrace=False)
        if isinstance(outcomes, Exception):
            raise outcomes
        return outcomes.gate if self.case_id is None else outcomes.cases[self.case_id]


def _test_name(case_id: str) -> str:
    """Return the id in a form that pytest can print and select by, and no other test has."""
    name = "".join(c if c.isprintable() and c != "\\" else ascii(c)[1:-1] for c in case_id)
    return r"\x67ate" if name == _GATE else name.replace("::", r":\x3a")


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
