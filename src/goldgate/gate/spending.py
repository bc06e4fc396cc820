"""What each case takes in money, tokens and time, and whether that rose since the baseline."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import log

from goldgate.gate.findings import Increase
from goldgate.records import Trial
from goldgate.stats.ratios import Amounts, rose

COST, TOKENS, LATENCY = "cost_usd", "tokens", "latency_s"
NOTABLE_INCREASE = 0.25
"""With no setting, a confirmed rise of more than this is named."""

# Amounts are compared by their logarithms. A time under 10 ms is mostly the machine's.
_LEAST = {COST: 1e-9, TOKENS: 1, LATENCY: 0.01}
# A busy machine or provider slows all of a run's trials together, which they cannot tell from a
# change. So with no setting, a rise in time is named only past both of these.
_NOTABLE_TIME_RATIO, _NOTABLE_S = 3, 1.0
_WIDTH = len(Amounts._fields)


def spent_on(trial: Trial) -> Iterator[tuple[str, float]]:
    """Yield each metric that is known for a trial in which the agent answered, with its amount."""
    if not trial.replied:
        return
    if usage := trial.usage:
        if usage.cost_usd is not None:
            yield COST, max(usage.cost_usd, _LEAST[COST])
        if tokens := usage.input_tokens + usage.output_tokens:
            yield TOKENS, tokens
    if trial.latency_s is not None:
        yield LATENCY, max(trial.latency_s, _LEAST[LATENCY])


class Spending:
    """Holds the amounts of one side, by metric and by the case's position. A million cases fit."""

    def __init__(self, cases: int) -> None:
        self._cases = cases
        self.metrics: dict[str, array[float]] = {}
        self.unchanged: defaultdict[str, float] = defaultdict(float)
        """By metric, this is the sum of the means of the cases that were set aside."""

    def add(self, position: int, metric: str, values: tuple[float, ...]) -> None:
        if metric not in self.metrics:
            self.metrics[metric] = array("d", [0.0]) * (_WIDTH * self._cases)
        sums = self.metrics[metric]
        for at, amount in enumerate(_amounts_of(values), _WIDTH * position):
            sums[at] += amount

    def since(self, before: "Spending", metric: str) -> Sequence[tuple[Amounts, Amounts]]:
        """Return the old and the new amounts of each case that both sides have measured."""
        pairs = zip(before._amounts(metric), self._amounts(metric), strict=False)
        return [(old, new) for old, new in pairs if old.trials and new.trials]

    def set_aside(self, position: int) -> None:
        """Take out a case whose amounts are known to be unchanged, and keep only their mean."""
        start = _WIDTH * position
        for metric, sums in self.metrics.items():
            amounts = Amounts(*sums[start : start + _WIDTH])
            if amounts.trials:
                self.unchanged[metric] += amounts.total / amounts.trials
            sums[start : start + _WIDTH] = array("d", [0.0]) * _WIDTH

    def cases_with(self, metric: str) -> int:
        return sum(1 for trials in self.metrics[metric][::_WIDTH] if trials)

    def exceeds_least(self, metric: str) -> bool:
        """Return True if some amount is large enough to be worth comparing."""
        sums = self.metrics.get(metric, array("d"))
        trials, total = sum(sums[::_WIDTH]), sum(sums[1::_WIDTH])
        return total > 1.001 * _LEAST[metric] * trials

    def _amounts(self, metric: str) -> Iterator[Amounts]:
        sums = self.metrics.get(metric, array("d"))
        for start in range(0, len(sums), _WIDTH):
            yield Amounts(*sums[start : start + _WIDTH])


@lru_cache(maxsize=1 << 10)
def _amounts_of(values: tuple[float, ...]) -> Amounts:
    logs = [log(value) for value in values]
    return Amounts(len(values), sum(values), sum(logs), sum(each * each for each in logs))


def increase_of(
    metric: str,
    pairs: Sequence[tuple[Amounts, Amounts]],
    limits: Mapping[str, float],
    unchanged: float = 0,
) -> Increase | None:
    """Return a rise that is past its limit, or else one that is notable and confirmed.

    The limit is for the whole set, of which the cases that have no pair spend `unchanged`.
    """
    before = sum(old.total / old.trials for old, _ in pairs)
    now = sum(new.total / new.trials for _, new in pairs)
    ratio = round((now + unchanged) / (before + unchanged), 3)
    if ratio <= 1 + min(limits.get(metric, NOTABLE_INCREASE), NOTABLE_INCREASE):
        return None
    if metric == LATENCY and metric not in limits:
        added_s = (now - before) / len(pairs)
        if ratio <= _NOTABLE_TIME_RATIO or added_s < _NOTABLE_S:
            return None
    confirmed = rose(pairs)
    is_past_limit = metric in limits and ratio > 1 + limits[metric]
    if confirmed or is_past_limit:
        return Increase(metric, ratio, confirmed)
    return None
