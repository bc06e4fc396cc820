"""Forgiving readers for the values in a trace, which other people's software wrote."""

from collections.abc import Mapping
from typing import Any

import msgspec

_MOST_TOKENS = 10**12


def first(fields: Mapping[str, Any], *names: str) -> Any:
    """The value of the first of these names that has one."""
    for name in names:
        if (value := fields.get(name)) is not None and value != "":
            return value
    return None


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def word(name: str) -> str:
    """Return a name without case or separators, so that `tool_use` and `toolUse` are the same."""
    return name.lower().replace("_", "").replace("-", "")


def as_amount(value: Any) -> float | None:
    """A count or a cost, which exporters write as a number or as text."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < _MOST_TOKENS and not isinstance(value, bool) else None


def decoded(value: Any) -> Any:
    """The object or list that a text holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return msgspec.json.decode(value)
        except (ValueError, RecursionError):
            pass
    return value
