"""A call that a case wants, allows or forbids, and whether a call of the agent's matches it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from goldgate.checks.patterns import TimedSearch, as_pattern
from goldgate.checks.structured import differences, is_near, is_tolerance
from goldgate.checks.values import as_number, as_text, from_cell, quote, require_keys, shorten
from goldgate.errors import InputError
from goldgate.records import Reply, ToolCall
from goldgate.suite.paths import leading_names, require_path, search
from goldgate.system.files.json import plain
from goldgate.traces.values import as_dict, decoded

# Tracing libraries put such a mark in the place of a value that they hide.
_HIDDEN = re.compile(r"[\[<_*]+(redacted|filtered|masked|scrubbed)[^\]>]*[\]>_*]", re.IGNORECASE)

Wanted = dict[str, Any]
"""This holds a call's `name`, and whichever of the parts below the call must have."""

# Each part maps to the words that introduce it in a reason. Patterns have keys of their own, since
# any value at all may be a literal argument.
_PARTS = {
    "arguments": "",
    "arguments_match": "matching ",
    "result": "with the result ",
    "result_match": "with a result matching ",
}
_WHOLE_VALUE = "@"


class Match(NamedTuple):
    """This compares a call with a wanted one. It matches if there is no difference and no doubt."""

    difference: str | None = None
    """This says how the call is known to differ."""
    doubt: str | None = None
    """This says what is unknown about a call that may or may not match."""

    @property
    def is_sure(self) -> bool:
        return self.difference is None and self.doubt is None


def match(wanted: Wanted, call: ToolCall, find: TimedSearch) -> Match:
    """Compare a call with a wanted one. What is unknown about the call cannot rule it out."""
    if call.name != wanted["name"]:
        return Match(difference="it is another tool")
    arguments = _match_arguments(wanted, call, find)
    if arguments.difference:
        return arguments
    result = _match_result(wanted, call, find)
    if result.difference or arguments.is_sure:
        return result
    return arguments


def describe(wanted: Wanted) -> str:
    """Return the wanted call in words, for a reason."""
    words = [wanted["name"]]
    for key, introduction in _PARTS.items():
        if key in wanted:
            words.append(introduction + quote(wanted[key]))
    return " ".join(words)


def no_outcome(name: str) -> str:
    """Return the doubt about a call whose result or error is unknown."""
    return f"the agent reported no result of {name}; give each ToolCall its `result` or `error`"


def _match_arguments(wanted: Wanted, call: ToolCall, find: TimedSearch) -> Match:
    difference = next(_argument_differences(wanted, call, find), None)
    doubt = call.arguments_doubt
    if doubt is None and difference is not None:
        doubt = _why_incomparable(wanted, call.arguments)
    if doubt is None:
        return Match(difference)
    # What was seen of incomplete arguments can match, but it cannot show that there were no others.
    if difference is None and not wanted.get("strict"):
        return Match()
    return Match(
        doubt=f"the arguments of {call.name} are unknown: {doubt}; "
        "record them in the trace, or give the ToolCall its `arguments`"
    )


def _why_incomparable(wanted: Wanted, arguments: Any) -> str | None:
    """Return why these arguments may be the wanted ones although they differ, or None."""
    literal = wanted.get("arguments")
    names = set(as_dict(literal))
    for path in wanted.get("arguments_match", {}):
        if path != _WHOLE_VALUE:
            names |= leading_names(path)
    fields = as_dict(arguments)
    if isinstance(arguments, str) and (names or isinstance(literal, dict)):
        return "they are a text that is not JSON"
    if isinstance(arguments, list) and names:
        return "they are a list, which does not name them"
    if fields.keys() == {"args", "kwargs"} and names - fields.keys():
        return "they are recorded as `args` and `kwargs`"
    for name in sorted(names):
        if isinstance(fields.get(name), str) and _HIDDEN.fullmatch(fields[name]):
            return f"`{name}` was hidden when it was recorded"
    return None


def _argument_differences(wanted: Wanted, call: ToolCall, find: TimedSearch) -> Iterator[str]:
    subject = f"{call.name} arguments"
    patterns = wanted.get("arguments_match", {})
    if wanted.get("strict"):
        literal = wanted.get("arguments", {})
        given = call.arguments
        if isinstance(given, dict) and isinstance(literal, dict):
            # An argument that a pattern speaks of is no further argument.
            matched = {name for path in patterns for name in leading_names(path)}
            given = {key: given[key] for key in given if key in literal or key not in matched}
        yield from differences(literal, given, subject, whole=True)
    elif "arguments" in wanted:
        yield from differences(wanted["arguments"], call.arguments, subject)
    yield from _mismatches(patterns, call.arguments, subject, find)


def _match_result(wanted: Wanted, call: ToolCall, find: TimedSearch) -> Match:
    if "result" not in wanted and "result_match" not in wanted:
        return Match()
    if not call.has_outcome:
        return Match(doubt=no_outcome(call.name))
    if call.error is not None:
        return Match(difference=f"{call.name} failed: {quote(call.error)}")
    subject = f"{call.name} result"
    found: list[str] = []
    if "result" in wanted:
        found += differences(wanted["result"], _like(wanted["result"], call.result), subject)
    found += _mismatches(wanted.get("result_match", {}), call.result, subject, find)
    if not found:
        return Match()
    names_fields = isinstance(wanted.get("result"), dict)
    names_fields |= any(path != _WHOLE_VALUE for path in wanted.get("result_match", {}))
    if names_fields and isinstance(call.result, str) and call.result.lstrip().startswith("{"):
        return Match(doubt=f"the result of {call.name} is cut or is not JSON; report it whole")
    return Match(difference=found[0])


def _like(wanted: Any, result: Any) -> Any:
    """Read a result as JSON unless text is wanted, since a tool's message gives 5 as "5"."""
    if isinstance(result, str) and not isinstance(wanted, str):
        with suppress(ValueError, RecursionError):
            return json.loads(result)
    return result


def _mismatches(
    rules: dict[str, Any], value: Any, subject: str, find: TimedSearch
) -> Iterator[str]:
    """Yield each way in which the value misses the patterns and tolerances at the rules' paths."""
    for path, rule in rules.items():
        place = subject
        if path != _WHOLE_VALUE:
            place = f"{subject}.{path}"
        try:
            found = search(path, value)
        except ValueError as error:
            yield f"{place}: {error}"
            continue
        if found is None:
            yield f"{place} is missing"
        elif isinstance(rule, str):
            if not find(rule, Reply(found).text):
                yield f"{place}: no match for /{shorten(rule)}/ in {quote(found)}"
        elif not _reads_as_near(found, rule):
            expected = f"{rule['value']} within {rule['tolerance']}"
            yield f"{place}: expected {expected}, got {quote(found)}"


def _reads_as_near(found: Any, rule: dict[str, Any]) -> bool:
    try:
        return is_near(as_number(found), rule["value"], rule["tolerance"])
    except InputError:
        return False


def prepare_calls(value: Any) -> list[Wanted]:
    """Validate one call or a list of calls, as a case writes them."""
    if not isinstance(value, list | tuple):
        value = [value]
    return [_prepare_call(item) for item in value]


def _prepare_call(item: Any) -> Wanted:
    if isinstance(item, ToolCall):
        fields = plain(item)
        item = {
            key: fields[key] for key in ("name", "arguments", "result", "error") if key in fields
        }
    if not isinstance(item, dict):
        return {"name": as_text(item).strip()}
    require_keys(item, "name", [*_PARTS, "strict"])
    wanted: Wanted = {"name": as_text(item["name"]).strip()}
    arguments = plain(from_cell(item.get("arguments")))
    if arguments not in (None, {}):
        wanted["arguments"] = arguments
    if "result" in item:
        if item["result"] is None:
            fix = "give the value that the call must return, or remove it"
            raise InputError("`result` is empty, so it checks nothing", fix)
        wanted["result"] = decoded(plain(item["result"]))
    for key in ("arguments_match", "result_match"):
        if key in item:
            wanted[key] = _prepare_patterns(key, item[key])
    strict = str(item.get("strict", False)).lower()
    if strict not in ("true", "false"):
        raise InputError(f"`strict` is {quote(item['strict'])}", "write true or false")
    if strict == "true":  # It is stored only where it is set, so other cases keep their hashes.
        wanted["strict"] = True
    return wanted


def _prepare_patterns(key: str, given: Any) -> dict[str, Any]:
    """Return a mapping from each JMESPath to a pattern, or to a number with its tolerance."""
    if not isinstance(given, dict) or is_tolerance(given):
        given = {_WHOLE_VALUE: given}
    if not given:
        raise InputError(f"`{key}` is empty, so it checks nothing", "add a pattern, or remove it")
    rules: dict[str, Any] = {}
    for path, rule in given.items():
        require_path(str(path))
        if isinstance(rule, str):
            rules[str(path)] = as_pattern(rule)
        elif is_tolerance(rule):
            numbers = {name: as_number(rule[name], f"`{name}`") for name in sorted(rule)}
            if numbers["tolerance"] < 0:
                raise InputError(f"`tolerance` is {rule['tolerance']}", "give 0 or more")
            rules[str(path)] = numbers
        else:
            fix = "give a pattern in quotes, or a number like {value: 20, tolerance: 0.5}"
            raise InputError(f"`{key}` has {quote(rule)} for `{path}`", fix)
    return rules
