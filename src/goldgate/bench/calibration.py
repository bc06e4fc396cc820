"""The `calibrated` strategy: what a model's probabilities meant for issues with known labels.

A small model gives one answer to nearly every issue, yet its probabilities still tell them apart.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from goldgate.bench.dataset import Dataset, Fold, draw, folds_for
from goldgate.bench.issues import Issue
from goldgate.bench.predictor import Attempt
from goldgate.bench.tasks import CALIBRATED, TRIAGE, Label, Task
from goldgate.errors import InputError, import_extra

# Each training row costs a call, and a fit with so few inputs gains little from more.
_ISSUES_A_CLASS = 50
_STORIES = 200
_DECIMALS = 6  # So that a last digit that differs between machines changes no report.


def calibration_folds(dataset: Dataset) -> tuple[list[Issue], list[Fold]]:
    """The training rows to ask the model about, and what is fitted on to predict which issues."""
    if dataset.task is TRIAGE:
        training, _ = draw(dataset.spare, _ISSUES_A_CLASS, dataset.sample.seed)
        folds = folds_for(training, dataset.evaluated)
    else:
        training = dataset.spare[-_STORIES:]  # The newest are most like those to come.
        folds = [(training, dataset.evaluated)]
    for known, _ in folds:
        require_labels(dataset.task, known, "export more issues")
    return training, folds


def require_labels(task: Task, known: Iterable[Issue], fix: str) -> None:
    if len({task.nearest_answer(issue.label) for issue in known}) < 2:
        raise InputError(f"`{CALIBRATED}` needs issues of at least two labels to be fitted on", fix)


class Calibrator:
    """A logistic regression from the answers' log-probabilities to the true label."""

    def __init__(self, task: Task, known: Sequence[tuple[Attempt, Label]]) -> None:
        self._task = task
        readable = [(attempt.logprobs, label) for attempt, label in known if attempt.logprobs]
        steps = [task.answers.index(task.nearest_answer(label)) for _, label in readable]
        self._model: Any = None
        if len(set(steps)) < 2:
            return
        # Macro-F1 counts every class alike, and MAE every story.
        weights = "balanced" if task is TRIAGE else None
        logistic = import_extra("sklearn.linear_model", "bench").LogisticRegression
        self._model = import_extra("sklearn.pipeline", "bench").make_pipeline(
            import_extra("sklearn.preprocessing", "bench").StandardScaler(),
            logistic(class_weight=weights, max_iter=1000),
        )
        with import_extra("threadpoolctl", "bench").threadpool_limits(1):
            self._model.fit([self._inputs(logprobs) for logprobs, _ in readable], steps)

    def __call__(self, attempt: Attempt) -> Attempt:
        """The likeliest class, or the median of the points, which has the least absolute error."""
        if attempt.logprobs is None:
            return attempt
        if self._model is None:  # The model answered too few training rows to learn from.
            return replace(attempt, status="unreadable", predicted=self._task.unreadable)
        (shares,) = self._model.predict_proba([self._inputs(attempt.logprobs)]).round(_DECIMALS)
        if self._task is TRIAGE:
            at = shares.argmax()
        else:
            at = sum(below < 0.5 for below in accumulate(shares))
        answer = self._task.answers[self._model.classes_[at]]
        return replace(attempt, predicted=answer, confidence=float(shares[at]))

    def _inputs(self, logprobs: dict[str, float]) -> list[float]:
        return [round(logprobs[str(answer)], _DECIMALS) for answer in self._task.answers]
