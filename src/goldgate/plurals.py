"""Amounts in words: a number with its noun, and a list that is cut short."""

from collections.abc import Callable, Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], limit: int, show: Callable[[str], str] = str) -> str:
    """As in `a, b and 3 more`."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(show, names[:limit])) + more
