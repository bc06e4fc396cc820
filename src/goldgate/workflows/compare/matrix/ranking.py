"""Hold each variant against the best, and choose the cheapest that is not shown to be worse."""

from collections.abc import Sequence
from math import fsum
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from goldgate.stats.intervals import wilson_interval
from goldgate.stats.paired import compare_scores
from goldgate.store.results import Report
from goldgate.workflows.compare.sides import Side, side_of_run
from goldgate.workflows.compare.spending import Spent


class AgainstBest(Struct):
    """On the cases that both have graded. Changes are the variant's score minus the best one's."""

    n: int
    delta: float
    interval: tuple[float, float]
    p_value: float
    worse: bool


class Result(Spent, kw_only=True):
    settings: dict[str, Any]
    run: str
    complete: bool
    """Whether every trial was run and graded. Only such a variant can be the best, or be chosen."""
    score: float | None
    score_interval: tuple[float, float]
    pass_rate: float | None
    pass_rate_interval: tuple[float, float]
    cost_usd: float | None
    """Of all the agent's calls."""
    models: list[str]
    against_best: AgainstBest | None = None


class Choice(Struct):
    run: str
    by: Literal["cost", "latency"]
    possible_loss: float
    """The most score, at 95% confidence, that it may lose against the best."""


class Matrix(Struct, kw_only=True):
    schema: int = 1
    cases: int
    agent_calls: int
    best: str | None
    """A run's id."""
    cheapest: Choice | None
    variants: list[Result]


def rank(runs: Sequence[tuple[dict[str, Any], Report]]) -> Matrix:
    """Given each variant's settings and report."""
    sides = [side_of_run(report) for _, report in runs]
    results = [_result(*run, side) for run, side in zip(runs, sides, strict=True)]
    complete = [each for each in results if each.complete]
    by_cost = any(each.cost_per_trial_usd for each in complete)

    def price(result: Result) -> float:
        amount = result.cost_per_trial_usd if by_cost else result.latency_p95_s
        return float("inf") if amount is None else amount

    best = max(complete, key=lambda each: (each.score, -price(each)), default=None)
    choice = None
    if best:
        top = sides[results.index(best)]
        for result, side in zip(results, sides, strict=True):
            result.against_best = _against(top, side)
        fit = [e for e in complete if e is best or (e.against_best and not e.against_best.worse)]
        cheapest = min(fit, key=lambda each: (price(each), each is not best, -(each.score or 0)))
        if len(complete) > 1 and price(cheapest) < float("inf"):
            loss = max(0.0, -cheapest.against_best.interval[0]) if cheapest.against_best else 0.0
            choice = Choice(cheapest.run, "cost" if by_cost else "latency", loss)
    return Matrix(
        cases=max(report.counts.cases for _, report in runs),
        agent_calls=sum(report.counts.agent_calls for _, report in runs),
        best=best.run if best else None,
        cheapest=choice,
        variants=results,
    )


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
    """Not corrected for the number of variants, since a slip then favours the better one."""
    shared = {k: v for k, v in side.scores.items() if best.hashes.get(k) == side.hashes[k]}
    if side is best or not shared:
        return None
    found = compare_scores(best.scores, shared)
    worse = found.delta < 0 and (found.significant or found.interval[1] < 0)
    return AgainstBest(found.n, found.delta, found.interval, found.p_value, worse)
