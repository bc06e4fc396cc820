"""The `tools` check: which calls the agent made, with what, in which order, and how they ended."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from goldgate.checks.grader import Grader
from goldgate.checks.patterns import TimedSearch, as_pattern
from goldgate.checks.trace_values import unknown_calls, without_evidence
from goldgate.checks.values import (
    as_text,
    as_texts,
    from_cell,
    listing,
    quote,
    require_keys,
    shorten,
)
from goldgate.checks.wanted_calls import (
    Wanted,
    asks_for_result,
    describe,
    has_outcome,
    misfits,
    prepare_calls,
)
from goldgate.errors import InputError, suggest
from goldgate.plurals import count
from goldgate.records import CheckResult, GoldenExample, Reply, ToolCall
from goldgate.suite.check_keys import TOOL_RULES
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain
from goldgate.traces.calls import unknown_part
from goldgate.traces.values import decoded

_RULES = {key.removeprefix("tools."): key for key in TOOL_RULES}
_NO_RESULTS = "the agent reported no result of {}; give each ToolCall its `result` or `error`"
_ORDERS = {
    "any": "any",
    "false": "any",
    "in_order": "in_order",
    "true": "in_order",
    "exact": "exact",
    "strict": "exact",
}


class _Problem(NamedTuple):
    part: str
    """The key of the rule that it breaks."""
    text: str
    calls: list[int]
    """Where the calls at fault stand among the reply's."""


def tools(suite: Suite) -> Grader:
    find = TimedSearch()

    def check(case: GoldenExample, reply: Reply, rule: dict[str, Any]) -> CheckResult:
        made = _Made(reply, find)
        problems = list(made.problems(rule)) if reply.reports_tools else []
        doubts = _doubts(rule, reply, {problem.part for problem in problems})
        sure = [problem for problem in problems if problem.part not in doubts]
        reasons = dict.fromkeys([*(problem.text for problem in problems), *doubts.values()])
        result = listing(reasons, most=None)
        if sure:
            names = shorten(", ".join(call.name for call in made.calls.values()), 200)
            result.reason = f"{result.reason} (called: {names or 'nothing'})"
        elif doubts:
            result = without_evidence(case, "tools", str(result.reason))
        details: dict[str, Any] = {_RULES[part]: None for part in doubts if part in _RULES}
        for part, key in _RULES.items():
            if breaking := {at for each in sure if each.part == part for at in each.calls}:
                details[key] = [made.calls[at].name for at in sorted(breaking)]
        if at_fault := {at for problem in sure for at in problem.calls}:
            details["calls"] = sorted(at_fault)
        result.details = details or None
        return result

    return Grader(check, _prepare)


def _doubts(rule: dict[str, Any], reply: Reply, broken: set[str]) -> dict[str, str]:
    """The parts of the rule that the reply says too little to decide, each with the reason."""
    asked = [part for part in _RULES if rule.get(part)]
    if not reply.reports_tools:
        reason = (
            "the agent reported no tool calls; return them in a Reply (`tool_calls=[]` for none), "
            "messages or a trace"
        )
        if reply.trace is not None:
            reason = "the trace does not say which tools were called"
        return dict.fromkeys(["calls", *asked], reason)
    doubts = {}
    if hidden := unknown_calls(reply.tool_calls):
        # A hidden call may be one that is missed. It undoes no forbidden call, and no error.
        doubts = {part: hidden for part in asked if part == "before" or part not in broken}
        if "calls" in broken or rule["order"] == "exact":
            doubts["calls"] = hidden
    if not any(map(has_outcome, reply.tool_calls)):
        called = {call.name for call in reply.tool_calls}
        for part in ("calls", "forbid"):
            names = sorted(called & {each["name"] for each in rule[part] if asks_for_result(each)})
            if names and (part == "calls" or part not in broken):
                doubts.setdefault(part, _NO_RESULTS.format(", ".join(names)))
        if called and "no_errors" in asked:
            doubts.setdefault("no_errors", _NO_RESULTS.format("any call"))
    return doubts


class _Made:
    """The calls that could be read, by their place among the reply's."""

    def __init__(self, reply: Reply, find: TimedSearch) -> None:
        self._find = find
        self.calls = {
            at: ToolCall(call.name, _value(call.arguments), _value(call.result), call.error)
            for at, call in enumerate(reply.tool_calls)
            if not unknown_part(call)
        }

    def problems(self, rule: dict[str, Any]) -> Iterator[_Problem]:
        for banned in rule["forbid"]:
            if found := self._fitting(banned):
                yield _Problem("forbid", f"forbidden call: {describe(banned)}", found)
        for name, needs in rule.get("before", {}).items():
            yield from self._too_early(name, needs)
        if "no_errors" in rule:
            yield from self._failed(rule["no_errors"])
        yield from self._unlike(rule["calls"], rule["order"])

    def _fitting(self, wanted: Wanted) -> list[int]:
        return [
            at
            for at, call in self.calls.items()
            if call.name == wanted["name"] and not any(misfits(wanted, call, self._find))
        ]

    def _too_early(self, name: str, needs: list[str]) -> Iterator[_Problem]:
        for need in needs:
            first = self._fitting({"name": need})[:1]
            if early := [at for at in self._fitting({"name": name}) if not first or at < first[0]]:
                yield _Problem("before", f"{name} was called with no {need} before it", early)

    def _failed(self, pattern: str | bool) -> Iterator[_Problem]:
        errors = {}
        for at, call in self.calls.items():
            if call.error is not None:
                errors[at] = call.error
            elif isinstance(pattern, str) and call.result is not None:
                text = Reply(call.result).text
                if self._find(pattern, text):
                    errors[at] = text
        if errors:
            first = min(errors)
            text = f"{self.calls[first].name} failed: {quote(errors[first], 120)}"
            more = f", as did {count(len(errors) - 1, 'more call')}" if len(errors) > 1 else ""
            yield _Problem("no_errors", text + more, list(errors))

    def _unlike(self, wanted: list[Wanted], order: str) -> Iterator[_Problem]:
        fitting = [self._fitting(each) for each in wanted]
        owners = _assign(fitting)
        spare = [at for at in self.calls if at not in owners]
        missing = [each for index, each in enumerate(wanted) if index not in owners.values()]
        for each in missing:
            yield self._explain_missing(each, wanted, spare)
        if missing:
            return
        if order == "exact" and spare:
            names = shorten(", ".join(self.calls[at].name for at in spare))
            yield _Problem("calls", f"unexpected calls: {names}", spare)
        elif order != "any" and not _in_order(fitting):
            expected = shorten(", ".join(map(describe, wanted)), 200)
            yield _Problem("calls", f"wrong order: expected {expected}", sorted(owners))

    def _explain_missing(self, missing: Wanted, wanted: list[Wanted], spare: list[int]) -> _Problem:
        name = missing["name"]
        namesakes = self._fitting({"name": name})
        if near := [at for at in namesakes if at in spare][:1]:
            return _Problem("calls", next(misfits(missing, self.calls[near[0]], self._find)), near)
        text = f"missing call: {describe(missing)}"
        if namesakes:
            needed = sum(each["name"] == name for each in wanted)
            text += f", made {len(namesakes)} of {needed} times"
        return _Problem("calls", text, [])


def _value(given: Any) -> Any:
    return None if given is None else decoded(plain(given))


def _assign(fitting: list[list[int]]) -> dict[int, int]:
    """Give each wanted call a call of its own: for a call's index, that of the wanted one.

    Taking the first fit is not enough, since a bare `search` could take the only call that
    `search {q: x}` fits. So an earlier choice may move (Kuhn's matching).
    """
    owners: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        for at in sorted(fitting[index], key=owners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = index
                    return True
        return False

    for index in range(len(fitting)):
        place(index, set())
    return owners


def _in_order(fitting: list[list[int]]) -> bool:
    last = -1
    for places in fitting:
        if not (later := [at for at in places if at > last]):
            return False
        last = later[0]
    return True


def _prepare(value: Any) -> dict[str, Any]:
    value = from_cell(value)
    if not isinstance(value, dict) or "name" in value:
        value = {"calls": value}
    require_keys({"calls": None} | value, "calls", ("order", *_RULES))
    order = as_text(value.get("order", "any")).lower().replace("-", "_")
    if order not in _ORDERS:
        raise InputError(f"`order` cannot be `{order}`", suggest(order, set(_ORDERS.values())))
    rule: dict[str, Any] = {
        "calls": prepare_calls(value.get("calls", [])),
        "order": _ORDERS[order],
        "forbid": prepare_calls(value.get("forbid", [])),
    }
    # These are stored only where they are given, so that other cases keep their hashes.
    if "before" in value:
        rule["before"] = _prerequisites(value["before"])
    if (errors := as_text(value.get("no_errors", False))).lower() != "false":
        rule["no_errors"] = errors.lower() == "true" or _error_pattern(value["no_errors"])
    if rule == {"calls": [], "order": rule["order"], "forbid": []} and rule["order"] != "exact":
        fix = "name a call, or require that there is none with {calls: [], order: exact}"
        raise InputError("it is empty, so it checks nothing", fix)
    return rule


def _prerequisites(given: Any) -> dict[str, list[str]]:
    fix = "map each tool to those that must come before it, as in {cancel_order: find_order}"
    if not isinstance(given, dict) or not given:
        raise InputError(f"`before` is {quote(given)}", fix)
    needs = {as_text(name).strip(): [*map(str.strip, as_texts(given[name]))] for name in given}
    for name in needs:
        if name in needs[name]:
            raise InputError(f"`before` wants `{name}` before itself", fix)
    return needs


def _error_pattern(given: Any) -> str:
    if not isinstance(given, str) or given.lower() in ("yes", "on", "no", "off"):
        fix = "write true, or a pattern for results that are errors, such as '^Error'"
        raise InputError(f"`no_errors` is {quote(given)}", fix)
    return as_pattern(given)
