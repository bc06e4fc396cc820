"""What goldgate asks of a test runner, and how a test's outcome becomes a trial."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from goldgate.agents.faults import origin_in
from goldgate.baselines.cases import FINGERPRINT, TEST_CHECK
from goldgate.records import CheckResult, GoldenExample, Playback, Reply, Traffic, Trial
from goldgate.suite.suite import Suite
from goldgate.system.workers import Worker

SCRIPT_SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
TEST_FOLDER = re.compile(r"(\w+_)?tests?|tests?_\w+|testing|__tests__")
"""All the code in a folder of such a name is test code."""

Kind = Literal["passed", "failed", "error", "skipped", "xfail", "outage", "vanished"]


class Outcome(Struct, omit_defaults=True):
    """This is how one run of one test ended.

    `failed` is an assertion that did not hold. `error` is any other exception, a crash or a
    timeout. `vanished` means that the test was asked for and that nothing is known of it.
    """

    kind: Kind
    reason: str = ""
    output: str = ""
    """This is the traceback, and whatever the test printed or logged."""
    seconds: float | None = None
    is_refusal: bool = False
    """Waiting will not mend this outage, so the run stops."""
    traffic: Traffic | None = None
    calls: Reply | None = None
    """With `replay`, this has the tokens and the tool calls that its model calls show."""
    passes_alone: bool | None = None


VANISHED = Outcome("vanished", "the runner ended without a result for this test")


class FoundTest(Struct, omit_defaults=True):
    """This is one test, as its runner lists it."""

    id: str
    file: str = ""
    marks: list[str] = []
    input: Any = None
    """This is what the test is known by if its id shifts. It defaults to the id."""
    source: str | None = None
    """This is a hash of the source that holds the test's assertions, where that can be known."""
    fingerprint: str | None = None
    """This covers its source, its parameters and its marks, but neither its name nor its file."""
    narrower: "FoundTest | None" = None
    """A baseline that hashed less of the test's source knows it as this."""

    def as_case(self) -> GoldenExample:
        metadata: dict[str, Any] = {}
        if self.file:
            metadata["file"] = self.file
        if len(self.marks) == 1:
            metadata["mark"] = self.marks[0]
        elif self.marks:
            metadata["mark"] = self.marks
        if self.fingerprint:
            metadata[FINGERPRINT] = self.fingerprint
        return GoldenExample(
            id=self.id,
            input=self.input or self.id,
            expected={TEST_CHECK: self.source or True},
            category=self.file or "general",
            metadata=metadata,
        )


@dataclass
class Listing:
    """This is what a runner has found."""

    tests: list[FoundTest]
    left_out: dict[str, str] = field(default_factory=dict)
    """By a test's id or its file, this says why it is no case, as in `is skipped: no key`."""
    deselected: set[str] = field(default_factory=set)
    """The suite's own arguments leave out these ids."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """These tests had to be run to be listed. Each outcome serves as its test's first trial."""
    files: list[Path] = field(default_factory=list)
    """These files and folders are the tests' own. Another version of the agent gets today's."""
    notes: list[str] = field(default_factory=list)


class Job(Struct, omit_defaults=True):
    """A job asks for one run of one test."""

    id: str
    playback: Playback | None = None
    number: int = 1
    """This is the number of the test's trial."""

    @property
    def is_replay(self) -> bool:
        return self.playback is not None and self.playback.mode == "replay"


class Place(NamedTuple):
    """This is where a runner works: in the user's own folder, or in another version's checkout."""

    folder: Path
    variables: dict[str, str]
    """This is the whole environment of the runner's processes."""
    launcher: Sequence[str] = ()
    """These words go before a command."""
    moved: Callable[[str], str] = str
    """This turns each absolute path in an argument to its counterpart in this place."""
    new_worker: Callable[[], Worker] = Worker
    scratch: Path | None = None
    """Under a launcher, temporary files must go in this folder."""


class Runner(Protocol):
    """A runner lists and runs tests. Its methods block, and are called one at a time."""

    def list_tests(self, is_guarded: Callable[[FoundTest], bool], *, may_run: bool) -> Listing:
        """List the tests, or raise InputError if any of them may be missing.

        `is_guarded` says whether the baseline has this very test. A dry run has no `may_run`.
        """

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[str, Outcome]]:
        """Run a batch of different tests, and yield each id with its outcome once that is known.

        No state may come from an earlier batch. In a checkout, this is called with no listing.
        """

    def close(self) -> None:
        """End the runner's processes. It may be called from another thread during `run`."""


def trial_of(outcome: Outcome, number: int) -> Trial:
    """Return the trial of an outcome. A test that gave no verdict on the agent is ungraded."""
    trial = Trial(
        output=outcome.output,
        number=number,
        score=None,
        passed=False,
        error=None,
        latency_s=outcome.seconds,
        checks=[],
        traffic=outcome.traffic,
        passes_alone=outcome.passes_alone,
    )
    if outcome.calls:
        for name in ("tool_calls", "calls_doubt", "usage", "usage_doubt", "model"):
            setattr(trial, name, getattr(outcome.calls, name))
    if outcome.kind in ("passed", "failed"):
        trial.passed = outcome.kind == "passed"
        trial.score = float(trial.passed)
        trial.checks = [CheckResult(trial.score, reason=outcome.reason, name=TEST_CHECK)]
        return trial

    trial.replied = False
    trial.error = outcome.reason or "the test gave no result"
    trial.error_type, trial.error_place = origin_in(trial.error)
    if outcome.kind == "error":
        trial.score = 0.0
    elif outcome.kind in ("skipped", "xfail"):
        trial.error = f"the test {why_left_out(outcome)}"
    return trial


def priced_trial(outcome: Outcome, number: int, suite: Suite) -> Trial:
    """Return the trial of an outcome, with the cost of its model calls at the suite's prices."""
    calls = outcome.calls
    if calls and calls.usage:
        from goldgate.providers.prices import priced_by_call

        model = calls.model or ""
        calls.usage = priced_by_call(calls.usage, calls.usage_by_call, suite.prices, model)
    return trial_of(outcome, number)


def why_left_out(outcome: Outcome) -> str:
    """Say of a test that was skipped or expected to fail that it was, with its own reason."""
    words = "is skipped"
    if outcome.kind == "xfail":
        words = "is expected to fail (xfail)"
    if outcome.reason:
        return f"{words}: {outcome.reason}"
    return words
