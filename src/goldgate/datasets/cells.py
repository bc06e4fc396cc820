"""The values that a table's cells stand for, since a cell can hold only text."""

import ast
import re
import warnings
from typing import Any

from goldgate.datasets.json_rows import parse_json
from goldgate.errors import InputError
from goldgate.suite.check_keys import CHECK_KEYS
from goldgate.system.files.json import plain

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_OPTIONS_KEY = {"similar": "text", "rubric": "dimensions"}
_MAX_LITERAL = 100_000
# A comma before three digits may separate thousands, unless a 0 stands before it.
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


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


def has_decimal_comma(cell: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(cell.strip()))


def check_cell(check: str, cell: str) -> Any:
    """The value of a check. Numbers stay text, for the check itself to read."""
    kind = CHECK_KEYS[check].value if check in CHECK_KEYS else None
    if kind == "list":
        options = structure_in(cell) if check == "tools" else None
        return list_cell(check, cell) if options is None else options
    if kind == "number" and has_decimal_comma(cell):
        return cell.replace(",", ".")
    if kind == "number" and _THOUSANDS.fullmatch(cell.strip()):
        return cell if check == "number" else cell.replace(",", "")
    if kind == "flag":
        return _FLAGS.get(cell.strip().lower(), cell)
    if kind is None and cell.strip().lower() in ("true", "false"):
        return _FLAGS[cell.strip().lower()]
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
