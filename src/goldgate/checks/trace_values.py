"""`trace` and `final_state`: values at JMESPaths into the trace, or the environment's state."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from goldgate.checks.grader import Grader
from goldgate.checks.structured import differences
from goldgate.checks.values import from_cell, listing, quote
from goldgate.errors import InputError, Unavailable
from goldgate.records import CheckResult, GoldenExample, Reply, ToolCall
from goldgate.suite.paths import leading_names, require_path, search
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain
from goldgate.traces.calls import unknown_part
from goldgate.traces.reading import search_trace

NO_TRACE = "the reply has no trace: the agent gave none, or none appeared in time"
_NO_STATE = (
    "there is no state to check: the suite's `environment` gives one after the last turn, "
    "if it yields a dict or an object with `state()`"
)


def trace(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, wanted: dict[str, Any]) -> CheckResult:
        if not reply.trace:
            return without_evidence(case, "trace", NO_TRACE)
        doubt = unknown_calls(reply.tool_calls)
        if doubt and any("tool_calls" in leading_names(path) for path in wanted):
            return without_evidence(case, "trace", doubt)
        return listing(differences_at_paths(wanted, plain(reply.trace)), most=None)

    return Grader(check, partial(_prepare, example="{steps[0].name: plan}"))


def final_state(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, wanted: dict[str, Any]) -> CheckResult:
        if reply.state is None:  # It is not the agent that gives one.
            raise Unavailable(_NO_STATE)
        return listing(_differences(wanted, partial(search, value=plain(reply.state))), most=None)

    def prepare(value: Any) -> dict[str, Any]:
        wanted = _prepare(value, "{orders.A1.status: cancelled}")
        if loose := [path for path in wanted if wanted[path] == {}]:
            fix = f"for an empty one, write `length({loose[0]}): 0`"
            raise InputError(f"any object at `{loose[0]}` would match {{}}", fix)
        return wanted

    return Grader(check, prepare)


def differences_at_paths(wanted: Mapping[str, Any], trace: Any) -> Iterator[str]:
    """Where the trace departs from the wanted values. A wanted null asks for nothing there."""
    return _differences(wanted, partial(search_trace, trace))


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


def unknown_calls(calls: Iterable[ToolCall]) -> str | None:
    """Why these may not be all of the agent's calls, if so."""
    if not (parts := sorted({f"`{part}`" for part in map(unknown_part, calls) if part})):
        return None
    return (
        f"the tool calls are unknown, since {', '.join(parts[:5])} may hide one; "
        "state them in a Reply's `tool_calls`"
    )


def without_evidence(case: GoldenExample, key: str, reason: str) -> CheckResult:
    """A failure for want of evidence, which `must_fail` may not turn into a pass."""
    if key in case.must_fail:
        raise Unavailable(reason)
    return CheckResult(0.0, False, reason)


def _prepare(value: Any, example: str) -> dict[str, Any]:
    value = from_cell(value)
    if not isinstance(value, dict) or not value:
        fix = f"map JMESPaths to the values that they must find, as in {example}"
        raise InputError(f"{quote(value)} names no path, so it checks nothing", fix)
    for path in value:
        require_path(str(path))
    prepared: dict[str, Any] = plain(value)
    return prepared
