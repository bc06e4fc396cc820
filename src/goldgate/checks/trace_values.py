"""`trace` and `final_state`: values at JMESPaths into the trace, or the environment's state."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from goldgate.checks.grader import Grader, undecided, whole_calls, whole_text
from goldgate.checks.structured import ABSENT, differences, unmet_paths
from goldgate.checks.values import from_cell, listing, naming_parts, quote
from goldgate.checks.wanted_calls import no_outcome
from goldgate.errors import InputError, Unavailable
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.paths import has_parent, leading_names, require_path, search
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain
from goldgate.traces.reading import complete_reply, search_trace
from goldgate.traces.values import as_dict

NO_TRACE = "the reply has no trace: the agent gave none, or none appeared in time"
_NO_STATE = (
    "there is no state to check: the suite's `environment` gives one after the last turn, "
    "if it yields a dict or an object with `state()`"
)
_NO_PARENT = (
    "the state has no object or list that could hold it; check its spelling, "
    "or ask for null at the part that should be absent"
)
# A function, a negation, a comparison or an index from the end depends on all that is there.
_DEPENDS_ON_ALL = re.compile(r"[(!<>]|\[-")


def trace(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, wanted: dict[str, Any]) -> CheckResult:
        if not reply.trace:
            return undecided(NO_TRACE)
        return _compare(wanted, partial(search_trace, plain(reply.trace)))

    prepare = partial(_prepare, example="{steps[0].name: plan}")
    return Grader(check, prepare, pass_needs=_evidence_for_pass, failure_needs=_evidence_at_paths)


def final_state(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, wanted: dict[str, Any]) -> CheckResult:
        if reply.state is None:  # It is not the agent that gives one.
            raise Unavailable(_NO_STATE)
        state = plain(reply.state)

        def find(path: str) -> Any:
            found = search(path, state)
            if found is None and wanted[path] is None and not has_parent(path, state):
                raise ValueError(_NO_PARENT)
            return found

        return _compare(wanted, find)

    def prepare(value: Any) -> dict[str, Any]:
        wanted = _prepare(value, "{orders.A1.status: cancelled}")
        for path in wanted:
            if wanted[path] == {}:
                fix = f"for an empty one, write `length({path}): 0`"
                raise InputError(f"any object at `{path}` would match {{}}", fix)
        return wanted

    return Grader(check, prepare, failure_needs=None)


def differences_at_paths(wanted: Mapping[str, Any], trace: Any) -> Iterator[str]:
    """Yield where the trace departs from the wanted values. A wanted null asks for nothing."""
    return _differences(wanted, partial(search_trace, trace))


def _compare(wanted: Mapping[str, Any], find: Callable[[str], Any]) -> CheckResult:
    return naming_parts(listing(_differences(wanted, find), most=None), _unmet(wanted, find))


def _unmet(wanted: Mapping[str, Any], find: Callable[[str], Any]) -> Iterator[str]:
    for path, value in wanted.items():
        try:
            yield from unmet_paths(value, find(path), path)
        except ValueError:
            yield from unmet_paths(value, ABSENT, path)


def _differences(wanted: Mapping[str, Any], find: Callable[[str], Any]) -> Iterator[str]:
    for path, value in wanted.items():
        try:
            found = find(path)
        except ValueError as error:
            yield f"{path}: {error}"
            continue
        if found is None and value is not None:
            yield f"{path} is missing; expected {quote(value)}"
        else:
            yield from differences(value, found, path)


def _evidence_for_pass(reply: Reply, wanted: dict[str, Any]) -> str | None:
    """Return what is missing for the paths that a gap in the trace could satisfy."""
    exposed = {}
    for path, value in wanted.items():
        if _DEPENDS_ON_ALL.search(path) or _asks_for_absence(value):
            exposed[path] = value
    doubt = _evidence_at_paths(reply, exposed)
    if doubt is None and any("tool_calls" in leading_names(path) for path in wanted):
        # A hidden call moves the others to new indexes, so it puts every such path in doubt.
        doubt = _evidence_at_paths(reply, {"tool_calls": None})
    return doubt


def _asks_for_absence(value: Any) -> bool:
    """Return True for a null, or for a list, which says that there is nothing further."""
    if isinstance(value, dict):
        return any(_asks_for_absence(item) for item in value.values())
    return value is None or isinstance(value, list)


def _evidence_at_paths(reply: Reply, wanted: dict[str, Any]) -> str | None:
    """Return why the parts of the trace that the paths read may be incomplete, or None."""
    if not wanted:
        return None
    # What the agent states in its Reply does not fill the gaps of its trace.
    traced = complete_reply(Reply(None, trace=reply.trace))
    for path, value in wanted.items():
        names = leading_names(path)
        doubt = None
        if "tool_calls" in names:
            doubt = _missing_from_calls(reply, traced, f"{path} {value}")
        if "answer" in names and "answer" not in as_dict(reply.trace):
            doubt = doubt or whole_text(reply) or whole_text(traced)
        # A trace that has lost a span has lost its tokens too, and says so there.
        doubt = doubt or reply.usage_doubt or traced.usage_doubt
        if doubt:
            return doubt
    return None


def _missing_from_calls(reply: Reply, traced: Reply, asked: str) -> str | None:
    """`asked` is the text of a path and its value, which names the fields that are read."""
    if reply.calls_doubt:
        return whole_calls(reply)
    if not traced.reports_tools and "tool_calls" in as_dict(reply.trace):
        return None  # The field is the trace's own, in a form that only its author knows.
    for call in traced.tool_calls:
        if call.arguments_doubt and "arguments" in asked:
            return f"the arguments of {call.name} are unknown: {call.arguments_doubt}"
        if not call.has_outcome and ("result" in asked or "error" in asked):
            return no_outcome(call.name)
    return whole_calls(traced)


def _prepare(value: Any, example: str) -> dict[str, Any]:
    value = from_cell(value)
    if not isinstance(value, dict) or not value:
        fix = f"map JMESPaths to the values that they must find, as in {example}"
        raise InputError(f"{quote(value)} names no path, so it checks nothing", fix)
    for path in value:
        require_path(str(path))
    prepared: dict[str, Any] = plain(value)
    return prepared
