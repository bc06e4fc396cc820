"""Validation of the values that cases give to checks, and their quoting in reasons."""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import Any

from goldgate.checks.words import fold
from goldgate.errors import InputError, suggest
from goldgate.records import CheckResult

_SHOWN_PROBLEMS = 5


def as_text(value: Any) -> str:
    """Text that is not blank. JSON files give `5` and `true` without quotes, so those count."""
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if value is None or (isinstance(value, str) and not fold(value).strip()):
        raise InputError("it is empty, so it checks nothing", "give some text, or remove it")
    if not isinstance(value, str):
        raise InputError(f"{quote(value)} is not text", "give text")
    return value


def as_texts(value: Any) -> list[str]:
    """A list of one text or more. One text alone is a list of one."""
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
    """A finite number, also from text. Whole numbers are ints, so `5` and `5.0` hash alike."""
    number = value
    if isinstance(value, str):
        try:
            number = int(value) if value.strip().lstrip("+-").isdecimal() else float(value)
        except ValueError:
            number = None
    if isinstance(number, int) and not isinstance(number, bool):
        return number
    if isinstance(number, float) and math.isfinite(number):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    raise InputError(f"{subject} is {quote(value)}, not a number", "give a number, such as 2.5")


def from_cell(value: Any) -> Any:
    """The value, or the JSON in it where it is a table cell's text that opens a list or object."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        cause = f"{quote(value)} is not valid JSON: {getattr(error, 'msg', 'it nests too deep')}"
        raise InputError(cause, "write JSON, with names and text in double quotes") from None


def require_keys(value: Mapping[str, Any], required: str, optional: Collection[str]) -> None:
    for key in value:
        if key != required and key not in optional:
            raise InputError(f"unknown key `{key}`", suggest(str(key), [required, *optional]))
    if required not in value:
        raise InputError(f"it has no `{required}`", f"add `{required}`")


def listing(problems: Iterable[str], most: int | None = _SHOWN_PROBLEMS) -> CheckResult:
    """A pass where there are no problems, and else a failure that names the first few."""
    shown = list(islice(problems, most and most + 1))
    if most and len(shown) > most:
        shown[-1] = "and more"
    return CheckResult(float(not shown), not shown, "; ".join(shown))


def quote(value: Any, limit: int = 80) -> str:
    """The value as one short line of JSON, so that `"5"` and `5` look different."""
    if isinstance(value, str):
        return json.dumps(shorten(value, limit), ensure_ascii=False)
    return shorten(json.dumps(value, ensure_ascii=False, default=str), limit)


def shorten(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."
