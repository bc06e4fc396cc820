"""How large a change a paired test on so many cases could have shown."""

from math import ceil, floor, pi, sqrt

ALPHA = 0.05
POWER = 0.8
# Five pairs that all move one way have p = 2 / 2**5 = 0.0625.
FEWEST_PAIRS = 6


def detectable_rate_change(cases: int, moved: int) -> float | None:
    """Return the least change of pass rate for which the exact McNemar test has `POWER`.

    As many cases are taken to move as did, or as many as the change itself needs.
    """
    if cases < FEWEST_PAIRS:
        return None
    low, high = 0.0, 1.0
    while high - low > high / 1000:
        middle = (low + high) / 2
        if _mcnemar_power(cases, max(moved / cases, middle), middle) < POWER:
            low = middle
        else:
            high = middle
    return high


def _mcnemar_power(cases: int, moving: float, change: float) -> float:
    from scipy.stats import binom

    mean, reach = cases * moving, 8 * sqrt(cases * moving * (1 - moving)) + 4
    moved = list(range(max(0, floor(mean - reach)), min(cases, ceil(mean + reach)) + 1))
    most_against = binom.ppf(ALPHA / 2, moved, 0.5) - 1
    shown = binom.cdf(most_against, moved, (moving - change) / (2 * moving))
    return float(binom.pmf(moved, cases, moving) @ shown)


def detectable_mean_change(cases: int, deviation: float) -> float | None:
    """Return the least change of mean for Wilcoxon's test, if the changes are about normal."""
    if cases < FEWEST_PAIRS:
        return None
    from scipy.stats import t

    efficiency = 3 / pi  # Of the signed-rank test against the t test.
    quantiles = float(t.ppf([1 - ALPHA / 2, POWER], cases - 1).sum())
    return quantiles * deviation / sqrt(cases * efficiency)
