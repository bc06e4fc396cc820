"""Put amounts into words: a number with its noun, a list that is cut short, and a change."""

from collections.abc import Callable, Sequence


def count(number: int, noun: str) -> str:
    """Return the number with its noun, as in `1 case` or `1,200 cases`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def first_few(names: Sequence[str], limit: int, show: Callable[[str], str] = str) -> str:
    """List at most `limit` of the names, as in `a, b and 3 more`."""
    text = ", ".join(show(name) for name in names[:limit])
    if len(names) > limit:
        text += f" and {len(names) - limit:,} more"
    return text


def format_change(baseline: float, current: float) -> str:
    """Write a change as `0.90 -> 0.70`, with more digits where two would hide it."""
    digits = digits_apart(baseline, current)
    return f"{baseline:.{digits}f} -> {current:.{digits}f}"


def digits_apart(first: float, second: float) -> int:
    """Return how many decimals, from two to four, it takes to tell two numbers apart."""
    for digits in (2, 3):
        if f"{first:.{digits}f}" != f"{second:.{digits}f}":
            return digits
    return 4
