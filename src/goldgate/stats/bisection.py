"""Where in a row of versions a noisy case went bad, and which version to try next.

The case passes at one rate before the change and at another from it on. Neither is known exactly,
so each is weighed over a grid, starting from the trials that the case is known to have had.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from math import exp, log
from typing import NamedTuple

from goldgate.stats.evidence import Count

# The rates, and how likely each is beforehand. Most cases are steady, but nothing is certain, so
# that one fluke does not mislead.
_RATES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)
_WHILE_GOOD = (0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5, 3, 5)
_WHILE_BAD = (4, 1.5, 1, 1, 1, 1, 0.5, 0.2, 0.1, 0.03, 0.01)


class Rates(NamedTuple):
    """These are a case's known passes and failures, from when it was good and when it was bad."""

    good: Count = (0, 0)
    bad: Count = (0, 0)


class Bisection:
    """This weighs what the trials of each version show.

    A version of None cannot be tried.

    The change is at 0 if every version is bad, at `n` if version `n` is the first bad one, and at
    `len(counts)` if none is. `prior` weighs these places; by default they are alike.
    """

    def __init__(
        self, counts: Sequence[Count | None], rates: Rates, prior: Sequence[float] | None = None
    ) -> None:
        self._counts = counts
        sums = [*accumulate((each or (0, 0) for each in counts), _add, initial=(0, 0))]
        good, bad = rates.good, _add(rates.bad, sums[-1])
        self._fits = [
            (_fit(good[0] + p, good[1] + f, True), _fit(bad[0] - p, bad[1] - f, False))
            for p, f in sums
        ]
        logs = [before.log_chance + after.log_chance for before, after in self._fits]
        top = max(logs)
        weights = [exp(each - top) * (prior[at] if prior else 1) for at, each in enumerate(logs)]
        total = sum(weights)
        self.chances = [weight / total for weight in weights]
        """This is the probability of each place of the change."""

    def likeliest(self) -> tuple[range, float]:
        """Return the likeliest places that no version can tell apart, and their probability."""
        cuts = [0, *(at + 1 for at, each in enumerate(self._counts) if each), len(self.chances)]
        spans = map(range, cuts, cuts[1:])
        return max(((span, self.chance_of(span)) for span in spans), key=lambda each: each[1])

    def chance_of(self, span: range) -> float:
        return sum(self.chances[span.start : span.stop])

    def next_version(self) -> int:
        """Return the version whose next trial should tell most about the place of the change."""
        rows = [*zip(self.chances, self._fits, strict=True)]
        rate = sum(weight * good.rate for weight, (good, _) in rows)
        noise = sum(weight * good.noise for weight, (good, _) in rows)
        gains = {}
        for at, count in enumerate(self._counts):
            weight, (good, bad) = rows[at]
            rate += weight * (bad.rate - good.rate)
            noise += weight * (bad.noise - good.noise)
            if count:
                gains[at] = _entropy(rate) - noise
        return max(gains, key=gains.__getitem__)


def _add(one: Count, other: Count) -> Count:
    return one[0] + other[0], one[1] + other[1]


class _Fit(NamedTuple):
    """This has the log likelihood of trials that share a rate, and what is expected of the next."""

    log_chance: float
    rate: float
    noise: float


@lru_cache(maxsize=1 << 14)
def _fit(passes: int, failures: int, is_good: bool) -> _Fit:
    prior = zip(_RATES, _WHILE_GOOD if is_good else _WHILE_BAD, strict=True)
    logs = [log(weight) + passes * log(rate) + failures * log(1 - rate) for rate, weight in prior]
    weights = [exp(each - max(logs)) for each in logs]
    mean = sum(weight * rate for weight, rate in zip(weights, _RATES, strict=True)) / sum(weights)
    return _Fit(max(logs) + log(sum(weights)), mean, _entropy(mean))


def _entropy(rate: float) -> float:
    return -rate * log(rate) - (1 - rate) * log(1 - rate)
