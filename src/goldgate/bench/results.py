"""The record of a benchmark. Its JSON is the JSON report, and all that any other report needs."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

from goldgate.bench.dataset import Sample
from goldgate.bench.energy import Energy
from goldgate.bench.predictor import Attempt, Status
from goldgate.bench.tasks import TRIAGE, Label, Task, TaskName

Interval = tuple[float, float]


class Prediction(Struct, kw_only=True):
    id: str
    predicted_priority: str | UnsetType = UNSET
    predicted_sp: int | UnsetType = UNSET
    confidence: float | UnsetType = UNSET
    """The probability of the prediction, which only `calibrated` has."""
    logprobs: dict[str, float] | UnsetType = UNSET
    """The model's own, for each answer, before calibration."""
    status: Status
    raw_response: str
    latency_s: float
    energy_wh: float
    emissions_gco2: float
    energy_source: Literal["measured", "estimated"]
    model: str
    strategy: str
    advisory: bool = True
    """A prediction is a suggestion to a person, never a decision."""

    @classmethod
    def of(cls, attempt: Attempt, issue_id: str, task: Task, strategy: str) -> "Prediction":
        return cls(
            id=issue_id,
            predicted_priority=str(attempt.predicted) if task is TRIAGE else UNSET,
            predicted_sp=UNSET if task is TRIAGE else int(attempt.predicted),
            confidence=UNSET if attempt.confidence is None else attempt.confidence,
            logprobs=attempt.logprobs or UNSET,
            status=attempt.status,
            raw_response=attempt.raw_response,
            latency_s=attempt.latency_s,
            energy_wh=attempt.energy.energy_wh,
            emissions_gco2=attempt.energy.emissions_gco2,
            energy_source=attempt.energy.source,
            model=attempt.model,
            strategy=strategy,
        )

    @property
    def predicted(self) -> Label:
        value = self.predicted_sp if self.predicted_priority is UNSET else self.predicted_priority
        assert value is not UNSET
        return value


class Metrics(Struct, kw_only=True):
    """The test's fields are None for the reference baseline itself."""

    n: int
    f1_macro: float | UnsetType = UNSET
    f1_macro_sklearn: float | UnsetType = UNSET
    """By `f1_score(average="macro")` alone: over the labels that occur, `Unknown` among them."""
    f1_per_class: dict[str, float] | UnsetType = UNSET
    precision: float | UnsetType = UNSET
    recall: float | UnsetType = UNSET
    accuracy: float | UnsetType = UNSET
    mae: float | UnsetType = UNSET
    rmse: float | UnsetType = UNSET
    unreadable_rate: float = 0.0
    wilcoxon_stat: float | None = None
    p_value: float | None = None
    p_holm: float | None = None
    effect_r: float | None = None
    """Positive where the condition is the better side."""
    intervals: dict[str, Interval] = field(default_factory=dict)

    @property
    def headline(self) -> float:
        """Macro-F1 or MAE."""
        value = self.mae if self.f1_macro is UNSET else self.f1_macro
        assert value is not UNSET
        return value


class Fitting(Struct, kw_only=True):
    """What the `calibrated` strategy was fitted on."""

    training_ids: list[str]
    """The rows outside the sample that the model was asked about too."""
    folds: int | None
    """Where those were too few: each fold of the sample was fitted on them and the other folds."""
    energy: Energy
    """Of the calls for the training rows. The condition's own energy leaves it out."""


class Condition(Struct, kw_only=True):
    """One model with one strategy."""

    model: str
    strategy: str
    fallback_for: str | None = None
    """The model whose slow calls this one answered. It then covers those issues alone."""
    digest: str | None = None
    metrics: Metrics
    energy: Energy
    latency_s: float
    """The mean."""
    stand_in_examples: bool = False
    calibration: Fitting | UnsetType = UNSET
    predictions: list[Prediction]

    @property
    def name(self) -> str:
        standing_in = f" (fallback for {self.fallback_for})" if self.fallback_for else ""
        return f"{self.model} {self.strategy}{standing_in}"


class BaselineMethod(Struct, kw_only=True):
    """A method with no language model. Its predictions are in the order of the sample."""

    name: str
    method: str
    metrics: Metrics
    predictions: list[Label]


class Evaluated(Struct):
    """An issue of the sample, masked, with the tracker's label."""

    id: str
    title: str
    description: str
    truth: Label


class Hypothesis(Struct):
    holds: bool
    conditions: list[str]
    """Those that meet it."""
    reason: str

    @property
    def verdict(self) -> str:
        return f"H1 {'holds' if self.holds else 'does not hold'}: {self.reason}."


class Reproduction(Struct):
    """A run against an earlier one."""

    baseline: str
    tolerance: float
    matches: bool
    differences: list[str]
    notes: list[str]


class Settings(Struct, kw_only=True):
    seed: int
    temperature: float = 0
    description_chars: int
    fallback: str | None
    fallback_after_s: float
    country: str | None


class Benchmark(Struct, kw_only=True):
    schema: Literal[1] = 1
    run: str
    task: TaskName
    settings: Settings
    versions: dict[str, str]
    machine: str
    h1: Hypothesis | None
    reproduction: Reproduction | None = None
    sample: Sample
    conditions: list[Condition]
    baselines: list[BaselineMethod]
    issues: list[Evaluated]

    @property
    def methods(self) -> list[Condition | BaselineMethod]:
        return [*self.conditions, *self.baselines]

    @property
    def best(self) -> Condition | None:
        """The condition with the highest macro-F1 or the lowest MAE on the whole sample."""
        whole = [condition for condition in self.conditions if not condition.fallback_for]
        choose = max if self.task == TRIAGE.name else min
        return choose(whole, key=lambda condition: condition.metrics.headline, default=None)

    def predicted_by(self, method: Condition | BaselineMethod) -> dict[str, Label]:
        """A method's predictions by issue id."""
        if isinstance(method, Condition):
            return {each.id: each.predicted for each in method.predictions}
        return dict(zip((issue.id for issue in self.issues), method.predictions, strict=True))

    def __repr__(self) -> str:
        return f"Benchmark(run={self.run!r}, task={self.task!r}, conditions={len(self.conditions)})"
