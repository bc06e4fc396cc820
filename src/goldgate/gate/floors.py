"""Minimum scores and pass rates, and whether a miss could be noise."""

from typing import NamedTuple

from goldgate.gate.scores import Metric, Tally, current_mean, exceeds, mean, standard_error
from goldgate.suite.spec import GateSpec

FLOOR_ROUNDS = (3, 5)
"""The rounds that a floor gets while it is missed within noise."""
_STANDARD_ERRORS = 2.5


class Miss(NamedTuple):
    metric: Metric
    value: float
    floor: float
    within_noise: bool
    """More rounds could well lift the mean to the floor."""
    for_want_of_grades: bool
    """The floor would be met if the ungraded cases passed."""

    def __str__(self) -> str:
        digits = next((n for n in (2, 3) if f"{self.value:.{n}f}" != f"{self.floor:.{n}f}"), 4)
        name = self.metric.replace("_", " ")
        return f"{name} {self.value:.{digits}f} is under the minimum of {self.floor:.{digits}f}"


def has_floor(settings: GateSpec) -> bool:
    return settings.minimum_score is not None or settings.minimum_pass_rate is not None


def missed_floors(overall: Tally, settings: GateSpec) -> list[Miss]:
    floors: dict[Metric, float | None] = {
        "score": settings.minimum_score,
        "pass_rate": settings.minimum_pass_rate,
    }
    misses = []
    for metric, floor in floors.items():
        value = current_mean(overall, metric)
        if floor is None or value is None or not exceeds(floor - value, 0):
            continue
        cases = sum(count for pair, count in overall.items() if pair.now)
        noise = _STANDARD_ERRORS * standard_error(overall, metric, (value + floor) / 2) / cases
        reachable = not exceeds(floor - _best_total(overall, metric) / cases, 0)
        if_all_pass = 1 - (1 - value) * cases / overall.total()
        wanting = not exceeds(floor - if_all_pass, 0)
        misses.append(Miss(metric, value, floor, reachable and floor - value < noise, wanting))
    return misses


def _best_total(overall: Tally, metric: Metric) -> float:
    """The sum of the cases' means if every further round were perfect."""
    return sum(
        count * (1 - (1 - mean(now, metric)) * len(now) / max(FLOOR_ROUNDS[-1], len(now)))
        for (_, now), count in overall.items()
        if now
    )
