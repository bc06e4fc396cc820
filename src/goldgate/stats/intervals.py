"""Intervals for rates."""

from math import sqrt

Z_95 = 1.959963984540054


def wilson_interval(successes: float, count: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a rate."""
    if count == 0:
        return 0.0, 1.0
    spread = Z_95 * sqrt(max(0.0, successes * (count - successes)) / count + Z_95**2 / 4)
    centre, scale = successes + Z_95**2 / 2, count + Z_95**2
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return 0.0 if successes == 0 else low, 1.0 if successes == count else high
