"""Work out confidence intervals for rates, means and quantiles."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from math import isnan, sqrt
from statistics import fmean, stdev
from typing import Any

Z_95 = 1.959963984540054

RESAMPLES = 2000


def wilson_interval(successes: float, count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a rate."""
    if count == 0:
        return 0.0, 1.0
    spread = Z_95 * sqrt(max(0.0, successes * (count - successes)) / count + Z_95**2 / 4)
    centre = successes + Z_95**2 / 2
    scale = count + Z_95**2
    low = (centre - spread) / scale
    high = (centre + spread) / scale
    # Rounding would leave these ends a hair away from 0 and 1.
    if successes == 0:
        low = 0.0
    if successes == count:
        high = 1.0
    return low, high


def welch_margin(before: Sequence[float], after: Sequence[float], level: float = 0.95) -> float:
    """Return half the width of the interval for the difference of two unpaired samples' means."""
    if stdev(before) + stdev(after) < 1e-6:
        return 0.0
    from scipy.stats import ttest_ind

    with warnings.catch_warnings(action="ignore"):  # It warns of a sample that does not vary.
        low, high = ttest_ind(after, before, equal_var=False).confidence_interval(level)
    return float(high - low) / 2


def bootstrap_intervals(
    rows: int, statistics: Callable[[Any], Mapping[str, Any]]
) -> dict[str, tuple[float, float]]:
    """Return 95% percentile intervals. `statistics` gets an array with a resample in each row."""
    import numpy
    from scipy.stats import bootstrap

    numbers = numpy.arange(max(rows, 2)) % rows  # scipy wants two.
    names = [*statistics(numbers[None, :])]
    with warnings.catch_warnings(action="ignore"):  # It warns of a statistic that does not vary.
        low, high = bootstrap(
            (numbers,),
            lambda drawn, axis: numpy.array([*statistics(drawn.astype(int)).values()]),
            n_resamples=RESAMPLES,
            batch=100,
            method="percentile",
            random_state=numpy.random.RandomState(0),  # NumPy promises never to change its stream.
        ).confidence_interval
    return {name: (float(low[at]), float(high[at])) for at, name in enumerate(names)}


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Return Student's 95% interval for the mean of amounts that cannot be negative."""
    if len(values) < 2:
        return None
    from scipy.stats import sem, t

    mean, margin = fmean(values), float(t.ppf(0.975, len(values) - 1) * sem(values))
    return max(0.0, mean - margin), mean + margin


def quantile_with_interval(
    values: Sequence[float], share: float
) -> tuple[float, tuple[float, float | None]]:
    """Return the least value that this share does not exceed, with its exact 95% interval.

    The interval has no upper end where the values are too few to give one.
    """
    import numpy
    from scipy.stats import quantile_test

    low, high = map(float, quantile_test(values, p=share).confidence_interval())
    value = float(numpy.quantile(values, share, method="inverted_cdf"))
    if isnan(low):
        low = 0.0
    if isnan(high):
        return value, (low, None)
    return value, (low, high)
