"""Count what a side's trials took in money and time."""

from array import array
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate, pairwise
from math import isnan, nan
from statistics import fmean

from msgspec import Struct

from goldgate.baselines.cases import BaselineCase
from goldgate.gate.slices import COST, LATENCY, TOKENS
from goldgate.records import Trial
from goldgate.reports.wording import Estimate, dollars, seconds
from goldgate.stats.intervals import mean_interval, quantile_with_interval

_NO_COST = -1.0
"""This stands for the cost of a case that has no trial to count. An unknown cost is NaN."""


class Spent(Struct, kw_only=True):
    """This is what the agent spent, without judges and simulated users. None is unknown."""

    cost_per_trial_usd: float | None = None
    cost_interval: tuple[float, float] | None = None
    latency_p95_s: float | None = None
    latency_interval: tuple[float, float | None] | None = None

    def estimates(self) -> dict[str, Estimate]:
        """Return the cost and the latency, by the names of their columns in a table."""
        costs = " to ".join(map(per_thousand, self.cost_interval or ())) or "-"
        time = "unknown"
        if self.latency_p95_s is not None:
            time = seconds(self.latency_p95_s)
        times = "-"
        if self.latency_interval:
            low, high = self.latency_interval
            times = seconds(low) + (" or more" if high is None else f" to {seconds(high)}")
        return {
            "1,000 trials cost": Estimate(per_thousand(self.cost_per_trial_usd), costs),
            "p95 latency": Estimate(time, times),
        }


def per_thousand(cost: float | None) -> str:
    """Write the cost of 1,000 trials, since that of one has too many zeros to compare."""
    if cost is None:
        return dollars(None)
    return dollars(cost * 1000) if cost else "$0"


class Ledger:
    """This keeps each case's mean cost and its times in arrays, so that a million cases fit."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._costs = array("d")
        self._times, self._timed = array("d"), array("L")
        self._has_usage = False

    def add_trials(self, case_id: str, trials: Iterable[Trial]) -> None:
        graded = [trial for trial in trials if trial.score is not None]
        # A crash that reported no usage is not free, and must not make its agent look cheap.
        usages = [trial.usage for trial in graded if trial.replied or trial.usage]
        self._has_usage |= any(usages)
        costs = [u.cost_usd if u else 0.0 for u in usages]
        live = [trial for trial in graded if not trial.is_replayed]
        times = [trial.latency_s for trial in live if trial.latency_s is not None]
        self._add(case_id, [nan if cost is None else cost for cost in costs], times)

    def add_line(self, case: BaselineCase) -> None:
        self._has_usage |= COST in case.spent
        unpriced = []
        if TOKENS in case.spent:
            unpriced = [nan]
        elif LATENCY in case.spent:
            unpriced = [0.0]
        self._add(case.id, case.spent.get(COST, unpriced), case.spent.get(LATENCY, ()))

    def spent(self, ids: Container[str], least_s: float = 0.0) -> Spent:
        """Sum up these cases. Each weighs the same in the cost, and each trial in the latency."""
        costs, times = array("d"), array("d")
        spans = pairwise(accumulate(self._timed, initial=0))
        for case_id, cost, (start, end) in zip(self._ids, self._costs, spans, strict=True):
            if case_id in ids:
                if cost != _NO_COST:
                    costs.append(cost)
                times.extend(max(time, least_s) for time in self._times[start:end])
        spent = Spent()
        if self._has_usage and costs and not any(map(isnan, costs)):
            # A baseline keeps a free call as a billionth of a dollar.
            costs = array("d", (cost if cost > 2e-9 else 0.0 for cost in costs))
            spent.cost_per_trial_usd, spent.cost_interval = fmean(costs), mean_interval(costs)
        if times:
            spent.latency_p95_s, spent.latency_interval = quantile_with_interval(times, 0.95)
        return spent

    def _add(self, case_id: str, costs: Sequence[float], times: Sequence[float]) -> None:
        self._ids.append(case_id)
        self._costs.append(sum(costs) / len(costs) if costs else _NO_COST)
        self._times.extend(times)
        self._timed.append(len(times))
