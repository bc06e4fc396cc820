"""The `tools` check: which calls the agent made, with what, in which order, and how they ended.

Each part of the rule holds, is surely broken, or is in doubt. A breach that was seen is sure,
whatever else is unknown. A part that forbids something holds only if every call is known well
enough to be cleared, and the list of calls is complete.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from goldgate.checks.grader import Grader, undecided, whole_calls
from goldgate.checks.patterns import TimedSearch, as_pattern
from goldgate.checks.values import (
    as_text,
    as_texts,
    from_cell,
    part_id,
    quote,
    require_keys,
    shorten,
)
from goldgate.checks.wanted_calls import Match, Wanted, describe, match, no_outcome, prepare_calls
from goldgate.errors import InputError, suggest
from goldgate.plurals import count
from goldgate.records import CheckResult, GoldenExample, Reply, ToolCall
from goldgate.suite.check_keys import TOOL_RULES
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain
from goldgate.traces.calls import may_have_failed
from goldgate.traces.values import decoded

_PROHIBITIONS = {key.removeprefix("tools."): key for key in TOOL_RULES}
_ORDERS = {
    "any": "any",
    "false": "any",
    "in_order": "in_order",
    "true": "in_order",
    "exact": "exact",
    "strict": "exact",
}
_SHOWN_DOUBTS = 5
_SEQUENCE = "the order"


class _Breach(NamedTuple):
    part: str
    """This is the key of the rule that was broken."""
    reason: str
    places: list[int]
    """These are the indexes of the calls at fault."""
    subjects: list[str]
    """These tell it from another breach of the same key, as the name of a forbidden tool does."""


class _Doubt(NamedTuple):
    part: str
    reason: str


_Finding = _Breach | _Doubt


def tools(suite: Suite) -> Grader:
    find = TimedSearch()

    def check(case: GoldenExample, reply: Reply, rule: dict[str, Any]) -> CheckResult:
        findings = list(_Calls(reply, find).findings(rule))
        if not findings:
            return CheckResult(1.0)
        return _failure(findings, reply)

    return Grader(check, _prepare, failure_needs=None)


def _failure(findings: list[_Finding], reply: Reply) -> CheckResult:
    breaches = [finding for finding in findings if isinstance(finding, _Breach)]
    broken = {breach.part for breach in breaches}
    doubts = [finding for finding in findings if finding.part not in broken]
    reasons = list(dict.fromkeys(breach.reason for breach in breaches))
    reasons += list(dict.fromkeys(doubt.reason for doubt in doubts))[:_SHOWN_DOUBTS]
    reason = "; ".join(reasons)
    if breaches:
        called = [call.name for call in reply.tool_calls]
        names = shorten(", ".join(called), 200) or "nothing"
        result = CheckResult(0.0, False, f"{reason} (called: {names})", cause=reason)
    else:
        result = undecided(reason)

    details: dict[str, Any] = {}
    for part, key in _PROHIBITIONS.items():
        if part in broken:
            places = {at for breach in breaches if breach.part == part for at in breach.places}
            details[key] = [reply.tool_calls[at].name for at in sorted(places)]
        elif any(doubt.part == part for doubt in doubts):
            details[key] = None
    at_fault = {at for breach in breaches for at in breach.places}
    if at_fault:
        details["calls"] = sorted(at_fault)
    result.details = details or None
    if breaches:
        result.failed_parts = _failed_parts(findings)
    return result


def _failed_parts(findings: list[_Finding]) -> tuple[str, ...]:
    parts: set[str] = set()
    for finding in findings:
        key = f"tools.{finding.part}"
        if isinstance(finding, _Breach):
            parts.update(f"{key}: {subject}" for subject in finding.subjects)
        else:
            parts.add(f"{key} in doubt")
    return tuple(sorted(parts))


def _subject(wanted: Wanted) -> str:
    """Name a call by its tool, and by a hash if the rule says more of it."""
    if len(wanted) == 1:
        return str(wanted["name"])
    return f"{wanted['name']} {part_id(wanted)}"


class _Calls:
    """These are the calls of one reply, and what they show about each part of a rule."""

    def __init__(self, reply: Reply, find: TimedSearch) -> None:
        self._find = find
        self._hidden = whole_calls(reply)
        self._calls = {at: _decoded(call) for at, call in enumerate(reply.tool_calls)}

    def findings(self, rule: dict[str, Any]) -> Iterator[_Finding]:
        yield from self._forbid(rule["forbid"])
        if "only" in rule:
            yield from self._only(rule["only"])
        for name, prerequisites in rule.get("before", {}).items():
            for prerequisite in prerequisites:
                yield from self._before(name, prerequisite)
        if "no_errors" in rule:
            yield from self._no_errors(rule["no_errors"])
        yield from self._wanted(rule["calls"], rule["order"])
        if self._hidden:
            for part in _PROHIBITIONS:
                if rule.get(part) or (part == "only" and part in rule):
                    yield _Doubt(part, self._hidden)
            if rule["order"] == "exact":
                yield _Doubt("calls", self._hidden)

    def _named(self, name: str) -> list[int]:
        return [at for at, call in self._calls.items() if call.name == name]

    def _matches(self, wanted: Wanted) -> dict[int, Match]:
        """Compare each call of the wanted tool, by its index."""
        places = self._named(wanted["name"])
        return {at: match(wanted, self._calls[at], self._find) for at in places}

    def _forbid(self, forbidden: list[Wanted]) -> Iterator[_Finding]:
        for banned in forbidden:
            matches = self._matches(banned)
            places = [at for at in matches if matches[at].is_sure]
            if places:
                reason = f"forbidden call: {describe(banned)}"
                yield _Breach("forbid", reason, places, [_subject(banned)])
            for each in matches.values():
                if each.doubt:
                    yield _Doubt("forbid", each.doubt)

    def _only(self, allowed: list[Wanted]) -> Iterator[_Finding]:
        others = []
        for at, call in self._calls.items():
            matches = [match(wanted, call, self._find) for wanted in allowed]
            if any(each.is_sure for each in matches):
                continue
            doubts = [each.doubt for each in matches if each.doubt]
            if doubts:
                yield _Doubt("only", doubts[0])
            else:
                others.append(at)
        if others:
            names = list(dict.fromkeys(self._calls[at].name for at in others))
            reason = f"call outside `only`: {shorten(', '.join(names))}"
            yield _Breach("only", reason, others, names)

    def _before(self, name: str, prerequisite: str) -> Iterator[_Finding]:
        asked = self._named(prerequisite)
        # A call returns after the last of the calls that overlap it has been asked for.
        returned = min((at + self._calls[at].overlaps for at in asked), default=None)
        early = [at for at in self._named(name) if returned is None or at <= returned]
        # A call that is hidden may be the very prerequisite, so nothing is sure then.
        if not early or self._hidden:
            return
        if asked and asked[0] < early[0]:
            reason = f"{name} was called before {prerequisite} had returned"
        else:
            reason = f"{name} was called with no {prerequisite} before it"
        yield _Breach("before", reason, early, [f"{name} before {prerequisite}"])

    def _no_errors(self, pattern: str | bool) -> Iterator[_Finding]:
        errors = {}
        for at, call in self._calls.items():
            if not call.has_outcome:
                yield _Doubt("no_errors", no_outcome(call.name))
            elif call.error is not None:
                errors[at] = call.error
            elif isinstance(pattern, str) and self._find(pattern, Reply(call.result).text):
                errors[at] = Reply(call.result).text
            elif may_have_failed(call.result):
                reason = (
                    f"the result of {call.name} has `errors`; if they are only its data, "
                    "rename the field or add `ok: true`"
                )
                yield _Doubt("no_errors", reason)
        if errors:
            first = min(errors)
            reason = f"{self._calls[first].name} failed: {quote(errors[first], 120)}"
            if len(errors) > 1:
                reason += f", as did {count(len(errors) - 1, 'more call')}"
            yield _Breach(
                "no_errors", reason, list(errors), [self._calls[at].name for at in errors]
            )

    def _wanted(self, wanted: list[Wanted], order: str) -> Iterator[_Finding]:
        """Judge `calls` and `order` on the sure matches, and ask if the unknown could mend it."""
        matches = [self._matches(each) for each in wanted]
        sure = [[at for at in each if each[at].is_sure] for each in matches]
        breaches = list(self._departures(wanted, order, sure))
        if not breaches:
            return
        if self._hidden:
            # A hidden call may be a missing one. It cannot undo a call that is one too many.
            if order == "exact" and len(self._calls) > len(wanted):
                yield from breaches
                return
            if self._calls:
                for breach in breaches:
                    yield _Doubt("calls", breach.reason)
            yield _Doubt("calls", self._hidden)
            return
        possible = [[at for at in each if not each[at].difference] for each in matches]
        certain_breaches = list(self._departures(wanted, order, possible))
        if certain_breaches:
            yield from certain_breaches
            return
        for each in matches:
            for outcome in each.values():
                if outcome.doubt:
                    yield _Doubt("calls", outcome.doubt)

    def _departures(
        self, wanted: list[Wanted], order: str, candidates: list[list[int]]
    ) -> Iterator[_Breach]:
        """`candidates` lists, for each wanted call, the indexes of the calls that match it."""
        owners = _assign(candidates)
        spare = [at for at in self._calls if at not in owners]
        placed = set(owners.values())
        missing = [each for index, each in enumerate(wanted) if index not in placed]
        if missing:
            for each in missing:
                breach = self._explain_missing(each, wanted, spare)
                if order != "any":  # The order cannot be judged while a call is missing.
                    breach.subjects.append(_SEQUENCE)
                yield breach
        elif order == "exact" and spare:
            names = shorten(", ".join(self._calls[at].name for at in spare))
            yield _Breach("calls", f"unexpected calls: {names}", spare, [_SEQUENCE])
        elif order != "any" and not _in_order(candidates):
            expected = shorten(", ".join(describe(each) for each in wanted), 200)
            yield _Breach("calls", f"wrong order: expected {expected}", sorted(owners), [_SEQUENCE])

    def _explain_missing(self, missing: Wanted, wanted: list[Wanted], spare: list[int]) -> _Breach:
        matches = self._matches(missing)
        for at, each in matches.items():
            if at in spare and each.difference:
                return _Breach("calls", each.difference, [at], [_subject(missing)])
        reason = f"missing call: {describe(missing)}"
        if matches:
            needed = sum(each["name"] == missing["name"] for each in wanted)
            reason += f", made {len(matches)} of {needed} times"
        return _Breach("calls", reason, [], [_subject(missing)])


def _decoded(call: ToolCall) -> ToolCall:
    """Return the call with its arguments and result as JSON values, also if they came as text."""
    result = call.result
    if result is not None:
        result = decoded(plain(result))
    return replace(call, arguments=decoded(plain(call.arguments)), result=result)


def _assign(candidates: list[list[int]]) -> dict[int, int]:
    """Give each wanted call a call of its own. Map each call's index to that of its wanted call.

    Taking the first match is not enough, since a bare `search` could take the only call that
    matches `search {q: x}`. So an earlier choice may move (Kuhn's matching).
    """
    owners: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        free_first = sorted(candidates[index], key=lambda at: at in owners)
        for at in free_first:
            if at not in tried:
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = index
                    return True
        return False

    for index in range(len(candidates)):
        place(index, set())
    return owners


def _in_order(candidates: list[list[int]]) -> bool:
    last = -1
    for places in candidates:
        later = [at for at in places if at > last]
        if not later:
            return False
        last = later[0]
    return True


def _prepare(value: Any) -> dict[str, Any]:
    value = from_cell(value)
    if not isinstance(value, dict) or "name" in value:
        value = {"calls": value}
    require_keys({"calls": None} | value, "calls", ("order", *_PROHIBITIONS))
    order = as_text(value.get("order", "any")).lower().replace("-", "_")
    if order not in _ORDERS:
        raise InputError(f"`order` cannot be `{order}`", suggest(order, set(_ORDERS.values())))
    rule: dict[str, Any] = {
        "calls": prepare_calls(value.get("calls", [])),
        "order": _ORDERS[order],
        "forbid": prepare_calls(value.get("forbid", [])),
    }
    # These are stored only where they are given, so that other cases keep their hashes.
    if "only" in value:
        rule["only"] = _prepare_only(value["only"], rule["calls"])
    if "before" in value:
        rule["before"] = _prepare_before(value["before"])
    no_errors = as_text(value.get("no_errors", False)).lower()
    if no_errors == "true":
        rule["no_errors"] = True
    elif no_errors != "false":
        rule["no_errors"] = _prepare_error_pattern(value["no_errors"])
    if rule == {"calls": [], "order": rule["order"], "forbid": []} and rule["order"] != "exact":
        fix = "name a call, or require that there is none with {only: []}"
        raise InputError("it is empty, so it checks nothing", fix)
    return rule


def _prepare_only(given: Any, wanted: list[Wanted]) -> list[Wanted]:
    allowed = prepare_calls(given)
    names = {each["name"] for each in allowed}
    for each in wanted:
        if each["name"] not in names:
            cause = f"`calls` wants `{each['name']}`, which `only` forbids"
            raise InputError(cause, f"add `{each['name']}` to `only`")
    return allowed


def _prepare_before(given: Any) -> dict[str, list[str]]:
    fix = "map each tool to those that must come before it, as in {cancel_order: find_order}"
    if not isinstance(given, dict) or not given:
        raise InputError(f"`before` is {quote(given)}", fix)
    prerequisites = {}
    for key, value in given.items():
        name = as_text(key).strip()
        prerequisites[name] = [text.strip() for text in as_texts(value)]
        if name in prerequisites[name]:
            raise InputError(f"`before` wants `{name}` before itself", fix)
    return prerequisites


def _prepare_error_pattern(given: Any) -> str:
    if not isinstance(given, str) or given.lower() in ("yes", "on", "no", "off"):
        fix = "write true, or a pattern for results that are errors, such as '^Error'"
        raise InputError(f"`no_errors` is {quote(given)}", fix)
    return as_pattern(given)
