"""The result of a run. Its JSON is the JSON report."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, overload

import msgspec
from msgspec import Struct, field

from goldgate.errors import InputError
from goldgate.gate.findings import BaselineFindings, Provenance, Sensitivity, Violation
from goldgate.gate.scores import hashes_of
from goldgate.records import GoldenExample, Status, Trial, Turn, Usage, Verdict
from goldgate.store.database import RunStore, StoredCase
from goldgate.system.files.json import read_with_cases
from goldgate.system.files.text import open_bytes
from goldgate.system.redaction import keep_readable

REPORT_SCHEMA = 1

Finding = Literal["broken", "failing", "flaky", "fixed", "known"]
"""How a case stands to the baseline. `known` is a failure that the baseline had too."""

UNGRADED, NEW_FAILURE = 6.0, 8.0
"""The `concern` of a case with no graded round, and the least of one that is no old failure."""


def concern(
    status: Status, finding: Finding | None, score: float | None, before: "Before | None"
) -> float:
    """How high a case belongs in a report: broken ones on top, and 0 for one that passes."""
    if status == "pass" and finding != "broken":
        return 0.0
    rank = {"broken": 12, "failing": 10, None: NEW_FAILURE, "flaky": 4}.get(finding, 2)
    if finding == "known" and before and before.mostly_passed:
        rank += 1
    return UNGRADED if score is None else rank + 1 - score


class Before(Struct, omit_defaults=True):
    """A case in the baseline. Its output is there if it was kept, or its run is in the store."""

    score: float
    passed: int
    trials: int
    output: Any = None
    trial: Trial | None = None
    """The one that gave `output`, without its trace, if the baseline's run is in the store."""

    @property
    def mostly_passed(self) -> bool:
        """Then a failure is worth showing, even where the gate cannot hold it against a change."""
        return 2 * self.passed > self.trials


class CaseReport(Struct, omit_defaults=True):
    id: str
    status: Status
    score: float | None
    rounds: int
    """How many of the trials count towards `score` and `status`. The rest are retries."""
    input: Any
    expected: dict[str, Any]
    category: str
    difficulty: str
    trials: list[Trial]
    agent: str | None = None
    skill: str | None = None
    scenario: str | None = None
    description: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    turns: tuple[Turn, ...] = ()
    must_fail: tuple[str, ...] = ()
    finding: Finding | None = None
    edit: Literal["added", "changed"] | None = None
    before: Before | None = None
    hashes: str | None = None
    """Those of the true case, where a secret is masked in this copy."""
    simulated_user: dict[str, Any] | None = None

    @property
    def is_replayed(self) -> bool:
        """Return True if the case's trials replay the baseline's, and so are no fresh evidence."""
        return any(trial.is_replayed for trial in self.trials)

    def true_hashes(self) -> str:
        return self.hashes or hashes_of(self.example())

    def example(self) -> GoldenExample:
        """The case as it was run."""
        return GoldenExample(*(getattr(self, name) for name in GoldenExample.__dataclass_fields__))


class Counts(Struct):
    cases: int
    passed: int
    failed: int
    ungraded: int
    agent_calls: int
    ungraded_trials: int = 0
    truncated_trials: int = 0
    skipped_trials: int = 0
    """Those that were due, but not started because a limit or an outage stopped the run."""


class SliceReport(Struct):
    """The cases that share a field's value. The whole set is `overall`."""

    field: str
    value: str
    cases: int
    score: float | None
    pass_rate: float | None
    pass_rate_interval: tuple[float, float]
    baseline_score: float | None = None
    delta: float | None = None
    """The change of score over the cases that are the same as in the baseline."""


class CheckReport(Struct):
    """One check, over the cases that have it."""

    name: str
    cases: int
    score: float | None
    baseline_score: float | None = None
    delta: float | None = None


class Repeats(Struct):
    """The chance that one of k trials passes (pass@k), and that all do (pass^k)."""

    k: int
    pass_at_k: float
    pass_hat_k: float


class ClassReport(Struct):
    """One class of a set of `decision` cases."""

    name: str
    cases: int
    precision: float
    recall: float
    f1: float


class Group(Struct):
    """Failing cases that fail alike. The first is the one to show."""

    kind: Literal["error", "output", "check", "step"]
    summary: str
    cases: list[str]


class Marker(Struct):
    """A field's value whose cases have more of the new failures than chance would give them."""

    field: str
    value: str
    cases: int
    failed: int
    other_cases: int
    other_failed: int
    baseline_score: float | None = None
    score: float | None = None
    """Both scores are over those of its cases that are the same as in the baseline."""


class Control(Struct):
    """The suspect cases, by what the baseline's commit did on them in the same minutes."""

    commit: str
    change: list[str] = field(default_factory=list)
    """The old code passes them, so the change broke them."""
    both: list[str] = field(default_factory=list)
    """The old code fails them too."""
    unclear: list[str] = field(default_factory=list)


class Touched(Struct):
    """This is a case that could not be replayed, and so ran live."""

    case: str
    diff: str = ""
    """This compares the first request that differs with the recorded one, if there is one."""
    why: str = ""
    ignore: str | None = None
    """Where only something like a date differs, this pattern for `replay.ignore` covers it."""


class Replay(Struct):
    """This says which of a run's cases were replayed. Both counts of calls are of model calls."""

    untouched: int
    touched: list[Touched]
    replayed_calls: int = 0
    live_calls: int = 0
    recorded_from: str | None = None
    recorded_until: str | None = None
    """These are the times of the oldest and the newest recording that the run tried."""
    hosts: list[str] = field(default_factory=list)
    """Live trials reached these hosts, which are not recorded."""


class Report(Struct, kw_only=True):
    """A graded run. Rates are None where no case could be graded."""

    schema: int = REPORT_SCHEMA
    run: str
    suite: str = ""
    """The suite as a command names it. Empty for a run that no command can repeat."""
    plan: str = ""
    """The name that the store keeps the run under."""
    purpose: str = "run"
    """`run`, `baseline` or `regrade`, or the workflow that made it."""
    gated: bool = True
    """False for a run that only measures, which passes once every trial is graded."""
    timestamp: str = ""
    duration_s: float = 0.0
    commit: str | None = None
    dirty: bool = False
    verdict: Verdict
    reasons: list[str]
    notes: list[str] = field(default_factory=list)
    """What a reader should know that does not decide the verdict."""
    score: float | None
    pass_rate: float | None
    pass_rate_interval: tuple[float, float]
    counts: Counts
    slices: list[SliceReport]
    baseline: BaselineFindings | None
    repeats: list[Repeats] = field(default_factory=list)
    classes: list[ClassReport] = field(default_factory=list)
    usage: Usage | None = None
    grading_usage: Usage | None = None
    provenance: Provenance = field(default_factory=Provenance)
    only: list[str] = field(default_factory=list)
    """The `--only` filters, where this is not the whole set."""
    overrides: list[str] = field(default_factory=list)
    """The `--set` flags."""
    baseline_reference: str | None = None
    """What `--baseline` named."""
    baseline_commit: str | None = None
    subset: str | None = None
    """The flags that chose a sample, or the cases that had failed."""
    warnings: list[str] = field(default_factory=list)
    """What a reader must see first, although it fails no build."""
    checks: list[CheckReport] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    sensitivity: Sensitivity | None = None
    """For a pass against a baseline that lists its cases."""
    groups: list[Group] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    control: Control | None = None
    simulator_usage: Usage | None = None
    replay: Replay | None = None
    cases_in_doubt: bool = False
    """This is True if the golden set may not have been read as it was meant."""
    cases: Sequence[CaseReport] = ()
    """In the golden set's order. A stored run reads them from disk as they are iterated."""

    @property
    def is_partial(self) -> bool:
        """Whether it ran only some of the golden set."""
        return bool(self.only or self.subset)

    @property
    def replayed_cases(self) -> int:
        """Return how many cases were replayed, and so tell nothing of the provider today."""
        return self.replay.untouched if self.replay else 0

    def __repr__(self) -> str:
        return f"Report(run={self.run!r}, verdict={self.verdict!r}, reasons={self.reasons!r})"


def head_of(report: Report) -> dict[str, Any]:
    head = msgspec.structs.asdict(report)
    del head["cases"]
    return head


_decode_case = msgspec.json.Decoder(CaseReport).decode


class StoredCases(Sequence[CaseReport]):
    """A report's cases, read from its file each time that they are iterated."""

    def __init__(self, path: Path, count: int) -> None:
        self.path = path.absolute()
        self._count = count

    def encoded(self, start: int = 0) -> Iterator[bytes]:
        """Each case's JSON."""
        if self.path.suffix == ".sqlite":
            with RunStore.open(self.path) as store:
                yield from map(case_json, store.cases(start))
        else:
            with open_bytes(self.path) as stream:
                yield from islice(read_with_cases(stream)[1] or (), start, None)

    def __iter__(self) -> Iterator[CaseReport]:
        return map(self._decode, self.encoded())

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> CaseReport: ...
    @overload
    def __getitem__(self, index: slice) -> list[CaseReport]: ...
    def __getitem__(self, index: int | slice) -> CaseReport | list[CaseReport]:
        if isinstance(index, slice):
            return [self[position] for position in range(self._count)[index]]
        return self._decode(next(self.encoded(range(self._count)[index])))

    def _decode(self, line: bytes) -> CaseReport:
        try:
            return read_case(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            fix = "use the file as goldgate wrote it"
            raise InputError(f"a case is damaged: {error}", fix, self.path) from error


def read_case(line: bytes) -> CaseReport:
    case = _decode_case(line)
    keep_readable([case.id])
    return case


def case_json(stored: StoredCase) -> bytes:
    case, outcome, trials = stored
    assert outcome is not None
    return b'%b,%b,"trials":[%b]}' % (case[:-1], outcome[1:-1], b",".join(trials))
