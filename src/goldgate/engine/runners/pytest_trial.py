"""Run one pytest test once, and say how it ended, whatever a plugin would rather report."""

import signal
import sys
import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol

from goldgate.agents.faults import is_outage
from goldgate.checks.source import is_users
from goldgate.engine.runners.runner import Job, Outcome
from goldgate.errors import Refused
from goldgate.suite.spec import ReplaySpec

_LONGEST_REASON = 4000
_LONGEST_SECTION = 20_000
_REPLAY_GRACE_S = 0.05


class PytestTrials:
    """This plugin runs each test's three phases itself, so that no other plugin can rerun it."""

    def __init__(
        self, session: pytest.Session, timeout_s: float, replay: ReplaySpec | None
    ) -> None:
        self.has_stopped = False
        """A test has ended pytest's session, or spoilt a fixture, so no other may follow it."""
        self._session = session
        self._timeout_s = timeout_s
        self._replay = replay
        self._is_tearing_down = False
        self._deadline = 0.0
        self._reports: list[pytest.TestReport] = []
        self._errors: list[tuple[str, pytest.ExceptionInfo[BaseException]]] = []
        # Among hooks that ask to be first, the one that was registered last is.
        session.config.pluginmanager.register(self)

    def run(self, item: pytest.Item, next_item: pytest.Item | None, job: Job) -> Outcome:
        if self._replay is None:
            return self._run(item, next_item)
        from goldgate.engine.runners.pytest_replay import run_recorded

        run = partial(self._run, item, next_item)
        outcome = run_recorded(run, self._replay, job.playback, self._cut_short)
        # pytest would give a shared fixture's error to the next test, whose replay may be good.
        if outcome.kind == "vanished" and any(phase == "setup" for phase, _ in self._errors):
            self._stop()
        return outcome

    def _run(self, item: pytest.Item, next_item: pytest.Item | None) -> Outcome:
        self._reports, self._errors = [], []
        self._is_tearing_down = False
        started = time.perf_counter()
        self._deadline = started + self._timeout_s
        try:
            with self._time_limit():
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            outcome = self._outcome(item)
        except BaseException as error:
            outcome = Outcome("vanished", f"pytest's session ended in this test: {_words(error)}")
            self._stop()
        outcome.seconds = round(time.perf_counter() - started, 6)
        if outcome.seconds > self._timeout_s:  # The test may have caught the interruption.
            outcome.kind, outcome.reason = "error", f"timed out after {self._timeout_s:g} s"
        outcome.output = self._output()
        return outcome

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        runtestprotocol(item, nextitem=nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # A plugin may clear the exception, and unittest's own is set only while it is reported.
        before = call.excinfo
        report = yield
        error = before or call.excinfo
        if error and not report.skipped:
            self._errors.append((call.when, error))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._is_tearing_down = True
        left_s = self._deadline - time.perf_counter()
        if self._replay and left_s > 0:  # A replay that was to be cut short has ended by itself.
            _interrupt_in(left_s)

    def _cut_short(self) -> None:
        """Interrupt a replay that has left its recording, and may be in a retry's back-off."""
        if not self._is_tearing_down:
            _interrupt_in(_REPLAY_GRACE_S)

    def _stop(self) -> None:
        self.has_stopped = True
        with suppress(BaseException):
            self._session._setupstate.teardown_exact(None)

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        """Interrupt a test that overruns, so that its fixtures are still torn down."""

        def interrupt(*_: object) -> NoReturn:
            pytest.fail(f"timed out after {self._timeout_s:g} s")

        if sys.platform != "win32":
            signal.signal(signal.SIGALRM, interrupt)
        _interrupt_in(self._timeout_s)
        try:
            yield
        finally:
            _interrupt_in(0)

    def _outcome(self, item: pytest.Item) -> Outcome:
        outcomes = [_outcome_of_error(phase, error) for phase, error in self._errors]
        # A failure stands, even if a service was down as well.
        outcomes.sort(key=lambda outcome: outcome.kind == "outage")
        if outcomes:
            return outcomes[0]
        for report in self._reports:
            if not report.passed and not report.skipped:
                return Outcome("failed", report.longreprtext[-_LONGEST_REASON:].strip())
        for report in self._reports:
            is_subtest = hasattr(report, "context")
            if hasattr(report, "wasxfail"):
                return Outcome("xfail", report.wasxfail.removeprefix("reason: "))
            if report.skipped and not is_subtest:
                return Outcome("skipped", skip_reason(report))
        was_called = any(report.when == "call" for report in self._reports)
        if was_called or item.config.option.setuponly:
            return Outcome("passed")
        return Outcome("vanished", "pytest did not call the test")

    def _output(self) -> str:
        """Return what the test printed and logged, and then any tracebacks."""
        parts = []
        sections = dict.fromkeys(each for report in self._reports for each in report.sections)
        for title, text in sections:
            if len(text) > _LONGEST_SECTION:
                half = _LONGEST_SECTION // 2
                text = f"{text[:half]}\n[...]\n{text[-half:]}"
            parts.append(f"{title}:\n{text.rstrip()}")
        parts += [report.longreprtext for report in self._reports if report.failed]
        return "\n\n".join(parts)


def skip_reason(report: Any) -> str:
    """Return the reason in the report of a skipped test or module."""
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped").removeprefix(": ")
    return ""


def _interrupt_in(seconds: float) -> None:
    """Set the timer, or clear it with 0. Where there is none, goldgate ends the process."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)


def _outcome_of_error(phase: str, caught: pytest.ExceptionInfo[BaseException]) -> Outcome:
    error = caught.value
    reason = _words(error)
    if is_outage(error):
        return Outcome("outage", reason, is_refusal=isinstance(error, Refused))
    is_assertion = isinstance(error, AssertionError | pytest.fail.Exception)
    if is_assertion and str(error):
        reason = str(error)[:_LONGEST_REASON]
    if phase != "call":
        reason = f"in {phase}: {reason}"
    if is_assertion:
        return Outcome("failed", reason)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users(frame.filename):
            return Outcome("error", f"{reason} ({Path(frame.filename).name}:{frame.lineno})")
    return Outcome("error", reason)


def _words(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:_LONGEST_REASON]}".removesuffix(": ")
