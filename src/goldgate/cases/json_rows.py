"""Rows from JSON Lines, which are streamed, and from JSON documents, which are read whole."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from goldgate.cases.problems import Note, OnProblem, ignore
from goldgate.errors import InputError
from goldgate.system.files.json import MAX_DEPTH, check_depth, plain, too_deep
from goldgate.system.files.text import MIB, read_lines, read_text

MAX_JSON_BYTES = 128 * MIB
LIST_KEYS = ("cases", "examples", "tests", "goldens", "samples", "rows", "items", "data")

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_SPACE = re.compile(r"[ \t\n]*")
_COLON = re.compile(r"[ \t\n]*:[ \t\n]*")
_COMMA = re.compile(r"[ \t\n]*,?[ \t\n]*")
_CONFLICT = re.compile(r"^(<{7}|={7}|>{7})", re.MULTILINE)


class Located(NamedTuple):
    """A JSON value and where it stands in a text."""

    value: Any
    start: int
    end: int


def parse_json(text: str) -> Any:
    """One JSON value. A repeated key, which would hide the first one's value, is refused."""
    try:
        value = _decode(text)
        # A value that lost a key encodes with fewer colons. Counting is cheaper than a hook.
        sound = text.count(":") == _encode(value).count(b":") and "\\u003" not in text
    except (ValueError, RecursionError):
        sound = False
    if not sound:
        value, _, end = _value_at(text, _skip(_SPACE, text, 0))
        if text[end:].strip():
            fix = "keep one JSON value here, with no comma or comment after it"
            raise InputError(f"not valid JSON: `{text[end:].strip()[:20]}` follows the value", fix)
    elif len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        check_depth(value)
    return value


def read_json_lines(path: Path, on_problem: OnProblem) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(path), 1):
        if line.isspace() or not line:
            continue
        try:
            value = parse_json(line)
        except InputError as error:
            on_problem(InputError(error.cause, error.fix, path, number))
        else:
            yield number, value


def holds_json_lines(first: str, in_doubt: bool) -> bool:
    """Whether a file that starts with this line has one row a line, whatever its name."""
    if first.startswith("[") or first == "{":
        return False
    try:
        return list_key(parse_json(first)) is None
    except InputError:
        return in_doubt


def read_json_document(path: Path, note: Note = ignore) -> Iterator[tuple[int, Any]]:
    text = read_text(path, MAX_JSON_BYTES)
    line, counted = 1, 0
    try:
        for value, start, _ in row_spans(text, note):
            line += text.count("\n", counted, start)
            counted = start
            yield line, value
    except InputError as error:
        raise error.at(path) from error


def row_spans(text: str, note: Note = ignore) -> Iterator[Located]:
    """The rows of a list, of an object that holds a list, or of objects one after another."""
    position = _skip(_SPACE, text, 0)
    while position < len(text):
        whole = _value_at(text, position)
        if isinstance(whole.value, list):
            yield from _items(text, position, whole.value)
        elif key := list_key(whole.value, note):
            yield from _items(text, members(text, position)[key].start, whole.value[key])
        else:
            yield whole
        position = _skip(_SPACE, text, whole.end)


def list_key(value: Any, note: Note = ignore) -> str | None:
    """The key under which a document keeps its rows, unless the document is itself a row."""
    if not isinstance(value, dict) or value.keys() & {"input", "turns", "expected", "output"}:
        return None
    keys = [
        key
        for key in LIST_KEYS
        if isinstance(rows := value.get(key), list)
        and (key == "cases" or all(type(row) is dict for row in rows))
    ]
    for other in keys[1:]:
        if value[other]:
            note(f"`{keys[0]}` is read, and `{other}` is not")
    return keys[0] if keys else None


def members(text: str, position: int) -> dict[str, Located]:
    """The values of the valid object that starts at this position."""
    spans = {}
    position = _skip(_SPACE, text, position + 1)
    while text[position] != "}":
        name, end = _DECODER.raw_decode(text, position)
        start = _skip(_COLON, text, end)
        value, end = _DECODER.raw_decode(text, start)
        spans[name] = Located(value, start, end)
        position = _skip(_COMMA, text, end)
    return spans


def _items(text: str, position: int, values: list[Any]) -> Iterator[Located]:
    position = _skip(_SPACE, text, position + 1)
    for value in values:
        end = _DECODER.raw_decode(text, position)[1]
        yield Located(value, position, end)
        position = _skip(_COMMA, text, end)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _value_at(text: str, position: int) -> Located:
    """The slow reader: it explains errors, and takes the NaN and lone surrogates of Python's."""
    try:
        value, end = _DECODER.raw_decode(text, position)
        check_depth(value)
        return Located(plain(value), position, end)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise InputError(cause, _fix_for(text, error), None, error.lineno) from error
    except _RepeatedKey as error:
        key = re.escape(json.dumps(error.args[0], ensure_ascii=False))
        twice = re.compile(rf"{key}\s*:(?:(?!{key})[^{{}}])*{key}\s*:").search(text, position)
        line = text.count("\n", 0, twice.end() if twice else position) + 1
        cause = f"the key `{error.args[0]}` is repeated"
        raise InputError(cause, "keep one of them", None, line) from None
    except RecursionError:
        raise too_deep() from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError("a number is too long", "write it as text, in quotes") from error


def _fix_for(text: str, error: json.JSONDecodeError) -> str:
    if _CONFLICT.search(text):
        return "resolve the merge conflict"
    if text.startswith("```", error.pos):
        return "remove the code fence"
    if not text[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return "the value is cut short; in JSONL each case stands whole on one line"
    return "use straight double quotes, `\\n` for a line break, no comments and no comma at the end"


class _RepeatedKey(Exception):
    pass


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise _RepeatedKey(key)
        members[key] = value
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)
