"""A plan is what the engine runs. A suite builds one, and so does every other workflow."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from goldgate.baselines.files import Baseline
from goldgate.baselines.provenance import Declared
from goldgate.baselines.standard import Standard
from goldgate.checks.grader import Grader
from goldgate.engine.executor import Executor
from goldgate.engine.roster import Roster
from goldgate.gate.policy import Gate, Policy
from goldgate.gate.reference import Reference
from goldgate.gate.scores import STANDARD_FIELDS, CaseScores
from goldgate.gate.verdict import Decision
from goldgate.records import Budget, GoldenExample
from goldgate.store.database import RunStore
from goldgate.store.results import Control, Group, Marker, Replay, Report
from goldgate.system.git import WorkTree
from goldgate.system.layout import RunFolder


@dataclass(frozen=True, kw_only=True)
class Origin:
    """This tells a report where its run came from. None of it decides which trials are made."""

    suite: str = ""
    tree: WorkTree = field(default_factory=WorkTree)
    only: Sequence[str] = ()
    subset: str | None = None
    """These are the flags besides `--only` that chose the cases, such as `--sample 20`."""
    overrides: Sequence[str] = ()
    baseline_reference: str | None = None
    declared: Declared = field(default_factory=Declared)
    dataset_version: str | None = None
    notes: Callable[[], Iterable[str]] = tuple
    """This returns notes for the report. It is called once the run has ended."""
    skipped_earlier: int = 0
    """When regrading, this many trials were still due when the original run stopped."""
    machine: str | None = None
    code: dict[str, str] | None = None
    """When regrading, these are hashes of the code that produced the stored outputs."""


MakePolicy = Callable[[Sequence[CaseScores], int, tuple[str, ...], Reference | None], Policy]
"""This makes a policy from the cases, the plan's `trials` and `fields`, and the baseline."""


def measure(
    cases: Sequence[CaseScores], trials: int, fields: tuple[str, ...], reference: Reference | None
) -> Policy:
    """Return the policy that gives every case the same number of trials, and gates nothing."""
    return Policy(cases, trials, fields)


Diagnose = Callable[
    [RunStore, Sequence[CaseScores], Baseline | None, dict[str, str]],
    tuple[list[Group], list[Marker]],
]
"""This groups a run's failures, given its store, its cases, its baseline and the renamed cases."""


class ControlStep(Protocol):
    """A control makes further trials after a run has failed, to tell if the change is to blame."""

    @property
    def most_trials(self) -> int:
        """Return the most trials that it can add for one case."""

    def __call__(
        self,
        run: "Callable[[Plan], Report]",
        plan: "Plan",
        gate: Gate,
        decision: Decision,
        roster: Roster,
        store: RunStore,
    ) -> Control | None: ...


class ReplayStep(Protocol):
    """This step records or replays the calls of a suite that has `replay`."""

    async def begin(
        self, policy: Policy, roster: Roster, store: RunStore, slots: int
    ) -> Replay | None:
        """Do what comes before the first live trial. Any trials that it makes go in the store."""


class NonTrialCalls(Protocol):
    """This makes calls that are not trials, such as the tests that run before a retried one."""

    def share_budget(self, budget: Budget, cases: Sequence[CaseScores]) -> None:
        """Take the budget that pays for the calls, and the cases that will be selected."""

    def explain_calls(self, calls: int) -> str:
        """Return the report's note on why this many calls were made."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A plan has cases, an executor that makes their trials, and a policy that asks for them."""

    place: RunFolder
    """The run is stored in this folder."""
    cases: Iterable[GoldenExample]
    executor: Executor
    policy: MakePolicy = measure
    doubts: Callable[[], Iterable[str]] = tuple
    """Once the cases are read, this gives any reasons in them why the run cannot pass."""
    trials: int = 1
    """Every case gets this many trials to begin with."""
    fields: tuple[str, ...] = STANDARD_FIELDS
    """The results are sliced by these fields of the cases."""
    concurrency: int = 1
    baseline: Baseline | None = None
    standard: Standard | None = None
    """This is what the suite asks for today. A plan that has a baseline needs it."""
    checks: Callable[[str], Grader | None] = lambda name: None
    """This finds a built-in check by name, to tell whether it counts towards a score."""
    checks_of: Callable[[GoldenExample], Iterable[str]] = lambda case: case.expected
    """This names each check that a trial of the case may run."""
    purpose: str = "run"
    """A run is resumed only by a plan of the same purpose."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """These named hashes, besides the cases, must be unchanged for a run to be resumed."""
    inputs: Sequence[Path] = ()
    """These files must be unchanged too, unless the run itself is seen to write them."""
    reusable: bool = False
    """Set this if the place's name covers all that shapes a trial. Any experiment may resume it."""
    scope: Callable[[], AbstractContextManager[object]] = nullcontext
    """The whole run happens inside this context, which may set environment variables."""
    reports: Path | None = None
    """This folder gets a copy of the JSON report."""
    non_trial_calls: NonTrialCalls | None = None
    """A plan needs this if its executor makes calls besides its trials."""
    replay: ReplayStep | None = None
    keys: Collection[str] = ()
    """Recorded calls took their keys from these variables, so the agent may load without them."""
    control: ControlStep | None = None
    """This is called for a run that fails, before its report is stored."""
    diagnose: Diagnose | None = None
    """This is called for a gated run that does not pass, and its result goes in the report."""
    origin: Origin = field(default_factory=Origin)
