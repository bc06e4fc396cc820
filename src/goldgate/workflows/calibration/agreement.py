"""Agreement between two sets of verdicts, with 95% intervals."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from goldgate.stats.intervals import wilson_interval

Interval = tuple[float, float]


class Verdicts(NamedTuple):
    """This is what the check and the person said of one output."""

    check: bool
    human: bool
    group: str
    """Rows of a group, such as answers to one question, tend to be right or wrong together."""


class Rate(NamedTuple):
    hits: int
    of: int
    value: float | None
    interval: Interval


def rate(rows: Sequence[Verdicts], counts: Callable[[Verdicts], bool]) -> Rate:
    """Return the share of rows that count, with a Wilson interval widened for their groups."""
    if not rows:
        return Rate(0, 0, None, (0.0, 1.0))
    hits = sum(map(counts, rows))
    share = hits / len(rows)
    residuals: dict[str, float] = defaultdict(float)
    for row in rows:
        residuals[row.group] += counts(row) - share
    if 0 < share < 1:
        # Kish's design effect: the variance between groups over that of independent rows.
        effect = sum(each**2 for each in residuals.values()) / (len(rows) * share * (1 - share))
        worth = max(1, round(len(rows) / max(1.0, effect)))
    else:
        worth = len(residuals)
    return Rate(hits, len(rows), share, wilson_interval(share * worth, worth))


def kappa(rows: Sequence[Verdicts], agreement: Rate) -> tuple[float | None, Interval | None]:
    """Return Cohen's kappa, and the agreement's interval on its scale.

    It is None where chance explains all the agreement.
    """
    if agreement.value is None:
        return None, None
    check = sum(row.check for row in rows) / len(rows)
    human = sum(row.human for row in rows) / len(rows)
    chance = check * human + (1 - check) * (1 - human)
    if chance == 1:
        return None, None
    value, low, high = (
        max(-1.0, (share - chance) / (1 - chance))
        for share in (agreement.value, *agreement.interval)
    )
    return value, (low, high)
