"""What each case takes in money, tokens and time, and whether that rose since the baseline."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from goldgate.gate.findings import Increase
from goldgate.records import Trial
from goldgate.stats.ratios import Amounts, amounts_of, ratio_of_totals, rose

COST, TOKENS, LATENCY = "cost_usd", "tokens", "latency_s"
NOTABLE_INCREASE = 0.25
"""With no setting, a confirmed rise of more than this is named."""

# Amounts are compared by their logarithms. A time under 10 ms is mostly the machine's.
_LEAST = {COST: 1e-9, TOKENS: 1, LATENCY: 0.01}
_NOTABLE_S = 0.1  # A busy machine alone can make a quicker agent several times slower.
_WIDTH = len(Amounts._fields)


def spent_on(trial: Trial) -> Iterator[tuple[str, float]]:
    """What is known of a trial in which the agent answered."""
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
    """The amounts of one side, by metric and by the case's position. A million cases fit."""

    def __init__(self, cases: int) -> None:
        self._cases = cases
        self.metrics: dict[str, array[float]] = {}

    def add(self, position: int, metric: str, values: tuple[float, ...]) -> None:
        if metric not in self.metrics:
            self.metrics[metric] = array("d", [0.0]) * (_WIDTH * self._cases)
        sums = self.metrics[metric]
        for at, amount in enumerate(_amounts(values), _WIDTH * position):
            sums[at] += amount

    def _of(self, metric: str) -> Iterator[Amounts]:
        return map(Amounts._make, zip(*[iter(self.metrics.get(metric, ()))] * _WIDTH, strict=True))

    def since(self, before: "Spending", metric: str) -> Sequence[tuple[Amounts, Amounts]]:
        """The cases that both sides have measured."""
        pairs = zip(before._of(metric), self._of(metric), strict=False)
        return [(old, new) for old, new in pairs if old.trials and new.trials]

    def cases_with(self, metric: str) -> int:
        return sum(map(bool, self.metrics[metric][::_WIDTH]))

    def exceeds_least(self, metric: str) -> bool:
        sums = self.metrics.get(metric, array("d"))
        return sum(sums[1::_WIDTH]) > 1.001 * _LEAST[metric] * sum(sums[::_WIDTH])


_amounts = lru_cache(maxsize=1 << 10)(amounts_of)


def increase_of(
    metric: str, pairs: Sequence[tuple[Amounts, Amounts]], limits: Mapping[str, float]
) -> Increase | None:
    """A rise past the limit. Where none is set, only one that is notable and confirmed."""
    ratio = round(ratio_of_totals(pairs), 3)
    if ratio <= 1 + min(limits.get(metric, NOTABLE_INCREASE), NOTABLE_INCREASE):
        return None
    if metric == LATENCY and metric not in limits and _mean_now(pairs) < _NOTABLE_S:
        return None
    confirmed = rose(pairs)
    is_past_limit = metric in limits and ratio > 1 + limits[metric]
    return Increase(metric, ratio, confirmed) if confirmed or is_past_limit else None


def _mean_now(pairs: Sequence[tuple[Amounts, Amounts]]) -> float:
    return sum(now.total / now.trials for _, now in pairs) / len(pairs)
