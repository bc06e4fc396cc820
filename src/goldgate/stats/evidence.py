"""Evidence that scores fell: how many times likelier the trials are after a fall than by chance.

If nothing changed, evidence reaches T with a chance of at most about 1 / T, however often it is
read as trials come in. So it can be watched, and the watching can stop at any time.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import comb, exp, lgamma, log, log1p

Sample = tuple[Sequence[float], Sequence[float]]
"""A case's scores before and now."""
Count = tuple[int, int]
"""A case's passes and failures."""
Belief = tuple[tuple[float, float, float], ...]
"""Where a case's pass rate may lie: weights of beta distributions, each with its two parameters.
What the weights lack of 1 is the chance that the case never fails."""
_Levels = tuple[tuple[int, ...], tuple[int, ...]]

_STEPS = 8
_MOST_LOG = 600
# The falls that a set is searched for. They decide what is found soonest, and have no bearing on
# false alarms. Every rate is multiplied by a factor, or every case's log odds shift, or those of a
# share of the cases shift far.
_FACTORS = (0.94, 0.85, 0.7)
_SHIFTS = (0.2, 0.7, 1.5)
_SHARES, _FAR = (0.08, 0.25, 0.9), 4.0
# What a case that lost most of its passes has left of them, and how often.
_REMAINS = ((0.0, 0.55), (0.15, 0.2), (0.35, 0.25))
_FALLEN_SHARES = (0.1, 0.3)
# How flaky cases' rates may be spread, as beta distributions: anywhere, near the ends, near one
# end, or bunched around a rate.
_SPREADS = (
    *((1, 1), (0.5, 0.5), (1.5, 0.5), (4, 1), (1, 3)),
    *((3, 3), (6, 3), (3, 6), (20, 20), (28, 12), (12, 28), (35, 5)),
)


def set_evidence(samples: Iterable[tuple[Sample, int]]) -> float:
    """That a set fell, given each distinct sample and the number of its cases.

    If nothing changed, it is arbitrary which of a case's scores came before and which now. Each
    case gives the odds of its split under a fall, against all splits being alike, and the cases'
    odds multiply. That needs no model of the agent, but no score may have been drawn because of
    how its own case did: retries do not belong here.
    """
    alike: Counter[_Levels] = Counter()
    for (before, now), count in samples:
        if before and now and (levels := _levels(tuple(before), tuple(now))):
            alike[levels] += count
    rows = [[count * each for each in _log_odds(*levels)] for levels, count in alike.items()]
    odds = [exp(min(sum(column), _MOST_LOG)) for column in zip(*rows, strict=True)]
    return sum(odds) / len(odds) if odds else 1.0


@lru_cache(maxsize=1 << 14)
def _levels(before: tuple[float, ...], now: tuple[float, ...]) -> _Levels | None:
    """Scores as steps from the case's worst to its best, so that a steady case's slip counts."""
    low, high = min(before + now), max(before + now)
    if high - low < 1e-5:  # Baselines keep six decimals.
        return None
    old, new = (
        tuple(sorted(round(_STEPS * (score - low) / (high - low)) for score in side))
        for side in (before, now)
    )
    return old, new


@lru_cache(maxsize=1 << 14)
def _log_odds(before: tuple[int, ...], now: tuple[int, ...]) -> tuple[float, ...]:
    """For each fall that is searched for."""
    # The rate before the fall comes from the pool alone, as the split must not choose its own test.
    # A case that nearly always passed was probably perfect.
    total, size = (sum(before) + sum(now)) / _STEPS, len(before) + len(now)
    lean = (total / size) ** 4 / size
    odds = []
    for factor in _FACTORS:
        rate = min(0.99, total / (len(before) + factor * len(now)) + lean)
        odds.append(_tilted(before, now, log((1 - factor * rate) / (factor * (1 - rate)))))
    odds += [_tilted(before, now, shift) for shift in _SHIFTS]
    far = exp(min(_tilted(before, now, _FAR), _MOST_LOG))
    return (*odds, *(log1p(share * (far - 1)) for share in _SHARES))


def _tilted(before: tuple[int, ...], now: tuple[int, ...], shift: float) -> float:
    """The log odds of this split, if each unit of score is `exp(shift)` times likelier before."""
    side, tilt = (before, shift / _STEPS) if len(before) <= len(now) else (now, -shift / _STEPS)
    # The log of the summed weights of the ways to pick 0, 1, 2... of the pool's scores.
    ways = [0.0]
    for level, copies in Counter(before + now).items():
        picks = [log(comb(copies, n)) + n * tilt * level for n in range(min(copies, len(side)) + 1)]
        ways = [
            _log_sum([ways[n - k] + pick for k, pick in enumerate(picks) if 0 <= n - k < len(ways)])
            for n in range(min(len(ways) + copies, len(side) + 1))
        ]
    return tilt * sum(side) - ways[-1] + log(comb(len(before) + len(now), len(side)))


def _log_sum(terms: Sequence[float]) -> float:
    top = max(terms)
    return top + log(sum(exp(term - top) for term in terms))


def beliefs(baseline: Mapping[Count, int]) -> dict[Count, Belief]:
    """What each count in a baseline says of a case's rate, in the light of all the other cases.

    Five passes in five mean more from an agent that is steady elsewhere than from a flaky one.
    """
    found = {}
    for trials in {sum(count) for count in baseline}:
        peers = {count: cases for count, cases in baseline.items() if sum(count) == trials}
        fits = [_fit(peers, trials, spread) for spread in _SPREADS]
        total = _log_sum([fit for fit, _ in fits])
        for count in peers:
            found[count] = tuple(
                (weight, a + count[0], b + count[1])
                for (fit, flaky), (a, b) in zip(fits, _SPREADS, strict=True)
                if (weight := exp(fit - total) * (1 if count[1] else flaky))
            )
    return found


def _fit(
    peers: Mapping[Count, int], trials: int, spread: tuple[float, float]
) -> tuple[float, float]:
    """The spread's log likelihood, and under it the share of the cases with no failure that are
    flaky all the same. The cases with mixed trials tell how many are flaky."""
    solid, never = (trials, 0), (0, trials)
    if trials == 1:
        return 0.0, 1.0
    ends = {count: exp(_log_beta(spread, count)) for count in (solid, never)}
    shown = 1 - sum(ends.values())
    mixed = {count: cases for count, cases in peers.items() if count not in ends}
    fit = sum(cases * (_log_beta(spread, count) - log(shown)) for count, cases in mixed.items())
    flaky = (sum(mixed.values()) + 1) / shown
    for count, chance in ends.items():
        # Steady cases explain any surplus at either end, but nothing explains a shortage.
        seen, due = peers.get(count, 0), flaky * chance
        if seen < due:
            fit -= due - seen + (seen and seen * log(seen / due))
    return fit, min(1.0, flaky * ends[solid] / max(1, peers.get(solid, 0)))


@lru_cache(maxsize=1 << 14)
def case_evidence(belief: Belief, rate: float, now: Count) -> float:
    """That one case lost most of its passes, of which it had this `rate`.

    Trials may be drawn for any reason, so retries count. In return it rests on the belief.
    """
    passes, failures = now
    unchanged = _log_sum([log(weight) + _log_beta((a, b), now) for weight, a, b in belief])
    if not failures:
        unchanged = log(exp(unchanged) + max(1e-12, 1 - sum(weight for weight, _, _ in belief)))
    fallen = [
        log(weight) + (passes and passes * log(left * rate)) + failures * log1p(-left * rate)
        for left, weight in _REMAINS
        if left or not passes
    ]
    return exp(min(_log_sum(fallen) - unchanged, _MOST_LOG))


def joint_evidence(cases: Mapping[float, int]) -> float:
    """That several cases lost most of their passes, given how many have each `case_evidence`."""
    logs = [
        sum(count * log1p(share * (odds - 1)) for odds, count in cases.items())
        for share in _FALLEN_SHARES
    ]
    return exp(min(_log_sum(logs), _MOST_LOG)) / len(logs)


def _log_beta(spread: tuple[float, float], count: Count) -> float:
    """The log chance of one order of these passes and failures, at a rate from this spread."""
    (a, b), (passes, failures) = spread, count
    rises = lgamma(a + passes) - lgamma(a) + lgamma(b + failures) - lgamma(b)
    return rises - lgamma(a + b + passes + failures) + lgamma(a + b)
