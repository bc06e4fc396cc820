"""A Report is the result of a run, and its JSON is the JSON report."""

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
"""This says how a case stands to the baseline. `known` is a failure that the baseline had too."""

UNGRADED = 6.0
"""This is the `concern` of a case that has no graded trial."""
NEW_FAILURE = 8.0
"""A case with at least this `concern` fails, and did not fail in the baseline."""
_RANKS = {"broken": 12, "failing": 10, None: NEW_FAILURE, "flaky": 4, "known": 2, "fixed": 2}


def concern(
    status: Status, finding: Finding | None, score: float | None, before: "Before | None"
) -> float:
    """Return how high a case belongs in a report. Broken ones are highest, and a pass is 0."""
    if status == "pass" and finding != "broken":
        return 0.0
    if score is None:
        return UNGRADED
    rank = _RANKS[finding]
    if finding == "known" and before and before.mostly_passed:
        rank += 1
    return rank + 1 - score


class Before(Struct, omit_defaults=True):
    """This is a case's result in the baseline, with its output if that is still known."""

    score: float
    passed: int
    trials: int
    output: Any = None
    trial: Trial | None = None
    """This is the trial that gave `output`, less its trace, if its run is still in the store."""

    @property
    def mostly_passed(self) -> bool:
        """Return True if most of these trials passed, so that a failure is worth showing."""
        return 2 * self.passed > self.trials


class CaseReport(Struct, omit_defaults=True):
    """This is one case with all of its trials, and how it stands to the baseline."""

    id: str
    status: Status
    score: float | None
    rounds: int
    """This many of the trials count towards `score` and `status`. The rest are retries."""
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
    """These are the case's true hashes, where this copy would give others, as when masked."""
    simulated_user: dict[str, Any] | None = None

    @property
    def is_replayed(self) -> bool:
        """Return True if the case's trials replay the baseline's, and so are no fresh evidence."""
        return any(trial.is_replayed for trial in self.trials)

    def true_hashes(self) -> str:
        """Return the hashes by which a baseline knows the case."""
        return self.hashes or hashes_of(self.example())

    def example(self) -> GoldenExample:
        """Return the case as it was run."""
        return GoldenExample(*(getattr(self, name) for name in GoldenExample.__dataclass_fields__))


class Counts(Struct):
    """These count a run's cases, calls and trials."""

    cases: int
    passed: int
    failed: int
    ungraded: int
    agent_calls: int
    ungraded_trials: int = 0
    truncated_trials: int = 0
    skipped_trials: int = 0
    """These trials were due, but were not started because a limit or an outage stopped the run."""


class SliceReport(Struct):
    """A slice is the cases that share a field's value. The whole set is `overall`."""

    field: str
    value: str
    cases: int
    score: float | None
    pass_rate: float | None
    pass_rate_interval: tuple[float, float]
    baseline_score: float | None = None
    delta: float | None = None
    """This is the change of score over the cases that are the same as in the baseline."""


class CheckReport(Struct):
    """This is one check's score, over the cases that have it."""

    name: str
    cases: int
    score: float | None
    baseline_score: float | None = None
    delta: float | None = None


class Repeats(Struct):
    """These are the chances that one of k trials passes (pass@k), and that all do (pass^k)."""

    k: int
    pass_at_k: float
    pass_hat_k: float


class ClassReport(Struct):
    """These are the figures of one class in a set of `decision` cases."""

    name: str
    cases: int
    precision: float
    recall: float
    f1: float


class Group(Struct):
    """A group is cases that fail alike. The first is the one to show."""

    kind: Literal["error", "output", "check", "step"]
    summary: str
    cases: list[str]


class Marker(Struct):
    """A marker is a field's value whose cases have more new failures than chance would give."""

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
    """This sorts the suspect cases by what the old code did on them in the same minutes."""

    commit: str
    change: list[str] = field(default_factory=list)
    """The old code passes these cases, so the change broke them."""
    both: list[str] = field(default_factory=list)
    """The old code fails these cases too."""
    unclear: list[str] = field(default_factory=list)


class Touched(Struct):
    """This is a case that could not be replayed, and so needs live trials."""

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
    """This is a graded run. Rates are None where no case could be graded."""

    schema: int = REPORT_SCHEMA
    run: str
    suite: str = ""
    """This names the suite as a command would. It is empty if no command can repeat the run."""
    plan: str = ""
    """The store keeps the run under this name."""
    purpose: str = "run"
    """This is `run`, `baseline` or `regrade`, or the workflow that made it."""
    gated: bool = True
    """This is False for a run that only measures, which passes once every trial is graded."""
    timestamp: str = ""
    duration_s: float = 0.0
    commit: str | None = None
    dirty: bool = False
    verdict: Verdict
    reasons: list[str]
    notes: list[str] = field(default_factory=list)
    """A reader should know these things, but they do not decide the verdict."""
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
    """These are the run's `--only` filters."""
    overrides: list[str] = field(default_factory=list)
    """These are the run's `--set` flags."""
    baseline_reference: str | None = None
    """This is what `--baseline` named."""
    baseline_commit: str | None = None
    subset: str | None = None
    """These are the flags that chose a sample, or the cases that had failed."""
    warnings: list[str] = field(default_factory=list)
    """A reader must see these first, although they fail no build."""
    checks: list[CheckReport] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    sensitivity: Sensitivity | None = None
    """This says what a pass could have missed, if its baseline lists its cases."""
    groups: list[Group] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    control: Control | None = None
    simulator_usage: Usage | None = None
    replay: Replay | None = None
    cases_in_doubt: bool = False
    """This is True if the golden set may not have been read as it was meant."""
    cases: Sequence[CaseReport] = ()
    """These are in the golden set's order. A stored run reads them from disk as it goes."""

    @property
    def is_rerun(self) -> bool:
        """Return True if the run took an earlier run's failures, with `--failed`."""
        return (self.subset or "").startswith("--failed")

    @property
    def is_partial(self) -> bool:
        """Return True if the run took only some of the golden set."""
        return bool(self.only or self.subset)

    @property
    def replayed_cases(self) -> int:
        """Return how many cases were replayed, and so tell nothing of the provider today."""
        return self.replay.untouched if self.replay else 0

    def __repr__(self) -> str:
        return f"Report(run={self.run!r}, verdict={self.verdict!r}, reasons={self.reasons!r})"


def head_of(report: Report) -> dict[str, Any]:
    """Return all of a report but its cases."""
    head = msgspec.structs.asdict(report)
    del head["cases"]
    return head


_decode_case = msgspec.json.Decoder(CaseReport).decode


class StoredCases(Sequence[CaseReport]):
    """These are a report's cases, which are read from its file each time they are iterated."""

    def __init__(self, path: Path, count: int) -> None:
        self.path = path.absolute()
        self._count = count

    def encoded(self, start: int = 0) -> Iterator[bytes]:
        """Yield each case's JSON."""
        if self.path.suffix == ".sqlite":
            with RunStore.open(self.path) as store:
                yield from map(case_json, store.cases(start))
        else:
            with open_bytes(self.path) as stream:
                _, cases = read_with_cases(stream)
                yield from islice(cases or (), start, None)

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
    """Decode a case's JSON, and keep its id from being masked when it is printed."""
    case = _decode_case(line)
    keep_readable([case.id])
    return case


def case_json(stored: StoredCase) -> bytes:
    """Join a case's rows of the store into the JSON of a CaseReport, without decoding them."""
    case, outcome, trials = stored
    assert outcome is not None
    return b'%b,%b,"trials":[%b]}' % (case[:-1], outcome[1:-1], b",".join(trials))
