"""Hold each variant against the best, and choose the cheapest that is shown to be near it."""

from collections.abc import Sequence
from math import fsum, inf
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from goldgate.stats.intervals import wilson_interval
from goldgate.stats.paired import compare_scores
from goldgate.store.results import Report
from goldgate.workflows.compare.sides import Side, side_of_run
from goldgate.workflows.compare.spending import Spent

Measure = Literal["cost", "latency"]


class AgainstBest(Struct):
    """This is the variant's score minus the best one's, on the cases that both have graded."""

    n: int
    delta: float
    interval: tuple[float, float]
    p_value: float
    worse: bool


class Result(Spent, kw_only=True):
    settings: dict[str, Any]
    run: str
    complete: bool
    """This is True if every trial was run and graded. Only then can the variant be chosen."""
    score: float | None
    score_interval: tuple[float, float]
    pass_rate: float | None
    pass_rate_interval: tuple[float, float]
    cost_usd: float | None
    """This is the cost of all the agent's calls."""
    models: list[str]
    against_best: AgainstBest | None = None

    def price(self, by: Measure) -> float | None:
        """Return a trial's cost or its p95 latency, or None if that is unknown."""
        return self.cost_per_trial_usd if by == "cost" else self.latency_p95_s


class Choice(Struct):
    run: str
    by: Measure
    possible_loss: float
    """At 95% confidence, it loses no more score than this against the best."""


class Matrix(Struct, kw_only=True):
    schema: int = 1
    cases: int
    agent_calls: int
    best: str | None
    """This is the id of the best variant's run."""
    tolerance: float
    """A variant is chosen only if its possible loss is at most this."""
    cheapest: Choice | None
    variants: list[Result]


def rank(runs: Sequence[tuple[dict[str, Any], Report]], tolerance: float) -> Matrix:
    """Rank variants, given each one's settings and report."""
    sides = [side_of_run(report) for _, report in runs]
    results = [_result(*run, side) for run, side in zip(runs, sides, strict=True)]
    complete = [each for each in results if each.complete]
    by = measure_of(results)

    def merit(result: Result) -> tuple[float, float]:
        price = result.price(by)
        return result.score or 0, -inf if price is None else -price

    best = max(complete, key=merit, default=None)
    choice = None
    if best:
        top = sides[results.index(best)]
        for result, side in zip(results, sides, strict=True):
            result.against_best = _against(top, side)
        if len(complete) > 1:
            choice = _choose(complete, best, by, tolerance)
    return Matrix(
        cases=max(report.counts.cases for _, report in runs),
        agent_calls=sum(report.counts.agent_calls for _, report in runs),
        best=best.run if best else None,
        tolerance=tolerance,
        cheapest=choice,
        variants=results,
    )


def measure_of(results: Sequence[Result]) -> Measure:
    """Return what the variants are chosen by: their cost, unless none of them has one."""
    if any(each.cost_per_trial_usd for each in results if each.complete):
        return "cost"
    return "latency"


def possible_loss(against: AgainstBest) -> float:
    """Return the far end of the interval of what a variant loses against the best."""
    return max(0.0, -against.interval[0])


def _choose(
    complete: Sequence[Result], best: Result, by: Measure, tolerance: float
) -> Choice | None:
    """Choose among the variants that are shown to be near the best.

    It is not enough that a variant is not shown to be worse, since on few cases none ever is.
    """
    losses = {best.run: 0.0}
    for each in complete:
        if each.against_best and possible_loss(each.against_best) <= tolerance:
            losses[each.run] = possible_loss(each.against_best)
    near = [each for each in complete if each.run in losses and each.price(by) is not None]
    if not near:
        return None
    chosen = min(near, key=lambda each: (each.price(by), each is not best, -(each.score or 0)))
    return Choice(chosen.run, by, losses[chosen.run])


def _result(settings: dict[str, Any], report: Report, side: Side) -> Result:
    return Result(
        **asdict(side.ledger.spent(side.scores)),
        settings=settings,
        run=report.run,
        complete=report.verdict == "pass",
        score=report.score,
        # No score from 0 to 1 varies more than one that is always 0 or 1, so this errs wide.
        score_interval=wilson_interval(fsum(side.scores.values()), len(side.scores)),
        pass_rate=report.pass_rate,
        pass_rate_interval=report.pass_rate_interval,
        cost_usd=report.usage.cost_usd if report.usage else None,
        models=report.provenance.models,
    )


def _against(best: Side, side: Side) -> AgainstBest | None:
    """Compare a variant with the best, with no correction for the number of variants."""
    shared = {k: v for k, v in side.scores.items() if best.hashes.get(k) == side.hashes[k]}
    if side is best or not shared:
        return None
    found = compare_scores(best.scores, shared)
    worse = found.delta < 0 and (found.significant or found.interval[1] < 0)
    return AgainstBest(found.n, found.delta, found.interval, found.p_value, worse)
