"""Put a log's records in the order of their times, since many exports are newest first."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from math import isfinite
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_CLOCK = re.compile(r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s?([ap]m)?", re.IGNORECASE)


class Moment(NamedTuple):
    """This is a time, which can be compared with the others that have the same `day`.

    A spreadsheet writes dates such as 01/02/2025, whose order cannot be told. Such a date stays a
    text, and `seconds` counts from its midnight. For any other time, `day` is empty.
    """

    day: str
    seconds: float


def read_moment(value: Any) -> Moment | None:
    """Read a number, an ISO 8601 time, or any date with a time of day."""
    if type(value) not in (str, int, float):
        return None
    with suppress(ValueError, OverflowError):
        if isfinite(number := float(value)):
            return Moment("", number)
    text = str(value).strip()[:100]
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return Moment("", moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    clock = _CLOCK.search(text)
    if clock is None:
        return None
    hour = int(clock[1])
    if clock[4]:
        hour %= 12
        if clock[4].lower() == "pm":
            hour += 12
    seconds = hour * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
    return Moment(ascii(text.replace(clock[0], "")), seconds)


def runs_backwards(moments: Iterable[Moment], tie: bool = False) -> bool:
    """Return True if the times fall more often than they rise, or `tie` if they do neither."""
    balance = 0
    for one, following in pairwise(moments):
        if one.day == following.day:
            balance += (one > following) - (one < following)
    if balance == 0:
        return tie
    return balance > 0


def oldest_first(timed: list[tuple[Moment | None, T]], is_reversed: bool = False) -> list[T]:
    """Put the parts of a conversation in the order of their times.

    A question and its answer often have the same time, and some parts have none. Those keep their
    order, or turn it round in a log that is newest first. `is_reversed` says that of the file.
    """
    moments = [moment for moment, _ in timed if moment]
    if runs_backwards(moments, is_reversed):
        timed = timed[::-1]
    if len(moments) == len(timed) and len({moment.day for moment in moments}) == 1:
        timed = sorted(timed, key=lambda each: each[0] or ())
    return [part for _, part in timed]
