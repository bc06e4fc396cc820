"""The `tools` check: which calls the agent made, with what, in which order, and which not."""

from collections.abc import Iterator, Sequence
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.structured import differences
from goldgate.checks.trace_values import unknown_calls, without_evidence
from goldgate.checks.values import as_text, from_cell, listing, quote, require_keys, shorten
from goldgate.errors import InputError, suggest
from goldgate.records import CheckResult, GoldenExample, Reply, ToolCall
from goldgate.suite.check_keys import FORBID
from goldgate.suite.spec import Suite
from goldgate.system.files.json import plain
from goldgate.traces.calls import unknown_part
from goldgate.traces.values import decoded

Wanted = dict[str, Any]
"""A call's `name`, and the `arguments` that it must have, if any."""

_ORDERS = {
    "any": "any",
    "false": "any",
    "in_order": "in_order",
    "true": "in_order",
    "exact": "exact",
    "strict": "exact",
}


def tools(suite: Suite) -> Grader:
    def unknown(case: GoldenExample, rule: dict[str, Any], reason: str) -> CheckResult:
        result = without_evidence(case, "tools", reason)
        result.details = {FORBID: None} if rule["forbid"] else None
        return result

    def check(case: GoldenExample, reply: Reply, rule: dict[str, Any]) -> CheckResult:
        if not reply.reports_tools:
            reason = "the agent reported no tool calls; return them in a Reply, messages or a trace"
            if reply.trace is not None:
                reason = "the trace does not say which tools were called"
            return unknown(case, rule, reason)
        seen = [call for call in reply.tool_calls if not unknown_part(call)]
        made = [ToolCall(call.name, decoded(plain(call.arguments))) for call in seen]
        result = listing(_problems(rule, made), most=None)
        doubt = unknown_calls(reply.tool_calls)
        forbidden = [call.name for call in made if any(_fits(ban, call) for ban in rule["forbid"])]
        if forbidden:
            result.details = {FORBID: forbidden}
        elif doubt and not result.passed:
            return unknown(case, rule, f"{result.reason}; {doubt}")
        elif doubt and (rule["forbid"] or rule["order"] == "exact"):
            return unknown(case, rule, doubt)
        if not result.passed:
            names = shorten(", ".join(call.name for call in made), 200)
            result.reason = f"{result.reason} (called: {names or 'nothing'})"
        return result

    return Grader(check, _prepare)


def _problems(rule: dict[str, Any], made: list[ToolCall]) -> Iterator[str]:
    for banned in rule["forbid"]:
        if any(_fits(banned, call) for call in made):
            yield f"forbidden call: {_describe(banned)}"
    wanted, order = rule["calls"], rule["order"]
    owners = _assign(wanted, made)
    spare = [call for index, call in enumerate(made) if index not in owners]
    missing = [each for index, each in enumerate(wanted) if index not in owners.values()]
    for each in missing:
        yield _explain_missing(each, wanted, made, spare)
    if missing:
        return
    if order == "exact" and spare:
        yield f"unexpected calls: {shorten(', '.join(call.name for call in spare))}"
    elif order != "any" and not _in_order(wanted, made):
        yield f"wrong order: expected {shorten(', '.join(map(_describe, wanted)), 200)}"


def _fits(wanted: Wanted, call: ToolCall) -> bool:
    if wanted["name"] != call.name:
        return False
    return "arguments" not in wanted or not any(differences(wanted["arguments"], call.arguments))


def _assign(wanted: list[Wanted], made: list[ToolCall]) -> dict[int, int]:
    """Give each wanted call a call of its own: the index in `wanted` for an index in `made`.

    Taking the first fit is not enough, since a bare `search` could take the only call that
    `search {q: x}` fits. So an earlier choice may move (Kuhn's matching).
    """
    fitting = [[at for at, call in enumerate(made) if _fits(each, call)] for each in wanted]
    owners: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        for at in sorted(fitting[index], key=owners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = index
                    return True
        return False

    for index in range(len(wanted)):
        place(index, set())
    return owners


def _in_order(wanted: list[Wanted], made: list[ToolCall]) -> bool:
    remaining = iter(made)
    return all(any(_fits(each, call) for call in remaining) for each in wanted)


def _explain_missing(
    missing: Wanted, wanted: list[Wanted], made: list[ToolCall], spare: list[ToolCall]
) -> str:
    name = missing["name"]
    if near := next((call for call in spare if call.name == name), None):
        return next(differences(missing["arguments"], near.arguments, f"{name} arguments"))
    if times := sum(call.name == name for call in made):
        needed = sum(each["name"] == name for each in wanted)
        return f"missing call: {_describe(missing)}, made {times} of {needed} times"
    return f"missing call: {_describe(missing)}"


def _describe(wanted: Wanted) -> str:
    return str(wanted["name"]) + (f" {quote(wanted['arguments'])}" if "arguments" in wanted else "")


def _prepare(value: Any) -> dict[str, Any]:
    value = from_cell(value)
    if not isinstance(value, dict) or "name" in value:
        value = {"calls": value}
    require_keys({"calls": None} | value, "calls", ("order", "forbid"))
    order = as_text(value.get("order", "any")).lower().replace("-", "_")
    if order not in _ORDERS:
        raise InputError(f"`order` cannot be `{order}`", suggest(order, set(_ORDERS.values())))
    rule = {
        "calls": _calls(value.get("calls", [])),
        "order": _ORDERS[order],
        "forbid": _calls(value.get("forbid", [])),
    }
    if not (rule["calls"] or rule["forbid"] or rule["order"] == "exact"):
        fix = "name a call, or require that there is none with {calls: [], order: exact}"
        raise InputError("it is empty, so it checks nothing", fix)
    return rule


def _calls(value: Any) -> Sequence[Wanted]:
    return [_call(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _call(item: Any) -> Wanted:
    if isinstance(item, ToolCall):
        item = plain(item)
    if not isinstance(item, dict):
        return {"name": as_text(item).strip()}
    require_keys(item, "name", ["arguments"])
    wanted = {"name": as_text(item["name"]).strip()}
    arguments = plain(from_cell(item.get("arguments")))
    return wanted if arguments in (None, {}) else wanted | {"arguments": arguments}
