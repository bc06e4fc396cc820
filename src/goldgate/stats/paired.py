"""Is B better than A on tasks like these? Paired tests, with an interval and an effect size."""

from collections.abc import Mapping, Sequence
from math import fsum, sqrt
from typing import Literal

from msgspec import Struct

from goldgate.errors import InputError
from goldgate.stats.intervals import Z_95
from goldgate.stats.power import ALPHA, detectable_mean_change, detectable_rate_change

# Differences are rounded, so that 0.3 - 0.1 ties with 0.2 and 0.1 + 0.2 - 0.3 is no change.
_DECIMALS = 12
# Up to here scipy also tries every choice of signs, but takes seconds over it if there are ties.
_MOST_ENUMERATED = 13


class Paired(Struct, kw_only=True):
    """B against A on the cases that both have. Changes are B minus A."""

    n: int
    a: float
    b: float
    delta: float
    interval: tuple[float, float]
    """This is the 95% interval of `delta`."""
    test: Literal["mcnemar", "wilcoxon"]
    p_value: float
    """Two-sided."""
    significant: bool
    effect_size: float | None
    """This is Cohen's d for pairs: `delta` over the changes' standard deviation, or None if 0."""
    detectable: float | None
    """Where nothing is significant: the least true change that this many cases would show four
    times in five. None where they are too few to show any."""
    better: list[str]
    """These are ids, with those that moved most first."""
    worse: list[str]


def compare_scores(a: Mapping[str, float], b: Mapping[str, float]) -> Paired:
    """Compare scores by case id. Average a case's repeated trials first: they are no new cases.

    Scores that are all 0 or 1 get the exact McNemar test, and any others Wilcoxon's.
    """
    ids = [name for name in a if name in b]
    if not ids:
        raise InputError("the two have no graded case in common", "compare results of one set")
    changes = {name: round(b[name] - a[name], _DECIMALS) for name in ids}
    differences = list(changes.values())
    moved = sorted(filter(changes.get, ids), key=lambda name: -abs(changes[name]))
    better = [name for name in moved if changes[name] > 0]
    worse = [name for name in moved if changes[name] < 0]
    n = len(ids)
    binary = all(a[name] in (0, 1) and b[name] in (0, 1) for name in ids)
    p_value = mcnemar_p(len(worse), len(better)) if binary else wilcoxon_p(differences)
    delta, squares = _moments(differences)
    detectable = None
    if p_value >= ALPHA and binary:
        detectable = detectable_rate_change(n, len(moved))
    elif p_value >= ALPHA:
        detectable = detectable_mean_change(n, sqrt(_moments(_padded(differences))[1] / (n + 1)))
    return Paired(
        n=n,
        a=fsum(a[name] for name in ids) / n,
        b=fsum(b[name] for name in ids) / n,
        delta=delta,
        interval=_interval(differences, binary, _span(a, b, ids)),
        test="mcnemar" if binary else "wilcoxon",
        p_value=p_value,
        significant=p_value < ALPHA,
        effect_size=delta / sqrt(squares / (n - 1)) if len(set(differences)) > 1 else None,
        detectable=detectable,
        better=better,
        worse=worse,
    )


def mcnemar_p(lost: int, gained: int) -> float:
    """Return the p-value of the exact two-sided McNemar test, from the pairs that disagree."""
    if lost == gained:
        return 1.0
    from scipy.stats import binomtest

    return float(binomtest(lost, lost + gained).pvalue)


def wilcoxon_p(differences: Sequence[float]) -> float:
    """Return the p-value of the two-sided Wilcoxon signed-rank test."""
    # Given the zeros too, scipy takes the normal approximation however few pairs differ,
    # and calls four changes in a hundred cases significant.
    moved = [change for value in differences if (change := round(value, _DECIMALS))]
    if len(moved) < 2:
        return 1.0
    from scipy.stats import rankdata, wilcoxon

    if len(moved) > _MOST_ENUMERATED:
        return float(wilcoxon(moved).pvalue)
    ranks = rankdata([abs(each) for each in moved]).tolist()
    sums = [0.0]
    for rank in ranks:
        sums += [each + rank for each in sums]
    rises = sum(rank for rank, change in zip(ranks, moved, strict=True) if change > 0)
    smaller = min(rises, sum(ranks) - rises)
    return min(1.0, 2 * sum(each <= smaller for each in sums) / len(sums))


def _interval(differences: Sequence[float], binary: bool, span: float) -> tuple[float, float]:
    """Bonett and Price's interval for paired rates, and for graded scores the same with t."""
    padded = _padded(differences)
    size = len(padded)
    centre, squares = _moments(padded)
    if binary:
        margin = Z_95 * sqrt(squares) / size
    else:
        from scipy.stats import t

        margin = float(t.ppf(1 - ALPHA / 2, size - 1)) * sqrt(squares / (size - 1) / size)
    return max(-span, centre - margin), min(span, centre + margin)


def _padded(differences: Sequence[float]) -> list[float]:
    """Add one more gain and one more loss, so that few or equal changes never look certain."""
    largest = max(map(abs, differences)) or 1.0
    return [*differences, largest, -largest]


def _moments(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and the sum of squares around it."""
    mean = fsum(values) / len(values)
    return mean, fsum((value - mean) ** 2 for value in values)


def _span(a: Mapping[str, float], b: Mapping[str, float], ids: list[str]) -> float:
    """The largest change there can be. Only scores from 0 to 1 have one."""
    shares = all(0 <= a[name] <= 1 and 0 <= b[name] <= 1 for name in ids)
    return 1.0 if shares else float("inf")


def holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down correction, and keep the order given."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[at]))
        corrected[at] = highest
    return corrected
