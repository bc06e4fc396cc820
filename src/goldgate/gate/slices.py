"""Which slices moved past the alert, and whether chance could explain a drop."""

from collections.abc import Mapping
from math import pow, sqrt
from typing import NamedTuple

from goldgate.gate.findings import Regression, SliceChange
from goldgate.gate.scores import (
    CHECK,
    OVERALL,
    Metric,
    SliceKey,
    Tally,
    comparable,
    current_mean,
    exceeds,
    paired_means,
    severity_of,
    standard_error,
)
from goldgate.stats.evidence import set_evidence
from goldgate.suite.spec import GateSpec

CONVINCING = 25
"""The evidence that confirms a drop, where only one thing is tested."""
MOST_ROUNDS = 20
"""For a slice that has not scored at all. A short baseline of a few cases needs that many."""
_USUAL_MOST_ROUNDS = 8
_OVERALL_SHARE = 2 / 3
_WITH_NO_ALERT = 2  # The alert holds back some false alarms, so more evidence is asked without it.


def fall_evidence(tally: Tally, metric: Metric = "score") -> float:
    """How many times likelier these marks are if the cases got worse than if nothing changed.

    It may be read again whenever trials are added, and cases may have any number on either side.
    Give it rounds only: a retry was made because a trial failed, and would bias it. Where several
    things are tested, each needs that many times the evidence.
    """
    column = 0 if metric == "score" else 1
    return set_evidence(
        (([mark[column] for mark in before], [mark[column] for mark in now]), count)
        for (before, now), count in tally.items()
    )


class Move(NamedTuple):
    key: SliceKey
    metric: Metric
    baseline: float
    current: float
    evidence: float | None = None
    """That the slice fell. None where it is not weighed."""
    bar: float = CONVINCING
    share: float = 1
    """Of the cases, and so of what a round of the whole set costs."""

    @property
    def proven(self) -> bool:
        return self.evidence is not None and self.evidence >= self.bar

    def worth_a_round(self, rounds: int) -> bool:
        """Each round must be earned with more evidence, so that an unchanged agent gets few."""
        if rounds >= (_USUAL_MOST_ROUNDS if self.current else MOST_ROUNDS):
            return False
        return (self.evidence or 0) > 1.4 * pow(rounds, 0.8) * sqrt(
            max(1, self.share * self.bar / CONVINCING)
        )

    @property
    def delta(self) -> float:
        return round(self.current - self.baseline, 9)

    def change(self) -> SliceChange:
        means = round(self.baseline, 9), round(self.current, 9)
        return SliceChange(*self.key, *means, self.delta, self.metric)

    def regression(
        self, settings: GateSpec, confirmed: bool, p_value: float | None, explanation: str
    ) -> Regression:
        return Regression(
            *self.key,
            round(self.baseline, 9),
            round(self.current, 9),
            self.delta,
            self.metric,
            severity=severity_of(self.delta, settings.critical_drop),
            confirmed=confirmed,
            p_value=p_value,
            explanation=explanation,
        )


class Look(NamedTuple):
    """The gated slices at one moment. A slice is listed once, by its score where that serves."""

    drops: list[Move]
    gains: list[Move]
    near: list[Move]
    """Drops within the alert that more rounds could well take past it."""


def look_at(
    slices: Mapping[SliceKey, Tally], settings: GateSpec, weighed: Mapping[SliceKey, Tally]
) -> Look:
    """Compare each gated slice with the same cases in the baseline.

    `weighed` has the marks that count as evidence, for the slices that are to have any.
    """
    gated = gated_slices(slices, settings)
    metrics = metrics_of(gated[OVERALL])
    bars, alert = bars_of(gated), settings.regression_alert
    look, size = Look([], [], []), gated[OVERALL].total()
    for key, tally in gated.items():
        moves = [
            Move(key, each, *means, bar=bars[key] * len(metrics), share=tally.total() / size)
            for each in metrics
            if (means := paired_means(tally, each))
        ]
        falls = [
            move._replace(evidence=fall_evidence(weighed[key], move.metric))
            if key in weighed
            else move
            for move in moves
            if exceeds(-move.delta, alert) or _is_near(move, tally, alert)
        ]
        falls.sort(key=lambda move: (not move.proven, not move.worth_a_round(1)))
        drops = [move for move in falls if exceeds(-move.delta, alert)]
        gains = [move for move in moves if exceeds(move.delta, alert)]
        look.drops.extend(drops[:1])
        look.near.extend(move for move in falls if move not in drops[:1])
        look.gains.extend(() if drops else gains[:1])
    return look


def window_starts(runs: int) -> dict[int, float]:
    """The runs from which a slide is looked for, each with its share of the false alarms.

    They are fixed in advance, and the shares of all that there will ever be add up to 1. So looking
    again after each run finds no more by chance than looking once.
    """
    later = {2 << n: 1 / (2 * n * (n + 1)) for n in range(1, runs.bit_length()) if 2 << n < runs}
    return {0: 0.5} | later


def pooled_drops(slices: Mapping[SliceKey, Tally], settings: GateSpec, share: float) -> list[Move]:
    """The gated slices that many runs together show to have fallen, by however little."""
    gated = gated_slices(slices, settings)
    bars, metrics = bars_of(gated), metrics_of(gated[OVERALL])
    drops = []
    for key, tally in gated.items():
        bar = bars[key] * len(metrics) * _WITH_NO_ALERT / share
        moves = (
            Move(key, each, *means, fall_evidence(tally, each), bar)
            for each in metrics
            if (means := paired_means(tally, each)) and exceeds(means[0] - means[1], 0)
        )
        drops += [move for move in moves if move.proven][:1]
    return drops


def metrics_of(overall: Tally) -> tuple[Metric, ...]:
    partial = any(score != passed for pair in overall for score, passed in pair.before + pair.now)
    return ("score", "pass_rate") if partial else ("score",)


def gated_slices(slices: Mapping[SliceKey, Tally], settings: GateSpec) -> dict[SliceKey, Tally]:
    """Each with the cases that both the baseline and the run have graded. `overall` is first."""
    gated = {
        key: comparable(slices[key])
        for key in sorted(slices, key=lambda key: (key != OVERALL, key))
        if key == OVERALL or key[0] in (CHECK, *settings.by)
    }
    # A check that decides every case alone would only repeat `overall`.
    return {key: each for key, each in gated.items() if key[0] != CHECK or each != gated[OVERALL]}


def bars_of(gated: Mapping[SliceKey, Tally]) -> dict[SliceKey, float]:
    """The evidence that each slice needs, so that together they raise no more alarms than one."""
    size = gated[OVERALL].total()
    parts = {
        key for key, tally in gated.items() if tally and (tally.total() < size or key[0] == CHECK)
    }
    whole = CONVINCING / _OVERALL_SHARE if parts else CONVINCING
    part = CONVINCING * len(parts) / (1 - _OVERALL_SHARE)
    return {key: part if key in parts else whole for key in gated}


def _is_near(move: Move, tally: Tally, alert: float) -> bool:
    cases, short = tally.total(), alert + move.delta
    if move.delta >= 0 or short > 1 / sqrt(cases):  # Spares a large set the sum below.
        return False
    return short < standard_error(tally, move.metric, move.current) / cases


def look_at_aggregates(
    slices: Mapping[SliceKey, Tally], scores: Mapping[SliceKey, float], alert: float
) -> Look:
    """Compare each slice with its aggregate score."""
    look = Look([], [], [])
    for key, before in scores.items():
        if (now := current_mean(slices[key], "score")) is not None:
            move = Move(key, "score", before, now)
            if exceeds(abs(move.delta), alert):
                (look.drops if move.delta < 0 else look.gains).append(move)
    return look
