"""What the engine runs. A suite, a skill's arm, a benchmark and a calibration each build a plan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
from goldgate.records import GoldenExample
from goldgate.store.database import RunStore
from goldgate.store.results import Control, Group, Marker, Report
from goldgate.system.git import WorkTree
from goldgate.system.layout import RunFolder


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a report says of where its run came from. None of it decides which trials are run."""

    suite: str = ""
    tree: WorkTree = field(default_factory=WorkTree)
    only: Sequence[str] = ()
    subset: str | None = None
    """How the cases were chosen, beyond `only`."""
    overrides: Sequence[str] = ()
    baseline_reference: str | None = None
    declared: Declared = field(default_factory=Declared)
    dataset_version: str | None = None
    notes: Callable[[], Iterable[str]] = tuple
    """It is asked once the run has ended."""
    skipped_earlier: int = 0
    """For a regrade, the trials that were still due when the outputs' own run stopped."""
    machine: str | None = None
    code: dict[str, str] | None = None
    """For a regrade, that of the outputs' own run."""

    @property
    def selection(self) -> list[str]:
        """Empty for a run of the whole set."""
        return sorted([*self.only, *filter(None, [self.subset])])


MakePolicy = Callable[[Sequence[CaseScores], int, tuple[str, ...], Reference | None], Policy]
"""From the cases, a plan's `trials` and `fields`, and its baseline as lined up with the cases."""


def measure(
    cases: Sequence[CaseScores], trials: int, fields: tuple[str, ...], reference: Reference | None
) -> Policy:
    return Policy(cases, trials, fields)


Diagnose = Callable[
    [RunStore, Sequence[CaseScores], Baseline | None, dict[str, str]],
    tuple[list[Group], list[Marker]],
]
"""Groups a run's failures, given its store, its cases, its baseline and the renamed cases."""


class ControlStep(Protocol):
    """Makes further trials after a run has failed, to tell whether the change is to blame."""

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


@dataclass(frozen=True, kw_only=True)
class Plan:
    place: RunFolder
    cases: Iterable[GoldenExample]
    executor: Executor
    policy: MakePolicy = measure
    doubts: Callable[[], Iterable[str]] = tuple
    """Once the cases are read, this gives any reasons in them why the run cannot pass."""
    trials: int = 1
    fields: tuple[str, ...] = STANDARD_FIELDS
    concurrency: int = 1
    baseline: Baseline | None = None
    standard: Standard | None = None
    """This is what the suite asks for today. A plan that has a baseline needs it."""
    checks: Callable[[str], Grader | None] = lambda name: None
    """The built-in checks, which can tell whether a failure is due to their own correction."""
    checks_of: Callable[[GoldenExample], Iterable[str]] = lambda case: case.expected
    """The name of each check that a trial of the case may run."""
    purpose: str = "run"
    """A run is resumed only by a plan of the same purpose."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """By name, a hash of whatever besides the cases must be unchanged for a run to be resumed."""
    inputs: Sequence[Path] = ()
    """Files that must be unchanged too, unless the run itself is seen to write them."""
    reusable: bool = False
    """The place's name covers all that shapes a trial, so any experiment may resume a run there."""
    scope: Callable[[], AbstractContextManager[object]] = nullcontext
    """What the whole run happens in, such as the suite's environment variables."""
    reports: Path | None = None
    """A folder that gets a copy of the JSON report."""
    control: ControlStep | None = None
    """Asked about a run that fails, before its report is stored."""
    diagnose: Diagnose | None = None
    """This is called for a gated run that does not pass, and its result goes in the report."""
    origin: Origin = field(default_factory=Origin)
