"""`trace` and `final_state`: values at JMESPaths into the trace, or the environment's state."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from goldgate.checks.grader import Grader, undecided, whole_calls, whole_text
from goldgate.checks.structured import ABSENT, differences, unmet_paths
from goldgate.checks.values import from_cell, listing, naming_parts, quote
from goldgate.checks.wanted_calls import no_outcome
from goldgate.checks.words import is_misspelling
from goldgate.errors import InputError, Unavailable
from goldgate.records import CheckResult, GoldenExample, Reply
from goldgate.suite.paths import has_parent, leading_names, names_not_found, require_path, search
from goldgate.suite.suite import Suite
from goldgate.system.files.json import plain
from goldgate.traces.reading import complete_reply, with_read_fields
from goldgate.traces.summary import NO_COUNTS
from goldgate.traces.values import as_dict

NO_TRACE = "the reply has no trace: the agent gave none, or none appeared in time"
_NO_STATE = (
    "there is no state to check: the suite's `environment` gives one after the last turn, "
    "if it yields a dict or an object with `state()`"
)
_NO_PARENT = (
    "there is no object or list that could hold it; check its spelling, "
    "or ask for null at the part that should be absent"
)
# A function, a negation, a comparison or an index from the end depends on all that is there.
_DEPENDS_ON_ALL = re.compile(r"[(!<>]|\[-")
# `model_calls` counts only the calls that report their tokens.
_READS_USAGE = re.compile(r"usage|token|cost|model_calls", re.IGNORECASE)


def trace(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, wanted: dict[str, Any]) -> CheckResult:
        if not reply.trace:
            return undecided(NO_TRACE)
        return _compare(wanted, partial(with_read_fields, plain(reply.trace)))

    prepare = partial(_prepare, example="{steps[0].name: plan}")
    return Grader(check, prepare, pass_needs=_evidence_for_pass, failure_needs=_evidence_at_paths)


def final_state(suite: Suite) -> Grader:
    def check(case: GoldenExample, reply: Reply, wanted: dict[str, Any]) -> CheckResult:
        if reply.state is None:  # It is not the agent that gives one.
            raise Unavailable(_NO_STATE)
        state = plain(reply.state)
        return _compare(wanted, lambda path: state)

    prepare = partial(_prepare, example="{orders.A1.status: cancelled}")
    return Grader(check, prepare, failure_needs=None)


def differences_at_paths(wanted: Mapping[str, Any], trace: Any) -> Iterator[str]:
    """Yield where the trace departs from the wanted values, as the `trace` check would say."""
    result = _compare(wanted, partial(with_read_fields, trace))
    if result.reason:
        yield result.reason


def _compare(wanted: Mapping[str, Any], root_of: Callable[[str], Any]) -> CheckResult:
    """Grade each path. `root_of` returns the value that a path starts from."""
    problems: list[str] = []
    doubts: list[str] = []
    unmet: list[str] = []
    for path, value in wanted.items():
        root = root_of(path)
        try:
            found = search(path, root)
            if found is None and value is None and not has_parent(path, root):
                raise ValueError(_NO_PARENT)
        except ValueError as error:
            problems.append(f"{path}: {error}")
            unmet += unmet_paths(value, ABSENT, path)
            continue
        unmet_here = list(unmet_paths(value, found, path))
        unmet += unmet_here
        if found is None and value is not None:
            problems.append(f"{path} is missing; expected {quote(value)}")
        elif unmet_here:
            problems += differences(value, found, path)
        elif _is_met_by_a_gap(path, value):
            doubt = _misspelling_in(path, root)
            if doubt:
                doubts.append(doubt)
                unmet.append(path)
    if doubts and not problems:
        return naming_parts(undecided("; ".join(doubts)), unmet)
    return naming_parts(listing(problems + doubts, most=None), unmet)


def _misspelling_in(path: str, root: Any) -> str | None:
    """Return a doubt if the path finds nothing under a name that is nearly one which is set."""
    for name, others in names_not_found(path, root).items():
        alike = [other for other in others if is_misspelling(name, other)]
        if alike:
            return (
                f"{path}: there is no `{name}`, but `{min(alike)}` is set; check its spelling, "
                f"or if both names are right, ask for false at `contains(keys(..), '{name}')`"
            )
    return None


def _is_met_by_a_gap(path: str, value: Any) -> bool:
    """Return True if the path could find this value only because something is not there."""
    return bool(_DEPENDS_ON_ALL.search(path)) or _asks_for_absence(value)


def _evidence_for_pass(reply: Reply, wanted: dict[str, Any]) -> str | None:
    """Return what is missing for the paths that a gap in the trace could satisfy."""
    exposed = {}
    for path, value in wanted.items():
        if _is_met_by_a_gap(path, value):
            exposed[path] = value
    doubt = _evidence_at_paths(reply, exposed)
    if doubt is None and any("tool_calls" in leading_names(path) for path in wanted):
        # A hidden call moves the others to new indexes, so it puts every such path in doubt.
        doubt = _evidence_at_paths(reply, {"tool_calls": None})
    return doubt


def _asks_for_absence(value: Any) -> bool:
    """Return True for a null, a list or an empty object. Each says that there is nothing more."""
    if isinstance(value, dict) and value:
        return any(_asks_for_absence(item) for item in value.values())
    return value is None or isinstance(value, list | dict)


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
        if _READS_USAGE.search(f"{path} {value}"):
            doubt = doubt or reply.usage_doubt or traced.usage_doubt
        if doubt:
            return doubt
    return _lost_steps(reply, traced)


def _lost_steps(reply: Reply, traced: Reply) -> str | None:
    """Return why the trace may lack steps. A model call that only lacks its counts is no gap."""
    if traced.calls_doubt and traced.usage_doubt:  # A lost span puts both in doubt.
        return traced.usage_doubt
    if reply.usage_doubt in (traced.usage_doubt, NO_COUNTS):
        return None
    return reply.usage_doubt  # This came from outside the trace, as when a wait for it ran out.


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
