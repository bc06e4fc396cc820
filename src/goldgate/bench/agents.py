"""The two agents, for one issue at a time from Python."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

from msgspec import to_builtins

from goldgate.bench.calibration import Calibrator, require_labels
from goldgate.bench.energy import EnergyMeter
from goldgate.bench.examples import Examples
from goldgate.bench.issues import Issue, read_label
from goldgate.bench.predictor import (
    DEFAULT_MODELS,
    FALLBACK_AFTER_S,
    FALLBACK_MODEL,
    Attempt,
    Predictor,
)
from goldgate.bench.prompting import DESCRIPTION_CHARS, Prompter
from goldgate.bench.results import Prediction
from goldgate.bench.tasks import CALIBRATED, ESTIMATION, TRIAGE, Task, priority_table
from goldgate.errors import InputError
from goldgate.system.files.json import digest


class _IssueAgent:
    _task: ClassVar[Task]

    def __init__(
        self,
        model: str = DEFAULT_MODELS[0],
        strategy: str = "zero-shot",
        *,
        examples: Iterable[Mapping[str, Any]] = (),
        seed: int = 42,
        description_chars: int = DESCRIPTION_CHARS,
        fallback: str | None = FALLBACK_MODEL,
        fallback_after_s: float = FALLBACK_AFTER_S,
        country: str | None = None,
    ) -> None:
        known = [self._example(row) for row in examples]
        past = Examples(self._task, known, seed)
        self._prompter = Prompter(self._task, strategy, past, description_chars)
        self._known = known
        if strategy == CALIBRATED:
            require_labels(self._task, known, "pass them as `examples`")
        self._predictor = Predictor(
            self._prompter,
            EnergyMeter(country),
            model,
            seed=seed,
            fallback=fallback,
            fallback_after_s=fallback_after_s,
        )

    def predict(self, issue: Mapping[str, Any]) -> dict[str, Any]:
        """An advisory prediction. No reply makes this raise; a server that is down does."""
        asked = _issue(issue)
        attempt = self._ask(asked)
        if self._prompter.strategy == CALIBRATED:
            attempt = self._calibrator(attempt)
        prediction = Prediction.of(attempt, asked.id, self._task, self._prompter.strategy)
        fields: dict[str, Any] = to_builtins(prediction)
        return fields

    __call__ = predict

    def _ask(self, issue: Issue) -> Attempt:
        return self._predictor.during(self._predictor.ask(self._prompter.messages(issue)))[-1]

    @cached_property
    def _calibrator(self) -> Calibrator:
        """It costs a call for each example, once."""
        return Calibrator(self._task, [(self._ask(each), each.label) for each in self._known])

    def _example(self, row: Mapping[str, Any]) -> Issue:
        issue, field = _issue(row), self._task.field
        try:
            label = read_label(self._task, _text(row, field), priority_table())
        except ValueError as reason:
            cause = f"the example `{issue.title[:60]}` is of no use: {reason}"
            raise InputError(cause, f"give it a `{field}`") from None
        name = issue.id or digest(issue.text)
        return Issue(name, issue.title, issue.description, label, issue.acceptance_criteria)


class TriageAgent(_IssueAgent):
    """Predicts the priority of `{title, description}`. `examples` also have a `priority`."""

    _task = TRIAGE


class EstimationAgent(_IssueAgent):
    """Predicts the points of `{title, description, acceptance_criteria}`.

    `examples` also have `story_points`.
    """

    _task = ESTIMATION

    def predict(
        self, issue: Mapping[str, Any] | None = None, *, story: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """An advisory prediction. `story` is another name for `issue`."""
        if (issue is None) == (story is None):
            raise TypeError("predict() takes one story, as `story` or as `issue`")
        return super().predict(issue or story or {})

    __call__ = predict


def _issue(row: Mapping[str, Any]) -> Issue:
    if not (title := _text(row, "title")):
        raise InputError("the issue has no `title`", "pass {'title': ..., 'description': ...}")
    criteria = _text(row, "acceptance_criteria")
    return Issue(_text(row, "id"), title, _text(row, "description"), acceptance_criteria=criteria)


def _text(row: Mapping[str, Any], name: str) -> str:
    value = row.get(name)
    if isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    # A data frame's empty cell is NaN, which alone is unequal to itself.
    return "" if value is None or value != value else str(value).strip()
