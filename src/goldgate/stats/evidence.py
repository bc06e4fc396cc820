"""Evidence that scores fell: how many times likelier the trials are after a fall than by chance.

If nothing changed, evidence reaches T with a chance of at most about 1 / T, however often it is
read as trials come in. So it can be watched, and the watching can stop at any time.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import comb, exp, lgamma, log, log1p

Sample = tuple[Sequence[float], Sequence[float]]
"""These are a case's scores before and now."""
Count = tuple[int, int]
"""These are a case's passes and failures."""
_Levels = tuple[tuple[int, ...], tuple[int, ...]]

_STEPS = 24
_MOST_LOG = 600
# The falls that a set is searched for. They decide what is found soonest, and have no bearing on
# false alarms. Every rate is multiplied by a factor, or every case's log odds shift, or those of a
# share of the cases shift far. The steepest shift also finds a small slip of steady scores.
_FACTORS = (0.94, 0.85, 0.7)
_SHIFTS = (0.2, 0.7, 1.5)
_SHARES_AND_SHIFTS = ((0.08, 4.0), (0.25, 4.0), (0.9, 16.0))
# What a case that lost most of its passes has left of them, and how often.
_REMAINS = ((0.0, 0.55), (0.15, 0.2), (0.35, 0.25))


def set_evidence(samples: Iterable[tuple[Sample, int]]) -> float:
    """Return the evidence that a set fell, given each distinct sample and how many cases have it.

    If nothing changed, it is arbitrary which of a case's scores came before and which now. Each
    case gives the odds of its split under a fall, against all splits being alike, and the cases'
    odds multiply. That needs no model of the agent, but no score may have been drawn because of
    how its own case did: retries do not belong here.
    """
    alike: Counter[_Levels] = Counter()
    for (before, now), cases in samples:
        if not before or not now:
            continue
        old, new = _steps(tuple(before)), _steps(tuple(now))
        if len({*old, *new}) > 1:
            alike[old, new] += cases
    if not alike:
        return 1.0
    rows = [[cases * each for each in _log_odds(*levels)] for levels, cases in alike.items()]
    odds = [exp(min(sum(column), _MOST_LOG)) for column in zip(*rows, strict=True)]
    return sum(odds) / len(odds)


@lru_cache(maxsize=1 << 14)
def _steps(scores: tuple[float, ...]) -> tuple[int, ...]:
    """Put scores on a fixed grid.

    A grid from each case's worst score to its best would let one very bad trial shrink the others'
    falls, and so lower the evidence.
    """
    return tuple(sorted(round(_STEPS * score) for score in scores))


@lru_cache(maxsize=1 << 14)
def _log_odds(before: tuple[int, ...], now: tuple[int, ...]) -> tuple[float, ...]:
    """Return one case's log odds for each fall that is searched for."""
    # The rate before the fall comes from the pool alone, as the split must not choose its own test.
    # A case that nearly always passed was probably perfect.
    total = (sum(before) + sum(now)) / _STEPS
    size = len(before) + len(now)
    lean = (total / size) ** 4 / size
    odds = []
    for factor in _FACTORS:
        rate = min(0.99, total / (len(before) + factor * len(now)) + lean)
        odds.append(_tilted(before, now, log((1 - factor * rate) / (factor * (1 - rate)))))
    for shift in _SHIFTS:
        odds.append(_tilted(before, now, shift))
    for share, shift in _SHARES_AND_SHIFTS:
        far = exp(min(_tilted(before, now, shift), _MOST_LOG))
        odds.append(log1p(share * (far - 1)))
    return tuple(odds)


def _tilted(before: tuple[int, ...], now: tuple[int, ...], shift: float) -> float:
    """Return the log odds of this split, if a point is `exp(shift)` times likelier before."""
    side, tilt = before, shift / _STEPS
    if len(now) < len(before):
        side, tilt = now, -tilt
    # The log of the summed weights of the ways to pick 0, 1, 2... of the pool's scores.
    ways = [0.0]
    for level, copies in Counter(before + now).items():
        picks = [log(comb(copies, n)) + n * tilt * level for n in range(min(copies, len(side)) + 1)]
        ways = [
            _log_sum([ways[n - k] + pick for k, pick in enumerate(picks) if 0 <= n - k < len(ways)])
            for n in range(min(len(ways) + copies, len(side) + 1))
        ]
    return tilt * sum(side) - ways[-1] + log(comb(len(before) + len(now), len(side)))


@lru_cache(maxsize=1 << 14)
def case_evidence(before: Count, now: Count, flaky: float) -> float:
    """Return the evidence that one case lost most of its passes.

    `flaky` is the chance that the case fails at times even when nothing has changed. If it does,
    any pass rate was as likely as any other until the baseline was seen. Trials may be drawn for
    any reason, so retries count.
    """
    passes, failures = now
    unchanged = log(flaky) + _log_chance(now, before)
    if not failures:
        unchanged = log(exp(unchanged) + max(1 - flaky, 1e-12))
    fallen = []
    for left, weight in _REMAINS:
        rate = left * before[0] / sum(before)
        if rate:
            fallen.append(log(weight) + passes * log(rate) + failures * log1p(-rate))
        elif not passes:
            fallen.append(log(weight))
    return exp(min(_log_sum(fallen) - unchanged, _MOST_LOG))


def excess_evidence(events: int, others: int, share: float) -> float:
    """Return the evidence that `events` are too many, if chance gives them this share of all."""
    total = events + others
    if events <= share * total:
        return 1.0
    odds = events * log(events / total / share)
    if others:
        odds += others * log(others / total / (1 - share))
    return exp(min(odds, _MOST_LOG))


def _log_chance(now: Count, before: Count) -> float:
    """Return the log chance of one order of these trials, by Laplace's rule of succession."""
    return _log_beta(before[0] + now[0], before[1] + now[1]) - _log_beta(*before)


def _log_beta(passes: int, failures: int) -> float:
    return lgamma(passes + 1) + lgamma(failures + 1) - lgamma(passes + failures + 2)


def _log_sum(terms: Sequence[float]) -> float:
    top = max(terms)
    return top + log(sum(exp(term - top) for term in terms))
