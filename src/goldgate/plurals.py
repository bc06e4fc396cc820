"""Amounts in words: a number with its noun, and a list that is cut short."""

from collections.abc import Callable, Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], limit: int, show: Callable[[str], str] = str) -> str:
    """As in `a, b and 3 more`."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(show, names[:limit])) + more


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
