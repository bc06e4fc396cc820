"""A set of cases is held to the baseline's means, to the floors, and to the baseline's spending.

This also works out how small a decline of the means the gate can see.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from math import erfc, log, prod, sqrt
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.gate.findings import Increase, SliceChange
from goldgate.gate.reasons import Advice, Miss
from goldgate.gate.scores import (
    CHECK,
    OVERALL,
    Mark,
    Metric,
    SliceKey,
    Tally,
    comparable,
    current_mean,
    exceeds,
    mean,
    paired_means,
    standard_error,
)
from goldgate.records import Trial
from goldgate.stats.evidence import set_evidence
from goldgate.stats.power import POWER
from goldgate.stats.ratios import Amounts, rose
from goldgate.suite.spec import GateSpec

CONVINCING = 25
"""This much evidence confirms a drop, where only one thing is tested."""
MOST_FURTHER_ROUNDS = 19
"""This is for a slice that has not scored at all. A short baseline of few cases needs them."""
FLOOR_ROUNDS = (3, 5)
"""A floor gets these numbers of rounds while it is missed or met within noise."""

_USUAL_FURTHER_ROUNDS = 7
_WORTH_A_ROUND, _GROWTH = 1.4, 0.6
_OVERALL_SHARE = 2 / 3
_WITH_NO_ALERT = 2  # The alert holds back some false alarms, so more evidence is asked without it.
# Within so many standard errors of a floor, more rounds are made. Most builds meet their floor, so
# a wide margin on that side would cost many calls.
_ERRORS_UNDER_FLOOR, _ERRORS_OVER_FLOOR = 2.5, 1.0

COST, TOKENS, LATENCY = "cost_usd", "tokens", "latency_s"
NOTABLE_INCREASE = 0.25
"""With no setting, a confirmed rise of more than this is named."""

# Amounts are compared by their logarithms. A time under 10 ms is mostly the machine's.
_LEAST = {COST: 1e-9, TOKENS: 1, LATENCY: 0.01}
# A busy machine or provider slows all of a run's trials together, which they cannot tell from a
# change. So with no setting, a rise in time is named only past both of these.
_NOTABLE_TIME_RATIO, _NOTABLE_S = 3, 1.0
_WIDTH = len(Amounts._fields)


def fall_evidence(tally: Tally, metric: Metric = "score") -> float:
    """Return how many times likelier the marks are if the cases got worse than if nothing changed.

    It may be read again whenever trials are added, and cases may have any number on either side.
    Give it rounds only: a retry was made because a trial failed, and would bias it. Where several
    things are tested, each needs that many times the evidence.
    """
    column = 0 if metric == "score" else 1
    samples = []
    for (before, now), cases in tally.items():
        sample = [mark[column] for mark in before], [mark[column] for mark in now]
        samples.append((sample, cases))
    return set_evidence(samples)


class Move(NamedTuple):
    """A move is the change of one slice's mean since the baseline."""

    key: SliceKey
    metric: Metric
    baseline: float
    current: float
    evidence: float | None = None
    """This is the evidence that the slice fell, or None where it is not weighed."""
    bar: float = CONVINCING
    share: float = 1
    """This is the slice's share of the cases, and so of what a round of the whole set costs."""
    is_exact: bool = False
    """The means are those of the slice's replayed cases, so chance has no part in the change."""

    @property
    def proven(self) -> bool:
        return self.evidence is not None and self.evidence >= self.bar

    @property
    def delta(self) -> float:
        return round(self.current - self.baseline, 9)

    def worth_a_round(self, further: int = 0) -> bool:
        """Return True if the slice is to get another round, having had so many further ones.

        Each must be earned with more evidence than the last, so that an unchanged agent gets few.
        """
        most = _USUAL_FURTHER_ROUNDS if self.current else MOST_FURTHER_ROUNDS
        if self.evidence is None or further >= most:
            return False
        cost = sqrt(max(1, self.share * self.bar / CONVINCING))
        return bool(self.evidence > _WORTH_A_ROUND * (further + 1) ** _GROWTH * cost)

    def change(self) -> SliceChange:
        baseline, current = round(self.baseline, 9), round(self.current, 9)
        return SliceChange(*self.key, baseline, current, self.delta, self.metric)


class Moves(NamedTuple):
    """These gated slices have moved. Each is listed once, by its score where that serves."""

    drops: list[Move]
    gains: list[Move]
    near: list[Move]
    """These drops are within the alert, but more rounds could well take them past it."""


def compare_slices(slices: Mapping[SliceKey, Tally], settings: GateSpec) -> Moves:
    """Compare each gated slice with the same cases in the baseline."""
    gated = gated_slices(slices, settings)
    metrics = _metrics_of(gated[OVERALL])
    bars = _bars_of(gated)
    alert = settings.regression_alert
    found = Moves([], [], [])
    for key, tally in gated.items():
        if not tally:
            continue
        share = tally.total() / max(tally.total(), gated[OVERALL].total())
        falls, gains = [], []
        for metric in metrics:
            means = paired_means(tally, metric)
            assert means
            # Both metrics have the same bar, or a first partial score would lift it for the rest.
            move = Move(key, metric, *means, bar=bars[key], share=share)
            if exceeds(move.delta, alert):
                gains.append(move)
            elif exceeds(-move.delta, alert) or _is_near(move, tally, alert):
                if settings.confirm:
                    move = move._replace(evidence=fall_evidence(tally, metric))
                falls.append(move)
        falls.sort(key=lambda move: (not move.proven, not move.worth_a_round()))
        drops = [move for move in falls if exceeds(-move.delta, alert)]
        if drops:
            found.drops.append(drops[0])
            falls.remove(drops[0])
        elif gains:
            found.gains.append(gains[0])
        found.near.extend(falls)
    return found


def with_exact_moves(live: Moves, replayed: Mapping[SliceKey, Tally], settings: GateSpec) -> Moves:
    """Add the moves among the replayed cases to those among the live ones.

    The two kinds are compared apart. Together, the replayed cases would dilute a drop among the
    live ones, and noise in the live ones could hide a drop that is certain.
    """
    exact = compare_slices(replayed, replace(settings, confirm=False))
    drops = {move.key: move for move in live.drops}
    for move in exact.drops:
        drops[move.key] = move._replace(is_exact=True)
    gains = {move.key: move for move in (*live.gains, *exact.gains) if move.key not in drops}
    return Moves(list(drops.values()), list(gains.values()), live.near)


def compare_aggregates(
    slices: Mapping[SliceKey, Tally], scores: Mapping[SliceKey, float], alert: float
) -> Moves:
    """Compare each slice with its score in a baseline that lists no cases."""
    found = Moves([], [], [])
    for key, before in scores.items():
        now = current_mean(slices[key], "score")
        if now is None:
            continue
        move = Move(key, "score", before, now)
        if exceeds(-move.delta, alert):
            found.drops.append(move)
        elif exceeds(move.delta, alert):
            found.gains.append(move)
    return found


def window_starts(runs: int) -> dict[int, float]:
    """Return the runs from which a slide is looked for, each with its share of the false alarms.

    They are fixed in advance, and the shares of all that there will ever be add up to 1. So looking
    again after each run finds no more by chance than looking once.
    """
    starts = {0: 0.5}
    for n in range(1, runs.bit_length()):
        if 2 << n < runs:
            starts[2 << n] = 1 / (2 * n * (n + 1))
    return starts


def pooled_drops(slices: Mapping[SliceKey, Tally], settings: GateSpec, share: float) -> list[Move]:
    """Return the gated slices that many runs together show to have fallen, by however little."""
    gated = gated_slices(slices, settings)
    bars = _bars_of(gated)
    metrics = _metrics_of(gated[OVERALL])
    drops = []
    for key, tally in gated.items():
        bar = bars[key] * len(metrics) * _WITH_NO_ALERT / share
        for metric in metrics:
            means = paired_means(tally, metric)
            if not means or not exceeds(means[0] - means[1], 0):
                continue
            move = Move(key, metric, *means, fall_evidence(tally, metric), bar)
            if move.proven:
                drops.append(move)
                break
    return drops


def gated_slices(slices: Mapping[SliceKey, Tally], settings: GateSpec) -> dict[SliceKey, Tally]:
    """Return the slices that can fail a build, with the cases that both sides have graded."""
    gated = {OVERALL: comparable(slices[OVERALL])}
    for key in sorted(slices):
        if key[0] == CHECK or key[0] in settings.by:
            gated[key] = comparable(slices[key])
    checks = [key for key, tally in gated.items() if key[0] == CHECK and tally]
    if len(checks) == 1 and gated[checks[0]] == gated[OVERALL]:
        del gated[checks[0]]  # A check that decides every case alone would only repeat `overall`.
    return gated


def _metrics_of(overall: Tally) -> tuple[Metric, ...]:
    for before, now in overall:
        if any(score != passed for score, passed in before + now):
            return "score", "pass_rate"
    return ("score",)


def _bars_of(gated: Mapping[SliceKey, Tally]) -> dict[SliceKey, float]:
    """Return the evidence that each slice needs, so that together they raise few false alarms."""
    size = gated[OVERALL].total()
    parts = [
        key for key, tally in gated.items() if tally and (tally.total() < size or key[0] == CHECK)
    ]
    if not parts:
        return dict.fromkeys(gated, CONVINCING)
    bars = dict.fromkeys(gated, CONVINCING / _OVERALL_SHARE)
    return bars | dict.fromkeys(parts, CONVINCING * len(parts) / (1 - _OVERALL_SHARE))


def _is_near(move: Move, tally: Tally, alert: float) -> bool:
    cases = tally.total()
    short = alert + move.delta
    if move.delta >= 0 or short > 1 / sqrt(cases):  # This spares a large set the sum below.
        return False
    return short < standard_error(tally, move.metric, move.current) / cases


# Floors


def has_floor(settings: GateSpec) -> bool:
    return bool(_floors_of(settings))


def _floors_of(settings: GateSpec) -> dict[Metric, float]:
    floors: dict[Metric, float] = {}
    if settings.minimum_score is not None:
        floors["score"] = settings.minimum_score
    if settings.minimum_pass_rate is not None:
        floors["pass_rate"] = settings.minimum_pass_rate
    return floors


def missed_floors(overall: Tally, settings: GateSpec, rounds: int) -> list[Miss]:
    misses = []
    for metric, floor in _floors_of(settings).items():
        value = current_mean(overall, metric)
        if value is None or not exceeds(floor - value, 0):
            continue
        cases = sum(count for pair, count in overall.items() if pair.now)
        error = standard_error(overall, metric, (value + floor) / 2) / cases
        is_reachable = not exceeds(floor - _final_total(overall, metric, further=1) / cases, 0)
        within_noise = is_reachable and floor - value < _ERRORS_UNDER_FLOOR * error
        if_ungraded_passed = 1 - (1 - value) * cases / overall.total()
        for_want_of_grades = not exceeds(floor - if_ungraded_passed, 0)
        misses.append(Miss(metric, value, floor, rounds, within_noise, for_want_of_grades))
    return misses


def barely_meets_floor(overall: Tally, settings: GateSpec) -> bool:
    """Return True if a floor is met by so little that more rounds could well miss it.

    That takes a case whose trials differ, in the baseline or in this run. An agent that has shown
    no noise pays for no further round.
    """
    for metric, floor in _floors_of(settings).items():
        value = current_mean(overall, metric)
        if value is None or exceeds(floor - value, 0):
            continue
        if not any(_varies(before, metric) or _varies(now, metric) for before, now in overall):
            continue
        cases = sum(count for pair, count in overall.items() if pair.now)
        error = standard_error(overall, metric, (value + floor) / 2) / cases
        can_be_missed = exceeds(floor - _final_total(overall, metric, further=0) / cases, 0)
        if can_be_missed and value - floor < _ERRORS_OVER_FLOOR * error:
            return True
    return False


def _varies(marks: Sequence[Mark], metric: Metric) -> bool:
    return len({mean([mark], metric) for mark in marks}) > 1


def _final_total(overall: Tally, metric: Metric, further: float) -> float:
    """Return the sum of the cases' means if every further round had the score `further`."""
    total = 0.0
    for (_, now), cases in overall.items():
        if now:
            rounds = max(FLOOR_ROUNDS[-1], len(now))
            scored = mean(now, metric) * len(now) + further * (rounds - len(now))
            total += cases * scored / rounds
    return total


# Sensitivity
#
# The chance of catching a decline is a normal approximation of the two things that a drop needs: to
# be past the alert, and enough evidence. `benchmarks/gate.py` holds it against the real gate.
#
# The next five were fitted on simulated agents of 10 to 250 cases, and checked on real ones. All
# but the first are in standard deviations.
_ROUNDS = 1.5
"""The evidence behaves as if a slice had this many rounds."""
_ALERT_GAIN = 0.3
"""Further rounds add this much to the margin by which a drop is past the alert."""
_EVIDENCE_GAIN = 0.5
"""Further rounds add this much to the margin by which its evidence is enough."""
_UNSURE = 3.3
"""This scales what a short baseline of flaky cases takes away from the margin."""
_SPREAD = 1.35
"""The evidence varies by this much."""
_DEEP_BASELINE = 20
_WORTH_ADVISING = 0.85


class _Slice(NamedTuple):
    field: str
    counts: Mapping[tuple[float, int], int]
    """This counts the slice's cases by their pass rate and their number of baseline trials."""
    bar: float | None
    """The slice needs this much evidence. With None, the plain threshold decides."""


class _Design(NamedTuple):
    """A design holds all that the gate's power depends on."""

    slices: list[_Slice]
    alert: float
    trials: float
    loss: float
    """A failed trial scores this much lower than one that passed."""
    depth: float = 1
    """Suppose that the baseline had this many times its trials."""
    size: float = 1
    """Suppose that there were this many times the cases."""


def least_decline(
    slices: Mapping[SliceKey, Tally],
    settings: GateSpec,
    retryable: Collection[SliceKey],
    trials: int,
) -> tuple[float | None, Advice | None]:
    """Return the least even fall that the gate would catch, and how to catch a smaller one.

    The `retryable` slices can have further rounds, after the `trials` that every case gets.
    """
    gated = gated_slices(slices, settings)
    whole = gated[OVERALL]
    bars = _bars_of(gated)
    parts = []
    for key, tally in gated.items():
        if tally and key[0] != CHECK:
            bar = bars[key] if key in retryable else None
            parts.append(_Slice(key[0], _rates_of(tally), bar))
    if not retryable:
        trials = min((len(pair.now) for pair in whole), default=1)
    design = _Design(parts, settings.regression_alert, trials, _loss(whole))
    decline = _least_decline(design)
    return decline, _advice(design, decline)


def _rates_of(tally: Tally) -> Counter[tuple[float, int]]:
    counts: Counter[tuple[float, int]] = Counter()
    for (before, now), cases in tally.items():
        # One trial cannot show that a case is flaky, so the run's first is taken with it.
        known = before + now[:1] if len(before) == 1 else before
        counts[mean(known, "pass_rate"), len(before)] += cases
    return counts


def _loss(whole: Tally) -> float:
    totals, trials = [0.0, 0.0], [0, 0]
    for pair, cases in whole.items():
        for score, passed in pair.before:
            totals[passed] += cases * score
            trials[passed] += cases
    return totals[True] / max(1, trials[True]) - totals[False] / max(1, trials[False])


def _advice(design: _Design, decline: float | None) -> Advice | None:
    """Return the cheapest way to catch much smaller declines, or else the way that helps most.

    A lower alert is free, more baseline trials are paid for once, and more cases on every run.
    """
    if not design.slices:
        return None
    whole = design.slices[0]
    cases = sum(whole.counts.values())
    depth = round(sum(trials * alike for (_, trials), alike in whole.counts.items()) / cases)
    more = max(_DEEP_BASELINE - depth, depth)
    ways = []
    if whole.bar is not None:  # A lower plain threshold would only raise false alarms.
        ways.append(("alert", design.alert / 2, design._replace(alert=design.alert / 2)))
        ways.append(("trials", more, design._replace(depth=1 + more / depth)))
    ways.append(("cases", 2, design._replace(size=2)))
    today = decline or 2
    best = None
    for way, amount, other in ways:
        sharper = _least_decline(other)
        # A pass gives whole percentages, and advice must lower the figure that it gives.
        if sharper is None or round(100 * sharper) >= round(100 * today):
            continue
        if sharper <= _WORTH_ADVISING * today:
            return Advice(way, amount, sharper)
        if best is None or sharper < best.decline:
            best = Advice(way, amount, sharper)
    return best


def _least_decline(design: _Design) -> float | None:
    if _chance(design, 1) < POWER:
        return None
    low, high = 0.0, 1.0
    while high - low > 0.001:
        middle = (low + high) / 2
        if _chance(design, middle) < POWER:
            low = middle
        else:
            high = middle
    return max(0.01, round(high, 3))


def _chance(design: _Design, decline: float) -> float:
    """Return the chance of catching a decline, by the field whose slices are likeliest to.

    The slices of one field share no case, so their chances of missing it multiply.
    """
    misses: dict[str, list[float]] = {}
    for each in design.slices:
        miss = erfc(_margin(design, each, decline) / sqrt(2)) / 2
        misses.setdefault(each.field, []).append(miss)
    return 1 - min((prod(each) for each in misses.values()), default=1)


def _margin(design: _Design, part: _Slice, decline: float) -> float:
    """Return by how many standard deviations the slice is expected to fail the build."""
    rounds = max(design.trials, _ROUNDS)
    cases = design.size * sum(part.counts.values())
    drop = noise_before = noise_now = deviance = 0.0
    for (before, depth), alike in part.counts.items():
        trials = design.depth * depth
        weight = design.size * alike
        now = before * (1 - decline)
        pooled = (trials * before + rounds * now) / (trials + rounds)
        drop += weight * (before - now)
        noise_before += weight * before * (1 - before) / trials
        noise_now += weight * now * (1 - now) / design.trials
        surprise = trials * _divergence(before, pooled) + rounds * _divergence(now, pooled)
        deviance += 2 * weight * max(0, surprise)
    noise = sqrt(noise_before + noise_now + 1e-9)
    if part.bar is None:  # The plain threshold goes by scores alone.
        return (drop - design.alert * cases / max(design.loss, 1e-9)) / noise
    past_alert = (drop - design.alert * cases) / noise
    past_bar = sqrt(deviance) - sqrt(2 * log(part.bar)) - _UNSURE * sqrt(noise_before / cases)
    return min(past_alert + _ALERT_GAIN, (past_bar + _EVIDENCE_GAIN) / _SPREAD)


def _divergence(rate: float, believed: float) -> float:
    """Return the Kullback-Leibler divergence of one trial."""
    total = 0.0
    for chance, believed_chance in ((rate, believed), (1 - rate, 1 - believed)):
        if chance and believed_chance > 0:
            total += chance * log(chance / believed_chance)
    return total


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
    """This holds one side's amounts, by metric and by the case's position. A million cases fit."""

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
