"""Lay out the HTML page's charts: their axes, and the badges that number a scatter's points."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, hypot, log10
from typing import NamedTuple

from goldgate.reports.page import Scatter, Trend
from goldgate.system.redaction import redact

# Values that are this many times apart get a logarithmic axis, or the small ones would pile up.
_LOGARITHMIC_FROM = 30
_MOST_TICKS = 6
# These are a scatter's sizes in pixels, as in page.css. Its width follows the screen's.
_WIDTHS = (220, 800)
_HEIGHT = 280
_BADGE = 22
_DOT = 10

Offset = tuple[int, int]


class Axis(NamedTuple):
    ticks: Sequence[float]
    """These go from the low end to the high one."""
    decimals: int
    is_logarithmic: bool = False

    def share(self, value: float) -> float:
        """Return how far along the axis a value lies, from 0 to 1."""
        low, high = self.ticks[0], self.ticks[-1]
        if self.is_logarithmic:
            return log10(value / low) / log10(high / low)
        return (value - low) / (high - low)

    def text(self, value: float) -> str:
        if self.is_logarithmic:
            return amount(value)
        return f"{value:,.{self.decimals}f}"


def amount(value: float) -> str:
    """Write a number with at least three significant digits, and never with an exponent."""
    if not value or abs(value) >= 100:
        return f"{value:,.0f}"
    decimals = 2 - floor(log10(abs(value)))
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def axis(low: float, high: float) -> Axis:
    """Return an axis of three to six round ticks that take in both values."""
    span = high - low or abs(high) or 1
    power = 10.0 ** floor(log10(span / 4))
    step = next(power * each for each in (1, 2, 5, 10) if power * each * 5 >= span * (1 - 1e-9))
    first = floor(low / step + 1e-9)
    last = max(ceil(high / step - 1e-9), first + 1)
    ticks = [round(n * step, 12) for n in range(first, last + 1)]
    return Axis(ticks, max(0, -floor(log10(step) + 1e-9)))


def _logarithmic_axis(low: float, high: float) -> Axis:
    first, last = floor(log10(low)), ceil(log10(high))
    step = ceil((last - first) / (_MOST_TICKS - 1))
    return Axis([10.0**power for power in range(first, last + step, step)], 0, True)


def score_axis(values: Iterable[float | None]) -> Axis:
    """Return an axis with 1 at the top, so that a low score looks low and noise looks small."""
    known = [value for value in values if value is not None] or [0.0]
    low, high = min(known), max(known)
    if low >= 0 and high <= 1:
        return axis(max(0, min(low - 0.01, 0.8)), 1)
    return axis(min(0, low), high)


def trend_axis(trend: Trend) -> Axis:
    """Return one axis for all of a trend's series, so that they compare."""
    return score_axis(value for values in trend.series.values() for value in values)


def scatter_axes(scatter: Scatter) -> tuple[Axis, Axis]:
    """Return the horizontal axis and the vertical one."""
    across = [point.x for point in scatter.points] or [0.0]
    up = [point.y for point in scatter.points]
    for point in scatter.points:
        up += point.interval or ()
    low, high = min(across), max(across)
    if low > 0 and high / low >= _LOGARITHMIC_FROM:
        return _logarithmic_axis(low, high), score_axis(up)
    return axis(min(0, low), max(0, high)), score_axis(up)


class _Spot(NamedTuple):
    """This is a place in a scatter, `right` pixels past a share of its width."""

    share: float
    right: float
    down: float

    def distance(self, other: "_Spot") -> float:
        """Return how close the two come, at whichever width brings them closest."""
        narrow, wide = (
            (self.share - other.share) * width + self.right - other.right for width in _WIDTHS
        )
        across = 0.0 if narrow * wide <= 0 else min(abs(narrow), abs(wide))
        return hypot(across, self.down - other.down)


def badge_offsets(scatter: Scatter) -> list[Offset]:
    """Return, for each point, the nearest place for its badge that covers no point or badge."""
    across, up = scatter_axes(scatter)
    dots = [_Spot(across.share(p.x), 0, (1 - up.share(p.y)) * _HEIGHT) for p in scatter.points]
    steps = range(-12 * _BADGE, 13 * _BADGE, _BADGE)
    nearest_first = [(right, down) for right in steps for down in steps]
    nearest_first.sort(key=lambda offset: (hypot(*offset), abs(offset[1]), -offset[0]))
    badges: list[_Spot] = []

    def is_free(spot: _Spot) -> bool:
        if not (0 <= spot.down <= _HEIGHT and spot.share * _WIDTHS[0] + spot.right >= 0):
            return False
        if spot.right > (1 - spot.share) * _WIDTHS[0]:
            return False
        if any(spot.distance(badge) < _BADGE - 1 for badge in badges):
            return False
        return all(spot.distance(dot) >= (_BADGE + _DOT) / 2 for dot in dots)

    offsets = []
    for dot in dots:
        offset = (0, 0)  # In a chart that is full, the list beside it has the figures.
        for right, down in nearest_first:
            spot = _Spot(dot.share, right, dot.down + down)
            if is_free(spot):
                badges.append(spot)
                offset = (right, down)
                break
        offsets.append(offset)
    return offsets


def time_ticks(trend: Trend, most: int) -> dict[int, str]:
    """Return labels for a few evenly spaced points, by index. They are dates, if there are any."""
    if not trend.labels:
        return {}
    last = len(trend.labels) - 1
    chosen = sorted({round(n * last / (most - 1)) for n in range(most)})
    if trend.times:
        return {at: trend.times[at][:16].replace("T", " ") for at in chosen}
    return {at: redact(trend.labels[at]) for at in chosen}
