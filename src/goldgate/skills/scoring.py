"""From the trials of two arms to deltas, their noise and a verdict."""

from collections.abc import Iterable, Sequence
from math import fsum
from statistics import fmean

import msgspec

from goldgate.checks.judged.forms import Scores
from goldgate.records import Trial, Verdict
from goldgate.skills.criteria import ADHERENCE, Criteria
from goldgate.skills.report import (
    ArmResult,
    Difference,
    EvalResult,
    Evidence,
    MeanUsage,
    TrialResult,
)
from goldgate.skills.selection import Pairing
from goldgate.stats.intervals import welch_margin
from goldgate.stats.paired import Paired, compare_scores

# So that 70.1 - 60.1 meets a minimum of 10, whatever floating point says.
_DECIMALS = 9
_DOUBTS = {
    True: ", but the delta is within noise",
    None: ", but one trial cannot tell it from noise",
    False: "",
}


def score_eval(
    pairing: Pairing,
    without: Sequence[Trial],
    with_skill: Sequence[Trial],
    trials: int,
    looks: int = 1,
) -> EvalResult:
    """With several `looks`, intervals are widened so that 95% holds for all of them together."""
    criteria = pairing.eval.criteria
    baseline, context = _arm(without, criteria), _arm(with_skill, criteria)
    max_scores = {each.name: each.max_score for each in criteria.dimensions}
    whole = _difference(baseline, context, max_scores, looks)
    verdict, reasons = _verdict(baseline, context, whole, criteria, trials)
    result = EvalResult(
        name=pairing.eval.name,
        path=pairing.address,
        skills=[skill.name for skill in pairing.skills],
        verdict=verdict,
        reasons=reasons,
        baseline_total=baseline.total,
        context_total=context.total,
        deltas={},
        max_total=criteria.max_total,
        max_scores=max_scores,
        descriptions={each.name: each.description for each in criteria.dimensions},
        pass_threshold=criteria.pass_threshold,
        minimum_delta=criteria.minimum_delta,
        extra=_extra(baseline.spending, context.spending),
        baseline=baseline,
        context=context,
    )
    if whole:
        result.delta, result.interval = whole.delta, whole.interval
        result.within_noise = whole.within_noise
        result.deltas = {n: _tidy(context.scores[n] - baseline.scores[n]) for n in max_scores}
        rest = {name: top for name, top in max_scores.items() if name != ADHERENCE}
        if 0 < len(rest) < len(max_scores):
            result.without_skill_adherence = _difference(baseline, context, rest, looks)
    return result


def paired_test(evals: Sequence[EvalResult], *, with_adherence: bool = True) -> Paired | None:
    """Over the evals that were graded in full, with each total as a share of its highest."""
    graded = [each for each in evals if each.verdict != "inconclusive"]
    if not with_adherence and not any(each.without_skill_adherence for each in graded):
        return None
    before, after = {}, {}
    for each in graded:
        names = [name for name in each.max_scores if with_adherence or name != ADHERENCE]
        if top := fsum(each.max_scores[name] for name in names):
            before[each.name] = fsum(each.baseline.scores[name] for name in names) / top
            after[each.name] = fsum(each.context.scores[name] for name in names) / top
    return compare_scores(before, after) if len(before) > 1 else None


def points(value: float | None) -> str:
    return "-" if value is None else f"{value:z,.2f}".rstrip("0").rstrip(".")


def signed(value: float | None) -> str:
    return f"+{points(value)}" if value and round(value, 2) > 0 else points(value)


def _verdict(
    baseline: ArmResult, context: ArmResult, whole: Difference | None, rule: Criteria, trials: int
) -> tuple[Verdict, list[str]]:
    every = [*baseline.trials, *context.trials]
    ungraded = 2 * trials - sum(each.total is not None for each in every)
    if ungraded or not whole:
        cause = next((each.error for each in every if each.total is None), "the run stopped early")
        return "inconclusive", [f"{ungraded} of {2 * trials} trials are ungraded: {cause}"]
    total, threshold = points(whole.context_total), points(rule.pass_threshold)
    delta, minimum = signed(whole.delta), points(rule.minimum_delta)
    shortfalls = []
    if whole.context_total < rule.pass_threshold:
        shortfalls.append(f"the context total {total} is under pass_threshold {threshold}")
    if whole.delta < rule.minimum_delta:
        shortfalls.append(f"the delta {delta} is under minimum_delta {minimum}")
    reasons = shortfalls or [
        f"the context total {total} meets {threshold}, and the delta {delta} meets {minimum}"
        + _DOUBTS[whole.within_noise]
    ]
    for name, arm in (("baseline", baseline), ("context", context)):
        if errors := [each.error for each in arm.trials if each.error]:
            reasons.append(f"the agent failed {len(errors)} of {trials} {name} trials: {errors[0]}")
    tests = [each.evidence.tests for each in context.trials]
    if failed := sum(each.passed is False for each in tests if each):
        reasons.append(f"the eval's tests failed in {failed} of {trials} context trials")
    if whole.within_noise and shortfalls:
        reasons.append("the delta is within noise")
    if not shortfalls and all(each.error for each in baseline.trials):
        return "inconclusive", ["no baseline trial got as far as the judge", *reasons[1:]]
    return "fail" if shortfalls else "pass", reasons


def _arm(stored: Sequence[Trial], criteria: Criteria) -> ArmResult:
    trials = [_trial(each, criteria) for each in stored]
    graded = [each for each in trials if each.total is not None]
    worked = [each for each in graded if not each.error]
    names = [each.name for each in criteria.dimensions if graded]
    usages = [each.usage for each in worked]
    return ArmResult(
        total=_mean(each.total for each in graded),
        scores={name: _tidy(fmean(each.scores[name] for each in graded)) for name in names},
        spending=MeanUsage(
            _mean(each.input_tokens + each.output_tokens if each else None for each in usages),
            _mean(each.seconds for each in worked),
            _mean(each.cost_usd if each else None for each in usages),
        ),
        trials=trials,
    )


def _trial(trial: Trial, criteria: Criteria) -> TrialResult:
    marks = Scores({}, "")
    scores = {each.name: 0.0 for each in criteria.dimensions if trial.score is not None}
    if trial.score is not None and trial.checks:
        marks = msgspec.convert(trial.checks[0].details, Scores)
        scores = {name: _tidy(mark.score) for name, mark in marks.dimensions.items()}
    return TrialResult(
        total=_tidy(fsum(scores.values())) if scores else None,
        scores=scores,
        reasoning={name: mark.reasoning for name, mark in marks.dimensions.items()},
        overall_reasoning=marks.overall_reasoning,
        error=trial.error,
        answer=trial.text,
        usage=trial.usage,
        seconds=trial.latency_s,
        evidence=msgspec.convert(trial.trace or {}, Evidence),
    )


def _difference(
    baseline: ArmResult, context: ArmResult, max_scores: dict[str, float], looks: int
) -> Difference | None:
    before, after = (
        [fsum(each.scores[name] for name in max_scores) for each in arm.trials if each.scores]
        for arm in (baseline, context)
    )
    if not before or not after:
        return None
    top = fsum(max_scores.values())
    delta = _tidy(fmean(after) - fmean(before))
    interval = None
    if len(before) > 1 and len(after) > 1:
        margin = welch_margin(before, after, 1 - 0.05 / looks)
        interval = (_tidy(max(-top, delta - margin)), _tidy(min(top, delta + margin)))
    return Difference(
        baseline_total=_tidy(fmean(before)),
        context_total=_tidy(fmean(after)),
        max_total=top,
        delta=delta,
        interval=interval,
        within_noise=interval[0] <= 0 <= interval[1] if interval else None,
    )


def _extra(baseline: MeanUsage, context: MeanUsage) -> MeanUsage:
    pairs = zip(msgspec.structs.astuple(baseline), msgspec.structs.astuple(context), strict=True)
    return MeanUsage(*(None if None in pair else _tidy(pair[1] - pair[0]) for pair in pairs))


def _mean(values: Iterable[float | None]) -> float | None:
    given = list(values)
    known = [value for value in given if value is not None]
    return _tidy(fmean(known)) if known and len(known) == len(given) else None


def _tidy(value: float) -> float:
    rounded = round(value, _DECIMALS)
    return int(rounded) if rounded == int(rounded) else rounded
