"""The values that a table's cells stand for, since a cell can hold only text."""

import ast
import re
import warnings
from math import isfinite
from typing import Any
from unicodedata import normalize

from goldgate.errors import InputError
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.files.json import parse_json, plain

_FLAGS = dict.fromkeys(
    ["true", "yes", "y", "pass", "passed", "correct", "accept", "accepted"], True
)
_FLAGS |= dict.fromkeys(
    ["false", "no", "n", "fail", "failed", "incorrect", "wrong", "reject", "rejected"], False
)
_OPTIONS_KEY = {"similar": "text", "rubric": "dimensions"}
_MAX_LITERAL = 100_000
# A comma before three digits may separate thousands, unless a 0 stands before it.
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def structure_in(cell: str) -> Any:
    """The list or mapping in a cell, as JSON or as pandas writes it; None if it holds neither."""
    text = cell.strip()
    if not text.startswith(("[", "{")):
        return None
    try:
        return parse_json(text)
    except InputError as error:
        if not error.cause.startswith("not valid JSON"):
            raise
    if len(text) > _MAX_LITERAL or "' '" in text or "'\n '" in text or '" "' in text:
        return None  # Python would join the items of NumPy's `['a' 'b']` into one.
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
        return plain(value) if isinstance(value, list | dict) else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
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
    """The one reading of a number in any table: `1,25` is 1.25, and `1,250` is 1250."""
    try:
        number = float(_plain_number(cell))
    except ValueError:
        return None
    return number if isfinite(number) and "_" not in cell else None


def flag_in(cell: str) -> bool | None:
    word = cell.strip().lower()
    return _FLAGS.get(word, bool(number) if (number := number_in(word)) in (0, 1) else None)


def _plain_number(cell: str) -> str:
    text = normalize("NFKC", cell).strip()
    if _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    return text.replace(",", "") if _THOUSANDS.fullmatch(text) else text


def check_cell(check: str, cell: str) -> Any:
    """The value of a check. Numbers stay text, for the check itself to read."""
    kind = CHECK_KEYS[check].value if check in CHECK_KEYS else None
    if kind == "list":
        options = structure_in(cell) if check == "tools" else None
        return list_cell(check, cell) if options is None else options
    if kind == "number" and "," in cell and number_in(cell) is not None:
        is_read_later = check == "number" and _THOUSANDS.fullmatch(cell.strip())
        return cell if is_read_later else _plain_number(cell)
    if kind == "flag" or (kind is None and cell.strip().lower() in ("true", "false")):
        return cell if (flag := flag_in(cell)) is None else flag
    if kind == "text" and check not in _OPTIONS_KEY:
        return cell
    if kind == "json" and cell.lstrip().startswith(("[", "{")):
        return json_cell(check, cell)
    value = structure_in(cell)
    if kind == "text":
        texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
        options = isinstance(value, dict) and value.keys() & {_OPTIONS_KEY[check], "threshold"}
        return value if options or (texts and check == "similar") else cell
    return cell if value is None else value
