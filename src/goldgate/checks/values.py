"""Validate the values that cases give to checks, and quote values in the reasons for a failure."""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from goldgate.checks.words import fold
from goldgate.errors import InputError, suggest
from goldgate.records import CheckResult
from goldgate.system.files.json import digest

_SHOWN_PROBLEMS = 5
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def as_text(value: Any) -> str:
    """Return the value as text that is not blank. A bare `5` or `true` counts as text."""
    if isinstance(value, str) and fold(value).strip():
        return value
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if value is None or isinstance(value, str):
        raise InputError("it is empty, so it checks nothing", "give some text, or remove it")
    raise InputError(f"{quote(value)} is not text", "give text")


def as_texts(value: Any) -> list[str]:
    """Return the value as a list of at least one text. A single text becomes a list of one."""
    if not isinstance(value, list | tuple):
        return [as_text(value)]
    if not value:
        raise InputError("the list is empty, so it checks nothing", "add an item, or remove it")
    texts = []
    for number, item in enumerate(value, 1):
        try:
            texts.append(as_text(item))
        except InputError as error:
            raise InputError(f"item {number}: {error.cause}", error.fix) from None
    return texts


def as_number(value: Any, subject: str = "it") -> int | float:
    """Return the value as a finite number. A whole one is an int, so `5` and `5.0` hash alike."""
    number = value
    if isinstance(value, str):
        number = _parse_number(value)
    if isinstance(number, int) and not isinstance(number, bool):
        return number
    if not isinstance(number, float) or not math.isfinite(number):
        cause = f"{subject} is {quote(value)}, not a number"
        raise InputError(cause, "give a number, such as 2.5")
    if number.is_integer() and abs(number) < 2**53:
        return int(number)
    return number


def _parse_number(text: str) -> int | float | None:
    try:
        if text.strip().lstrip("+-").isdecimal():
            return int(text)
        return float(text)
    except ValueError:
        return None


def from_cell(value: Any) -> Any:
    """Parse a table cell's text that opens a JSON list or object. Return other values unchanged."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        cause = f"{quote(value)} is not valid JSON: {getattr(error, 'msg', 'it nests too deep')}"
        raise InputError(cause, "write JSON, with names and text in double quotes") from None


def require_keys(value: Mapping[str, Any], required: str, optional: Collection[str]) -> None:
    """Raise InputError if the mapping has an unknown key, or lacks the required one."""
    for key in value:
        if key != required and key not in optional:
            raise InputError(f"unknown key `{key}`", suggest(str(key), [required, *optional]))
    if required not in value:
        raise InputError(f"it has no `{required}`", f"add `{required}`")


def listing(problems: Iterable[str], most: int | None = _SHOWN_PROBLEMS) -> CheckResult:
    """Return a pass if there are no problems, and otherwise a failure that names the first few."""
    shown: list[str] = []
    for problem in problems:
        if len(shown) == most:
            shown.append("and more")
            break
        shown.append(problem)
    if not shown:
        return CheckResult(1.0)
    return CheckResult(0.0, False, "; ".join(shown))


def part_id(part: Any) -> str:
    """Return a short name for a part of a check, which puts none of its text in a baseline.

    It has no digit, so that no pattern for numbers redacts it from a stored trial.
    """
    return digest(part)[:6].translate(_AS_LETTERS)


def naming_parts(result: CheckResult, failed: Iterable[Any]) -> CheckResult:
    """Return the result, which names these parts of its check if it is a failure."""
    if not result.passed:
        result.failed_parts = tuple(dict.fromkeys(part_id(part) for part in failed))
    return result


def quote(value: Any, limit: int = 80) -> str:
    """Return the value as one short line of JSON, so that `"5"` and `5` look different."""
    if isinstance(value, str):
        return json.dumps(shorten(value, limit), ensure_ascii=False)
    return shorten(json.dumps(value, ensure_ascii=False, default=str), limit)


def shorten(text: str, limit: int = 80) -> str:
    """Cut the text to at most `limit` characters, ending it with dots if it was longer."""
    if len(text) <= limit:
        return text
    return text[: limit - 3] + "..."
