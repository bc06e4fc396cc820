"""Whether amounts that vary by factors, such as tokens or seconds, rose by more than chance."""

from collections.abc import Sequence
from math import exp, log, log1p, sqrt
from typing import NamedTuple

# In standard deviations. They leave room for runs whose trials move together, and for heavy tails.
_EVEN_BAR, _WEIGHTED_BAR, _ONE_CASE_BAR = 3.3, 3.7, 5.0
_LEAST_VARIANCE = 0.02**2


class Amounts(NamedTuple):
    """These sum up one case's positive amounts. Two of them add up field by field."""

    trials: float
    total: float
    logs: float
    squared_logs: float


def rose(pairs: Sequence[tuple[Amounts, Amounts]]) -> bool:
    """Return True if the cases rose on the whole, or the dear ones did, or a single one did by far.

    Each case is held against itself, on a log scale, and its own trials tell the noise.
    """
    changes = [new.logs / new.trials - old.logs / old.trials for old, new in pairs]
    own = [_squares(old) + _squares(new) for old, new in pairs]
    freedom = sum(old.trials + new.trials - 2 for old, new in pairs)
    squares = sum(own)
    if not freedom:  # With one trial a side, all that the cases disagree in counts as noise.
        centre = sum(changes) / len(changes)
        squares, freedom = sum((each - centre) ** 2 for each in changes) / 2, len(changes) - 1
    if not freedom:
        return False
    pooled = max(squares / freedom, _LEAST_VARIANCE)
    shares = [1 / old.trials + 1 / new.trials for old, new in pairs]
    if _deviations(sum(changes), pooled * sum(shares), freedom) > _EVEN_BAR:
        return True
    # Where few cases decide, one that varies more than the others must not look steady.
    variances = [
        share * max(pooled, each / max(1, old.trials + new.trials - 2))
        for share, each, (old, new) in zip(shares, own, pairs, strict=True)
    ]
    sizes = [exp((old.logs + new.logs) / (old.trials + new.trials)) for old, new in pairs]
    change = sum(size * each for size, each in zip(sizes, changes, strict=True))
    variance = sum(size**2 * each for size, each in zip(sizes, variances, strict=True))
    bar = sqrt(_ONE_CASE_BAR**2 + 2 * log(len(pairs)))
    return _deviations(change, variance, freedom) > _WEIGHTED_BAR or any(
        _deviations(*case, freedom) > bar for case in zip(changes, variances, strict=True)
    )


def _squares(amounts: Amounts) -> float:
    return max(0.0, amounts.squared_logs - amounts.logs**2 / amounts.trials)


def _deviations(change: float, variance: float, freedom: float) -> float:
    """Turn Student's t of a rise into a normal score, by Wallace's formula and without scipy."""
    if change <= 0:
        return 0.0
    scale = (8 * freedom + 1) / (8 * freedom + 3)
    return scale * sqrt(freedom * log1p(change**2 / variance / freedom))
