"""What a model must beat: methods that need no language model."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from goldgate.bench.dataset import FOLDS, Dataset, folds_for
from goldgate.bench.issues import Issue
from goldgate.bench.masking import mask
from goldgate.bench.metrics import score
from goldgate.bench.results import BaselineMethod
from goldgate.bench.tasks import PRIORITIES, TRIAGE, Label
from goldgate.errors import import_extra

# Written from the meaning of the classes, and fitted to no data. The first match decides.
_KEYWORDS = {
    "Critical": "crash|data loss|corrupt|security|vulnerab|cve-|deadlock|outage|block(?:er|ing|s)"
    r"|critical|urgent|hangs?\b|out of memory",
    "Low": "typo|spelling|cosmetic|javadoc|documentation|readme|clean ?up|unused|whitespace"
    "|wording|tooltip|trivial",
    "High": r"fail|error|exception|broken|cannot|can't|unable|not work|regression|npe\b|leak"
    "|incorrect|wrong",
}

_Predicted = tuple[str, list[Label]]
"""How the predictions were made, and they."""


def run_baselines(dataset: Dataset) -> list[BaselineMethod]:
    task = dataset.task
    methods = _triage_methods(dataset) if task is TRIAGE else _estimation_methods(dataset)
    truth = [issue.label for issue in dataset.evaluated]
    reference = methods[task.reference][1]
    return [
        BaselineMethod(
            name=name,
            method=method,
            metrics=score(task, truth, predicted, None if name == task.reference else reference),
            predictions=predicted,
        )
        for name, (method, predicted) in methods.items()
    ]


def keyword_priority(issue: Issue) -> str:
    text = mask(issue.text, issue).casefold()
    found = (name for name, words in _KEYWORDS.items() if re.search(rf"\b(?:{words})", text))
    return next(found, "Medium")


def _triage_methods(dataset: Dataset) -> dict[str, _Predicted]:
    counts = dataset.sample.class_distribution
    commonest = max(PRIORITIES, key=counts.__getitem__)
    return {
        "keywords": (
            "fixed lists of words for Critical, Low and High, tried in that order; else Medium",
            [keyword_priority(issue) for issue in dataset.evaluated],
        ),
        "majority": (
            f"always {commonest}, the commonest class in the file",
            [commonest] * len(dataset.evaluated),
        ),
        "tf-idf": _classify_by_words(dataset),
    }


def _estimation_methods(dataset: Dataset) -> dict[str, _Predicted]:
    points = [float(story.label) for story in dataset.training]
    mean, median = statistics.fmean(points), statistics.median(points)
    count = len(dataset.evaluated)
    ridge = import_extra("sklearn.linear_model", "bench").Ridge
    fitted = _fit_and_predict(ridge, dataset.training, dataset.evaluated) or [mean] * count
    return {
        "mean": (f"always {mean:.4g}, the mean of the training stories", [mean] * count),
        "median": (f"always {median:g}, their median", [median] * count),
        "tf-idf": (
            "ridge regression on the TF-IDF of the training stories' full text",
            [round(max(0.0, float(value)), 6) for value in fitted],
        ),
    }


def _classify_by_words(dataset: Dataset) -> _Predicted:
    method = "logistic regression with balanced class weights on the TF-IDF of the full text"
    folds = folds_for(dataset.training, dataset.evaluated)
    predicted: dict[str, Label] = {}
    for known, asked in folds:
        predicted.update(zip((issue.id for issue in asked), _classify(known, asked), strict=True))
    if len(folds) == 1:
        method += ", trained on the rows outside the sample"
    else:
        method += f", by {FOLDS}-fold cross-validation, since too few rows lie outside the sample"
    return method, [predicted[issue.id] for issue in dataset.evaluated]


def _classify(known: Sequence[Issue], asked: Sequence[Issue]) -> list[Label]:
    logistic = import_extra("sklearn.linear_model", "bench").LogisticRegression
    counts = Counter(issue.label for issue in known)
    return _fit_and_predict(
        lambda: logistic(class_weight="balanced", max_iter=1000), known, asked
    ) or [max(PRIORITIES, key=counts.__getitem__)] * len(asked)


def _fit_and_predict(
    learner: Callable[[], Any], known: Sequence[Issue], asked: Sequence[Issue]
) -> list[Label]:
    """Nothing, where there is nothing to learn from: a single label, or no word."""
    labels = [issue.label for issue in known]
    texts = [mask(issue.text, issue) for issue in known]
    if len(set(labels)) < 2 or not any(re.search(r"\w\w", text) for text in texts):
        return []
    vectorizer = import_extra("sklearn.feature_extraction.text", "bench").TfidfVectorizer()
    model = learner()
    # More threads only spin on a problem this small, and would make the sums depend on the cores.
    with import_extra("threadpoolctl", "bench").threadpool_limits(1):
        model.fit(vectorizer.fit_transform(texts), labels)
    return list(model.predict(vectorizer.transform(mask(i.text, i) for i in asked)).tolist())
