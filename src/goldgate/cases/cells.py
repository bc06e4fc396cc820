"""Read the values that a table's cells stand for, since a cell can hold only text."""

import ast
import re
import warnings
from contextlib import suppress
from math import isfinite
from typing import Any
from unicodedata import normalize

from goldgate.errors import InputError
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.files.json import NotJson, parse_json, plain

_FLAGS = dict.fromkeys(
    ["true", "yes", "y", "pass", "passed", "correct", "accept", "accepted"], True
)
_FLAGS |= dict.fromkeys(
    ["false", "no", "n", "fail", "failed", "incorrect", "wrong", "reject", "rejected"], False
)
_OPTIONS_KEY = {"similar": "text", "rubric": "dimensions"}
_LISTS_WITH_OPTIONS = ("tools", "retrieved", "command_passes")
_MAX_LITERAL = 100_000
# A comma before three digits may separate thousands, unless a 0 stands before it.
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def structure_in(cell: str) -> Any:
    """Return the list or mapping in a cell, as JSON or as pandas writes it, or else None."""
    text = cell.strip()
    if not text.startswith(("[", "{")):
        return None
    with suppress(NotJson):
        return parse_json(text)
    if len(text) > _MAX_LITERAL or "' '" in text or "'\n '" in text or '" "' in text:
        return None  # Python would join the items of NumPy's `['a' 'b']` into one.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
        if isinstance(value, list | dict):
            return plain(value)
    return None


def json_cell(column: str, cell: str) -> Any:
    value = structure_in(cell)
    if value is None:
        fix = 'write it with straight double quotes, like ["a", "b"] or {"a": 1}'
        raise InputError(f"the `{column}` cell is not valid JSON: {cell:.60}", fix)
    return value


def list_cell(column: str, cell: str) -> Any:
    if cell.lstrip().startswith("["):
        return json_cell(column, cell)
    return [item.strip() for item in cell.split("|") if item.strip()]


def number_in(cell: str) -> float | None:
    """Return the number in a cell, or None. `1,25` is 1.25, and `1,250` is 1250."""
    try:
        number = float(_plain_number(cell))
    except ValueError:
        return None
    if "_" in cell or not isfinite(number):
        return None
    return number


def flag_in(cell: str) -> bool | None:
    """Return what a cell like `yes`, `FAIL` or `1` says, or None if it is no such word."""
    word = cell.strip().lower()
    if word in _FLAGS:
        return _FLAGS[word]
    number = number_in(word)
    if number in (0, 1):
        return bool(number)
    return None


def _plain_number(cell: str) -> str:
    text = normalize("NFKC", cell).strip()
    if _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    if _THOUSANDS.fullmatch(text):
        return text.replace(",", "")
    return text


def check_cell(check: str, cell: str) -> Any:
    """Return the value that a cell gives a check. A number stays text, for the check to read."""
    if check not in CHECK_KEYS:
        return own_check_cell(cell)
    kind = CHECK_KEYS[check].value
    if kind == "text":
        return _text_cell(check, cell)
    if kind == "list":
        if check in _LISTS_WITH_OPTIONS and cell.lstrip().startswith("{"):
            return json_cell(check, cell)
        return list_cell(check, cell)
    if kind == "number" and "," in cell and number_in(cell) is not None:
        if check == "number" and _THOUSANDS.fullmatch(cell.strip()):
            return cell  # This check reads thousands marks for itself.
        return _plain_number(cell)
    if kind == "json" and cell.lstrip().startswith(("[", "{")):
        return json_cell(check, cell)

    if kind == "flag":
        value = flag_in(cell)
    else:
        value = structure_in(cell)
    if value is None:
        return cell
    return value


def own_check_cell(cell: str) -> Any:
    """Return the value that a cell gives a user's own check, whose kind of value is unknown."""
    if cell.strip().lower() in ("true", "false"):
        return flag_in(cell)
    value = structure_in(cell)
    if value is None:
        return cell
    return value


def _text_cell(check: str, cell: str) -> Any:
    """Return the cell as it is, unless it holds the options of a check that takes some."""
    if check not in _OPTIONS_KEY:
        return cell
    value = structure_in(cell)
    if isinstance(value, dict) and value.keys() & {_OPTIONS_KEY[check], "threshold"}:
        return value
    is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    if is_texts and check == "similar":
        return value
    return cell
