"""Scores with their intervals, the paired test against a baseline, and the hypothesis."""

import warnings
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from goldgate.bench.results import Condition, Hypothesis, Metrics
from goldgate.bench.tasks import PRIORITIES, TRIAGE, Label, Task
from goldgate.errors import import_extra
from goldgate.stats.intervals import bootstrap_intervals
from goldgate.stats.paired import holm, wilcoxon_p
from goldgate.stats.power import ALPHA

H1_MINIMUM_F1 = 0.55
_DECIMALS = 12  # So that errors which differ only by floating point tie.

Array = Any


def score(
    task: Task,
    truth: Sequence[Label],
    predicted: Sequence[Label],
    reference: Sequence[Label] | None = None,
) -> Metrics:
    """The metrics of some predictions, tested against the reference's where those are given."""
    metrics = (_classification if task is TRIAGE else _regression)(truth, predicted)
    if reference is None:
        return metrics
    gains = (_losses(task, truth, reference) - _losses(task, truth, predicted)).round(_DECIMALS)
    ranks = import_extra("scipy.stats", "bench").rankdata(abs(moved := gains[gains != 0]))
    intervals = bootstrap_intervals(len(truth), lambda rows: {"effect_r": _effect_r(gains[rows])})
    return replace(
        metrics,
        wilcoxon_stat=float(min(ranks[moved > 0].sum(), ranks[moved < 0].sum())),
        p_value=wilcoxon_p(gains.tolist()),
        effect_r=float(_effect_r(gains[None, :])[0]),
        intervals=metrics.intervals | intervals,
    )


def with_holm(conditions: Sequence[Condition]) -> list[Condition]:
    """The conditions, with p corrected over those that cover the whole sample."""
    family = [condition for condition in conditions if not condition.fallback_for]
    corrected = iter(holm([condition.metrics.p_value or 0.0 for condition in family]))
    return [
        condition
        if condition.fallback_for
        else replace(condition, metrics=replace(condition.metrics, p_holm=next(corrected)))
        for condition in conditions
    ]


def decide_h1(candidates: dict[str, Metrics]) -> Hypothesis:
    """Does a condition reach the macro-F1 and beat the keyword heuristic significantly?"""
    shortfalls = {name: _shortfalls(metrics) for name, metrics in candidates.items()}
    met = [name for name, missing in shortfalls.items() if not missing]
    best = max(met or candidates, key=lambda name: candidates[name].headline)
    f1, p = candidates[best].headline, candidates[best].p_holm
    if met:
        reason = f"{best} has macro-F1 {f1:.3f} and beats the keyword heuristic (p = {p:.2g})"
    else:
        reason = f"the best condition, {best}, {' and '.join(shortfalls[best])}"
    return Hypothesis(bool(met), met, reason)


def _shortfalls(metrics: Metrics) -> list[str]:
    assert metrics.p_holm is not None and metrics.effect_r is not None
    missing = []
    if round(metrics.headline, _DECIMALS) < H1_MINIMUM_F1:
        missing.append(f"has macro-F1 {metrics.headline:.3f}, under {H1_MINIMUM_F1},")
    if metrics.p_holm >= ALPHA:
        p = f"p = {metrics.p_holm:.2g}"
        missing.append(f"does not differ significantly from the keyword heuristic ({p})")
    elif metrics.effect_r <= 0:
        missing.append(f"is worse than the keyword heuristic (p = {metrics.p_holm:.2g})")
    return [*missing[:-1], *(last.removesuffix(",") for last in missing[-1:])]


def _classification(truth: Sequence[Label], predicted: Sequence[Label]) -> Metrics:
    learn, numpy = import_extra("sklearn.metrics", "bench"), import_extra("numpy", "bench")
    # Named labels keep Unknown a miss of the true class, not a fifth class in the mean.
    options = {"labels": list(PRIORITIES), "zero_division": 0}
    per_class = learn.f1_score(truth, predicted, average=None, **options)
    actual, said = (numpy.array(side)[:, None] == PRIORITIES for side in (truth, predicted))

    def resampled(rows: Array) -> dict[str, Array]:
        hits, actuals, saids = (part[rows].sum(axis=1) for part in (actual & said, actual, said))
        f1 = 2 * hits / (actuals + saids).clip(min=1)
        return {
            "f1_macro": f1.mean(axis=1),
            "precision": (hits / saids.clip(min=1)).mean(axis=1),
            "recall": (hits / actuals.clip(min=1)).mean(axis=1),
            **{f"f1_{name}": f1[:, at] for at, name in enumerate(PRIORITIES)},
        }

    return Metrics(
        n=len(truth),
        f1_macro=float(learn.f1_score(truth, predicted, average="macro", **options)),
        f1_macro_sklearn=float(learn.f1_score(truth, predicted, average="macro", zero_division=0)),
        f1_per_class=dict(zip(PRIORITIES, map(float, per_class), strict=True)),
        precision=float(learn.precision_score(truth, predicted, average="macro", **options)),
        recall=float(learn.recall_score(truth, predicted, average="macro", **options)),
        accuracy=float((actual & said).sum() / len(truth)),
        intervals=bootstrap_intervals(len(truth), resampled),
    )


def _regression(truth: Sequence[Label], predicted: Sequence[Label]) -> Metrics:
    learn, numpy = import_extra("sklearn.metrics", "bench"), import_extra("numpy", "bench")
    errors = abs(numpy.array(truth, float) - numpy.array(predicted, float))

    def resampled(rows: Array) -> dict[str, Array]:
        return {"mae": errors[rows].mean(axis=1), "rmse": (errors[rows] ** 2).mean(axis=1) ** 0.5}

    return Metrics(
        n=len(truth),
        mae=float(learn.mean_absolute_error(truth, predicted)),
        rmse=float(learn.root_mean_squared_error(truth, predicted)),
        intervals=bootstrap_intervals(len(truth), resampled),
    )


def _losses(task: Task, truth: Sequence[Label], predicted: Sequence[Label]) -> Array:
    numpy = import_extra("numpy", "bench")
    if task is TRIAGE:
        return (numpy.array(truth) != numpy.array(predicted)).astype(float)
    return abs(numpy.array(truth, float) - numpy.array(predicted, float))


def _effect_r(gains: Array) -> Array:
    """Z over the root of the number of pairs, for each row. Where no pair differs it is 0."""
    stats, numpy = import_extra("scipy.stats", "bench"), import_extra("numpy", "bench")
    effects, differ = numpy.zeros(len(gains)), gains.any(axis=1)
    if differ.any():
        with warnings.catch_warnings(action="ignore"):  # Older scipy warns of few pairs.
            # One-sided only because that Z keeps its sign. Its size is that of the two-sided test.
            test = stats.wilcoxon(gains[differ], alternative="greater", method="approx", axis=1)
        effects[differ] = test.zstatistic / gains.shape[1] ** 0.5
    return effects
