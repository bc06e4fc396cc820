"""A mapping, or a rule for tools, as a group of boxes that needs no knowledge of JSON.

Every value travels as the text of its box, since a browser would round a long number.
"""

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from goldgate.errors import InputError
from goldgate.reports.wording import printable
from goldgate.system.files.json import encode, parse_json

_Pairs = list[tuple[str, str]]
_Boxes = TypeVar("_Boxes")


class _Call(Struct):
    name: str
    arguments: _Pairs = []
    strict: bool = False
    more: str = ""
    """This is the JSON of the parts that have no boxes, such as patterns and the result."""


class _Tools(Struct):
    calls: list[_Call] = []
    order: str = "any"
    forbid: list[_Call] = []
    only: list[_Call] | None = None
    before: _Pairs = []
    """Each pair is a tool, and one that must come before it."""
    no_errors: bool = False
    error_pattern: str = ""


def has_fields(value: Any) -> bool:
    """Return True if the value is a mapping whose keys boxes would give back as they are."""
    if not isinstance(value, dict):
        return False
    return all(isinstance(key, str) and _is_plain(key) for key in value)


def fields_text(value: dict[str, Any]) -> str:
    return encode(_pairs(value)).decode()


def read_fields(text: str) -> dict[str, Any]:
    return _mapping(_decoded(text, _Pairs))


def tools_text(rule: dict[str, Any]) -> str:
    """Return the boxes of a rule, which is in the form that the `tools` check stores."""
    boxes = _Tools(_calls(rule["calls"]), rule["order"], _calls(rule["forbid"]))
    if "only" in rule:
        boxes.only = _calls(rule["only"])
    for name, prerequisites in rule.get("before", {}).items():
        boxes.before += [(name, prerequisite) for prerequisite in prerequisites]
    boxes.no_errors = "no_errors" in rule
    if isinstance(rule.get("no_errors"), str):
        boxes.error_pattern = rule["no_errors"]
    return encode(boxes).decode()


def read_tools(text: str) -> dict[str, Any]:
    """Return the rule that the boxes say, written as briefly as a person would write it."""
    boxes = _decoded(text, _Tools)
    rule: dict[str, Any] = {}
    for key, calls in (("calls", boxes.calls), ("forbid", boxes.forbid)):
        if calls:
            rule[key] = [_wanted(call) for call in calls]
    if boxes.order != "any":
        rule["order"] = boxes.order
    if boxes.only is not None:
        rule["only"] = [_wanted(call) for call in boxes.only]
    for name, prerequisite in boxes.before:
        rule.setdefault("before", {}).setdefault(name.strip(), []).append(prerequisite.strip())
    if boxes.no_errors:
        rule["no_errors"] = boxes.error_pattern or True
    return rule


def _calls(wanted_calls: list[dict[str, Any]]) -> list[_Call]:
    calls = []
    for wanted in wanted_calls:
        rest = dict(wanted)
        call = _Call(rest.pop("name"), strict=rest.pop("strict", False))
        if has_fields(rest.get("arguments")):
            call.arguments = _pairs(rest.pop("arguments"))
        if rest:
            call.more = _json(rest)
        calls.append(call)
    return calls


def _wanted(call: _Call) -> str | dict[str, Any]:
    name = call.name.strip()
    if not name:
        raise InputError("a tool has no name", "give it one, or remove it")
    parts: dict[str, Any] = {}
    if call.more.strip():
        parts = parse_json(call.more)
        if not isinstance(parts, dict):
            raise InputError(f"the further conditions of `{name}` are no JSON object")
    if call.arguments:
        parts["arguments"] = _mapping(call.arguments)
    if call.strict:
        parts["strict"] = True
    if not parts:
        return name
    return {"name": name, **parts}


def _pairs(mapping: dict[str, Any]) -> _Pairs:
    pairs = []
    for key, value in mapping.items():
        if isinstance(value, str) and _is_plain(value) and value_in(value) == value:
            pairs.append((key, value))
        else:
            pairs.append((key, _json(value)))
    return pairs


def _mapping(pairs: _Pairs) -> dict[str, Any]:
    mapping = {}
    for key, text in pairs:
        name = key.strip()
        if not name:
            raise InputError("a field has no name", "give it one, or remove it")
        if name in mapping:
            raise InputError(f"the field `{name}` is given twice", "remove one of them")
        mapping[name] = value_in(text)
    return mapping


def value_in(text: str) -> Any:
    """Return what a box says: JSON where it is that, such as 7 or "7", and otherwise its text."""
    try:
        return parse_json(text)
    except InputError:
        if text.lstrip().startswith(("{", "[", '"')):
            raise
        return text.strip()


def _is_plain(text: str) -> bool:
    """Return True if a box of one line can show this text as it is."""
    if not text or text != text.strip() or text.startswith(("{", "[", '"')):
        return False
    return text.isprintable() and printable(text) == text


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    if not text.isprintable():
        text = json.dumps(value, default=str)
    return printable(text)


def _decoded(text: str, kind: type[_Boxes]) -> _Boxes:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"the form is damaged: {error}", "reload the page") from error
