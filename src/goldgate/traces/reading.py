"""Read a trace of whatever kind, and complete a reply from it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from goldgate.errors import InputError
from goldgate.records import Reply, ToolCall, Usage
from goldgate.suite.paths import leading_names, search
from goldgate.suite.spec import AuditSpec
from goldgate.system.files.json import plain
from goldgate.system.files.text import read_text
from goldgate.traces.atif import as_messages, is_trajectory
from goldgate.traces.calls import read_call
from goldgate.traces.messages import summarize_messages
from goldgate.traces.operations import summarize_spans
from goldgate.traces.spans import Span, is_error_reply, read_spans
from goldgate.traces.summary import Summary
from goldgate.traces.usage import read_usage
from goldgate.traces.values import as_dict, decoded, first

_CONTENT = re.compile(r"\S")
_DEFAULT_PLACES = AuditSpec()
_DEFAULT_ROOT = _DEFAULT_PLACES.prompt_audit.partition(".")[0]


def complete_reply(reply: Reply, places: AuditSpec = _DEFAULT_PLACES, asked: Any = None) -> Reply:
    """Fill in, in place, what the reply to the input `asked` leaves out and its trace tells."""
    if reply.trace is None:
        return reply
    reply.trace = decoded(reply.trace)
    if is_error_reply(reply.trace) and "data" in reply.trace:
        reply.trace = None  # A tracing backend's "not found", saved in the trace's place.
    if summary := summarize(reply.trace, asked=asked):
        summary.fill(reply)
    # Most traces have no audit at the default path, and need no JMESPath to tell.
    may_audit = places != _DEFAULT_PLACES or _DEFAULT_ROOT in as_dict(reply.trace)
    if reply.prompt_audit is None and may_audit:
        reply.prompt_audit = find_object(reply.trace, places.prompt_audit)
    return reply


def find_object(trace: Any, path: str) -> dict[str, Any] | None:
    """Return the object at a JMESPath, also if it is JSON in a text, as in a span's attribute."""
    try:
        found = decoded(search_trace(trace, path))
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


def search_trace(trace: Any, path: str) -> Any:
    """Return the value at a JMESPath into the trace, or into the fields that are read from it.

    The trace's own fields win. Raises ValueError where the path's functions do not fit the values.
    """
    if (leading_names(path) - as_dict(trace).keys()) & {"spans", *Summary.__struct_fields__}:
        trace = with_read_fields(trace, path)
    return search(path, trace)


def with_read_fields(trace: Any, path: str) -> Any:
    """Add the fields that are read from a trace, if the path starts at a name that it lacks."""
    names = leading_names(path) - as_dict(trace).keys()
    if not names:
        return trace
    summary = summarize(trace)
    if summary is None:
        return trace
    read = plain(summary)
    if "spans" in names:
        read["spans"] = [span.described() for span in read_spans(trace)]
    return read | as_dict(trace)


def summarize(trace: Any, earlier: Sequence[Any] = (), asked: Any = None) -> Summary | None:
    """Read a trace of spans, of messages or of plain `tool_calls` and `usage`, or return None.

    `earlier` holds the traces of a session's earlier turns, whose spans are left out.
    """
    try:
        if spans := read_spans(trace):
            return _summarize_turn(spans, earlier) if earlier else summarize_spans(spans)
        if is_trajectory(trace):
            return summarize_messages(as_messages(trace), asked, ended="final_metrics" in trace)
        return summarize_messages(trace, asked) or _summarize_fields(as_dict(trace))
    except RecursionError:
        return None


def _summarize_turn(spans: list[Span], earlier: Sequence[Any]) -> Summary:
    # An id alone will not do: some tracers count their spans from 1 again for each request.
    seen = {span.fingerprint() for trace in earlier for span in read_spans(trace)}
    turn = summarize_spans([span for span in spans if span.fingerprint() not in seen])
    if turn != Summary():
        return turn
    # A turn that needed no model or tool did nothing, if the session shows that they are traced.
    session = summarize_spans(spans)
    calls: list[ToolCall] | None = None if session.tool_calls is None else []
    return Summary(
        tool_calls=calls, usage=session.usage and Usage(), calls_doubt=session.calls_doubt
    )


def _summarize_fields(trace: dict[str, Any]) -> Summary | None:
    """Read a trace of the user's own shape. What it states at its top is taken as complete."""
    usage = read_usage(trace.get("usage"))
    tool_calls = None
    if isinstance(trace.get("tool_calls"), list):
        calls = [read_call(each) for each in trace["tool_calls"]]
        if all(calls):
            tool_calls = [call.as_tool_call() for call in calls if call]
    if tool_calls is None and not usage:
        return None
    return Summary(
        tool_calls=tool_calls,
        answer=first(trace, "answer", "final_answer", "output"),
        usage=usage,
        text_doubt=None,
        calls_doubt=None,
    )


def read_trace_file(path: Path) -> Any:
    """Read a trace saved as JSON, or as several documents in a row, as collectors write them."""
    text = read_text(path)
    decoder = json.JSONDecoder()
    documents, position = [], 0
    try:
        while start := _CONTENT.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        cause = f"not valid JSON: {getattr(error, 'msg', 'it is nested too deep')}"
        fix = "export the trace again, as JSON"
        raise InputError(cause, fix, path, getattr(error, "lineno", None)) from error
    if not documents:
        raise InputError("the trace's file is empty", "export the trace again, as JSON", path)
    return documents[0] if len(documents) == 1 else documents
