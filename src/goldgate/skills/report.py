"""The result of a skill run. Its JSON is the JSON report."""

from typing import Literal

from msgspec import Struct

from goldgate.records import Usage, Verdict
from goldgate.skills.config import Flow
from goldgate.stats.paired import Paired

Direction = Literal["improved", "regressed", "unchanged"]
NOT_RUN = "Not run: "
"""The output of tests that could not be run starts with this, and goes on to say why."""


class ToolUse(Struct):
    """A tool call and what came of it."""

    tool: str
    arguments: object
    observation: str


class TestRun(Struct):
    command: str
    passed: bool | None
    """None where it could not be run."""
    output: str


class Evidence(Struct):
    """What a trial leaves beside its answer. It is the trial's `trace`."""

    steps: list[ToolUse] = []
    stopped: str | None = None
    """The limit that ended the agent's work, if one did."""
    files: list[str] = []
    diff: str = ""
    tests: TestRun | None = None


class TrialResult(Struct, kw_only=True):
    total: float | None
    """None is ungraded. An agent that failed has 0, and an `error`."""
    scores: dict[str, float]
    reasoning: dict[str, str]
    overall_reasoning: str
    error: str | None
    answer: str
    usage: Usage | None
    seconds: float | None
    evidence: Evidence


class MeanUsage(Struct):
    """The agent's mean for one trial. None is unknown."""

    tokens: float | None
    seconds: float | None
    cost_usd: float | None


class ArmResult(Struct, kw_only=True):
    """Means over the trials that were graded."""

    total: float | None
    scores: dict[str, float]
    spending: MeanUsage
    trials: list[TrialResult]


class Difference(Struct, kw_only=True):
    baseline_total: float
    context_total: float
    max_total: float
    delta: float
    interval: tuple[float, float] | None
    """Welch's 95% interval. None where an arm has only one trial."""
    within_noise: bool | None


class PastRun(Struct, kw_only=True):
    """What skill-bench and goldgate both write of a run."""

    timestamp: str
    eval_name: str
    skill_names: list[str]
    baseline_total: float
    context_total: float
    verdict: bool | None = None
    deltas: dict[str, float] = {}
    run: str | None = None
    eval_path: str | None = None
    model: str | None = None
    judge: str | None = None
    criteria: str | None = None
    """A hash, to tell when totals are on another scale."""


class Movement(Struct, kw_only=True):
    """This run against the last one of the same eval and skills."""

    baseline: Direction
    context: Direction
    changed: list[str]
    """Which of the model, the judge and the criteria were different then."""
    earlier: list[PastRun]


class EvalResult(Struct, kw_only=True):
    name: str
    path: str
    skills: list[str]
    verdict: Verdict
    reasons: list[str]
    graded: bool = True
    """This is True if the totals can be compared, even where the verdict is inconclusive."""
    baseline_total: float | None
    context_total: float | None
    delta: float | None = None
    deltas: dict[str, float]
    interval: tuple[float, float] | None = None
    within_noise: bool | None = None
    without_skill_adherence: Difference | None = None
    max_total: float
    max_scores: dict[str, float]
    descriptions: dict[str, str]
    pass_threshold: float
    minimum_delta: float
    extra: MeanUsage
    """What a trial with the skill takes, over one without."""
    trend: Movement | None = None
    baseline: ArmResult
    context: ArmResult

    @property
    def passes_in_noise(self) -> bool:
        return self.verdict == "pass" and self.within_noise is not False

    @property
    def arms(self) -> list[tuple[str, ArmResult]]:
        return [("baseline", self.baseline), ("context", self.context)]


class SkillReport(Struct, kw_only=True):
    schema: int = 1
    verdict: Verdict
    reasons: list[str]
    notes: list[str]
    timestamp: str
    model: str
    judge: str
    mock: bool
    trials: int
    """Of each arm, before any that confirm a pass."""
    flow: Flow = "goldgate"
    runs: dict[str, str]
    """The id of each arm's stored run, and of the runs that confirm, as `context 2` and so on."""
    usage: Usage | None
    grading_usage: Usage | None
    paired: Paired | None
    """Over two or more evals, on their totals as shares from 0 to 1."""
    paired_without_skill_adherence: Paired | None
    worse: list[str]
    """The evals whose total the skill lowered, the worst first."""
    evals: list[EvalResult]

    def __repr__(self) -> str:
        return f"SkillReport(verdict={self.verdict!r}, reasons={self.reasons!r})"
