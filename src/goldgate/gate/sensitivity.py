"""What a pass could have missed, worked out from the baseline alone, with no simulation.

The chance of catching a decline is a normal approximation of the two things that the gate asks: a
drop past the alert, and enough evidence. `benchmarks/gate.py` holds it against the real gate.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from math import erfc, log, prod, sqrt
from typing import TYPE_CHECKING, NamedTuple

from goldgate.gate.findings import Sensitivity
from goldgate.gate.scores import CHECK, SliceKey, Tally, count_of, mean
from goldgate.gate.slices import bars_of, gated_slices, metrics_of
from goldgate.plurals import count, first_few
from goldgate.stats.power import POWER

if TYPE_CHECKING:
    from goldgate.gate.policy import Gate

# Fitted on simulated agents of 10 to 250 cases, and checked on real ones. `_ROUNDS` is how many the
# evidence behaves as if it had. The others are in standard deviations: what further looks add to
# each margin, what a short baseline of flaky cases takes away, and how much the evidence varies.
_ROUNDS, _ALERT_GAIN, _EVIDENCE_GAIN, _UNSURE, _SPREAD = 1.5, 0.3, 0.5, 3.3, 1.35
_DEEP_BASELINE = 20
_WORTH_ADVISING = 0.85


class _Slice(NamedTuple):
    field: str
    counts: Mapping[tuple[float, int], int]
    """How many of its cases have each pass rate and number of baseline trials."""
    bar: float | None
    """The evidence that it needs. None where the plain threshold holds."""


class _Design(NamedTuple):
    """All that the gate's power depends on."""

    slices: list[_Slice]
    alert: float
    trials: float
    loss: float
    """How much lower a failed trial scores than one that passed."""
    depth: float = 1
    """The baseline's trials, and below, the cases, as multiples of what there is."""
    size: float = 1


def sensitivity(gate: Gate) -> Sensitivity:
    gated = gated_slices(gate.checks | gate.compared, gate.settings)
    whole = next(iter(gated.values()))
    bars = {key: bar * len(metrics_of(whole)) for key, bar in bars_of(gated).items()}
    slices = [_slice(key, gated[key], bars[key] if key in gate.live else None) for key in gated]
    trials = min((len(pair.now) for pair in whole), default=1) if not gate.adaptive else gate.trials
    kept = [each for each in slices if each.counts and each.field != CHECK]
    design = _Design(kept, gate.settings.regression_alert, trials, _loss(whole))
    decline = _least_decline(design)
    unguarded = [
        case.id for case in gate.cases if count_of(case.before)[0] and not gate.guards(case)
    ]
    summary = (
        f"This pass would catch an even fall of {decline:.0%} in all pass rates four times in five"
        if decline
        else "This pass could have missed even a large fall in all pass rates"
    )
    if unguarded:
        summary += f", but not the loss of {count(len(unguarded), 'case')}"
        summary += f" ({first_few(unguarded, 3)})"
    return Sensitivity(decline, unguarded, f"{summary}{_advice(design, decline)}.")


def _slice(key: SliceKey, tally: Tally, bar: float | None) -> _Slice:
    counts: Counter[tuple[float, int]] = Counter()
    for (before, now), cases in tally.items():
        # One trial cannot show that a case is flaky.
        counts[mean(before + now[:1] * (len(before) == 1), "pass_rate"), len(before)] += cases
    return _Slice(key[0], counts, bar)


def _loss(whole: Tally) -> float:
    totals, trials = [0.0, 0.0], [0, 0]
    for pair, cases in whole.items():
        for score, passed in pair.before:
            totals[passed] += cases * score
            trials[passed] += cases
    return totals[True] / max(1, trials[True]) - totals[False] / max(1, trials[False])


def _advice(design: _Design, decline: float | None) -> str:
    """The first of these that helps much: they cost nothing, calls once, and calls in every run."""
    if not design.slices:
        return ""
    counts = design.slices[0].counts
    cases = sum(counts.values())
    depth = round(sum(trials * n for (_, trials), n in counts.items()) / cases)
    more, alert = max(_DEEP_BASELINE - depth, depth), design.alert / 2
    ways = {
        f"`gate.regression_alert: {alert:g}`": design._replace(alert=alert),
        f"`goldgate baseline extend --trials {more}`": design._replace(depth=1 + more / depth),
    }
    if design.slices[0].bar is None:  # A lower plain threshold would only raise false alarms.
        ways = {}
    ways["twice as many cases"] = design._replace(size=2)
    sharper = {way: found for way, other in ways.items() if (found := _least_decline(other))}
    enough = [way for way in sharper if sharper[way] <= _WORTH_ADVISING * (decline or 2)]
    best = enough[0] if enough else min(sharper, key=sharper.__getitem__, default="")
    if not best or sharper[best] >= (decline or 2) - 0.005:
        return ""
    return f"; {best} would bring it down to {sharper[best]:.0%}"


def _least_decline(design: _Design) -> float | None:
    if _chance(design, 1) < POWER:
        return None
    low, high = 0.0, 1.0
    while high - low > 0.001:
        middle = (low + high) / 2
        low, high = (middle, high) if _chance(design, middle) < POWER else (low, middle)
    return max(0.01, round(high, 3))


def _chance(design: _Design, decline: float) -> float:
    """The slices of one field share no case, so each is a chance of its own."""
    misses: dict[str, list[float]] = {}
    for each in design.slices:
        misses.setdefault(each.field, []).append(erfc(_margin(design, each, decline) / sqrt(2)) / 2)
    return 1 - min(map(prod, misses.values()), default=1)


def _margin(design: _Design, part: _Slice, decline: float) -> float:
    """In standard deviations, by how much the slice is expected to fail the build."""
    rounds, cases = max(design.trials, _ROUNDS), design.size * sum(part.counts.values())
    drop = noise_before = noise_now = deviance = 0.0
    for (before, depth), alike in part.counts.items():
        trials, weight, now = design.depth * depth, design.size * alike, before * (1 - decline)
        pooled = (trials * before + rounds * now) / (trials + rounds)
        drop += weight * (before - now)
        noise_before += weight * before * (1 - before) / trials
        noise_now += weight * now * (1 - now) / design.trials
        surprise = trials * _surprise(before, pooled) + rounds * _surprise(now, pooled)
        deviance += 2 * weight * max(0, surprise)
    scale = 1 if part.bar else max(design.loss, 1e-9)  # The plain threshold goes by scores alone.
    past_alert = (drop - design.alert * cases / scale) / sqrt(noise_before + noise_now + 1e-9)
    if part.bar is None:
        return past_alert
    past_bar = sqrt(deviance) - sqrt(2 * log(part.bar)) - _UNSURE * sqrt(noise_before / cases)
    return min(past_alert + _ALERT_GAIN, (past_bar + _EVIDENCE_GAIN) / _SPREAD)


def _surprise(rate: float, believed: float) -> float:
    """The Kullback-Leibler divergence of one trial."""
    return sum(
        p * log(p / q) for p, q in ((rate, believed), (1 - rate, 1 - believed)) if p and q > 0
    )
