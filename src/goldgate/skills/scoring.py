"""Turn the trials of two arms into deltas, their noise and a verdict."""

from collections.abc import Collection, Iterable, Sequence
from math import fsum
from statistics import fmean

import msgspec

from goldgate.checks.judged.forms import Scores
from goldgate.records import Trial, Verdict
from goldgate.skills.criteria import ADHERENCE, Criteria
from goldgate.skills.report import (
    NOT_RUN,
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
    """Score an eval that should have this many `trials` in each arm.

    `looks` is how often it may be scored. Intervals are widened so that 95% holds for all together.
    """
    criteria = pairing.eval.criteria
    baseline = _arm(without, criteria)
    context = _arm(with_skill, criteria)
    max_scores = {each.name: each.max_score for each in criteria.dimensions}
    whole = _difference(baseline, context, max_scores, looks)
    gap = _describe_ungraded(baseline, context, trials)
    verdict: Verdict = "inconclusive"
    reasons = [gap]
    if whole and not gap:
        verdict, reasons = _verdict(baseline, context, whole, criteria)
    is_graded = not gap
    if verdict != "fail" and is_graded and all(each.error for each in baseline.trials):
        verdict = "inconclusive"
        reasons[0] = "no baseline trial got as far as the judge"
        is_graded = False
    result = EvalResult(
        name=pairing.eval.name,
        path=pairing.address,
        skills=[skill.name for skill in pairing.skills],
        verdict=verdict,
        reasons=reasons,
        graded=is_graded,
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
        result.delta = whole.delta
        result.interval = whole.interval
        result.within_noise = whole.within_noise
        for name in max_scores:
            result.deltas[name] = _tidy(context.scores[name] - baseline.scores[name])
        rest = {name: top for name, top in max_scores.items() if name != ADHERENCE}
        if 0 < len(rest) < len(max_scores):
            result.without_skill_adherence = _difference(baseline, context, rest, looks)
    return result


def paired_test(evals: Sequence[EvalResult], *, with_adherence: bool = True) -> Paired | None:
    """Compare the arms over the graded evals, with each total as a share of its highest."""
    graded = [each for each in evals if each.graded]
    if not with_adherence and not any(each.without_skill_adherence for each in graded):
        return None
    before = {}
    after = {}
    for each in graded:
        names = [name for name in each.max_scores if with_adherence or name != ADHERENCE]
        top = fsum(each.max_scores[name] for name in names)
        if top:
            before[each.name] = fsum(each.baseline.scores[name] for name in names) / top
            after[each.name] = fsum(each.context.scores[name] for name in names) / top
    if len(before) < 2:
        return None
    return compare_scores(before, after)


def points(value: float | None) -> str:
    """Format a score with at most two decimals."""
    if value is None:
        return "-"
    return f"{value:z,.2f}".rstrip("0").rstrip(".")


def signed(value: float | None) -> str:
    """Format a difference of scores, with a plus sign if it is a gain."""
    if value and round(value, 2) > 0:
        return f"+{points(value)}"
    return points(value)


def _describe_ungraded(baseline: ArmResult, context: ArmResult, trials: int) -> str:
    """Say how many trials have no score and why, or return "" if all have one."""
    made = [*baseline.trials, *context.trials]
    graded = sum(each.total is not None for each in made)
    if graded == 2 * trials:
        return ""
    cause = next((each.error for each in made if each.total is None), "the run stopped early")
    return f"{2 * trials - graded} of {2 * trials} trials are ungraded: {cause}"


def _verdict(
    baseline: ArmResult, context: ArmResult, whole: Difference, criteria: Criteria
) -> tuple[Verdict, list[str]]:
    """Decide an eval whose trials are all graded."""
    trials = len(context.trials)
    total = points(whole.context_total)
    threshold = points(criteria.pass_threshold)
    delta = signed(whole.delta)
    minimum = points(criteria.minimum_delta)
    tests = [each.evidence.tests for each in context.trials if each.evidence.tests]

    shortfalls = []
    if whole.context_total < criteria.pass_threshold:
        shortfalls.append(f"the context total {total} is under pass_threshold {threshold}")
    if whole.delta < criteria.minimum_delta:
        shortfalls.append(f"the delta {delta} is under minimum_delta {minimum}")

    remarks = []
    failed_tests = sum(each.passed is False for each in tests)
    if failed_tests:
        remarks.append(f"the eval's tests failed in {failed_tests} of {trials} context trials")
    for name, arm in (("baseline", baseline), ("context", context)):
        errors = [each.error for each in arm.trials if each.error]
        if errors:
            remarks.append(f"the agent failed {len(errors)} of {trials} {name} trials: {errors[0]}")

    if shortfalls:
        reasons = [*shortfalls, *remarks]
        if whole.within_noise:
            reasons.append("the delta is within noise")
        return "fail", reasons
    for each in tests:
        if each.passed is None:
            cause = each.output.removeprefix(NOT_RUN)
            return "inconclusive", [f"the eval's tests were not run: {cause}", *remarks]
    if 2 * failed_tests > trials:  # The judge's scores and the tests contradict each other.
        return "inconclusive", remarks
    met = f"the context total {total} meets {threshold}, and the delta {delta} meets {minimum}"
    return "pass", [met + _DOUBTS[whole.within_noise], *remarks]


def _arm(stored: Sequence[Trial], criteria: Criteria) -> ArmResult:
    trials = [_trial(each, criteria) for each in stored]
    graded = [each for each in trials if each.total is not None]
    scores = {}
    if graded:
        for dimension in criteria.dimensions:
            scores[dimension.name] = _tidy(fmean(each.scores[dimension.name] for each in graded))
    return ArmResult(
        total=_mean(each.total for each in graded),
        scores=scores,
        spending=_spending([each for each in graded if not each.error]),
        trials=trials,
    )


def _spending(trials: Sequence[TrialResult]) -> MeanUsage:
    seconds = _mean(each.seconds for each in trials)
    usages = [each.usage for each in trials if each.usage]
    if len(usages) < len(trials):
        return MeanUsage(None, seconds, None)
    tokens = _mean(each.input_tokens + each.output_tokens for each in usages)
    return MeanUsage(tokens, seconds, _mean(each.cost_usd for each in usages))


def _trial(trial: Trial, criteria: Criteria) -> TrialResult:
    marks = Scores({}, "")
    scores = {}
    total = None
    if trial.score is not None:
        if trial.checks:
            marks = msgspec.convert(trial.checks[0].details, Scores)
            scores = {name: _tidy(mark.score) for name, mark in marks.dimensions.items()}
        else:  # The agent failed, so the judge was not asked.
            scores = {each.name: 0.0 for each in criteria.dimensions}
        total = _tidy(fsum(scores.values()))
    return TrialResult(
        total=total,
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
    """Compare the arms on the dimensions in `max_scores`."""
    before = _totals(baseline, max_scores)
    after = _totals(context, max_scores)
    if not before or not after:
        return None
    top = fsum(max_scores.values())
    delta = _tidy(fmean(after) - fmean(before))
    interval = None
    within_noise = None
    if len(before) > 1 and len(after) > 1:
        margin = welch_margin(before, after, 1 - 0.05 / looks)
        interval = (_tidy(max(-top, delta - margin)), _tidy(min(top, delta + margin)))
        within_noise = interval[0] <= 0 <= interval[1]
    return Difference(
        baseline_total=_tidy(fmean(before)),
        context_total=_tidy(fmean(after)),
        max_total=top,
        delta=delta,
        interval=interval,
        within_noise=within_noise,
    )


def _totals(arm: ArmResult, names: Collection[str]) -> list[float]:
    """Return each graded trial's sum over these dimensions."""
    return [fsum(each.scores[name] for name in names) for each in arm.trials if each.scores]


def _extra(baseline: MeanUsage, context: MeanUsage) -> MeanUsage:
    return MeanUsage(
        tokens=_rise(baseline.tokens, context.tokens),
        seconds=_rise(baseline.seconds, context.seconds),
        cost_usd=_rise(baseline.cost_usd, context.cost_usd),
    )


def _rise(before: float | None, after: float | None) -> float | None:
    if before is None or after is None:
        return None
    return _tidy(after - before)


def _mean(values: Iterable[float | None]) -> float | None:
    """Return the mean, or None if there is no value or any is unknown."""
    given = list(values)
    known = [value for value in given if value is not None]
    if not known or len(known) < len(given):
        return None
    return _tidy(fmean(known))


def _tidy(value: float) -> float:
    """Round off the error of floating point, and make a whole number an integer for the JSON."""
    rounded = round(value, _DECIMALS)
    if rounded == int(rounded):
        return int(rounded)
    return rounded
