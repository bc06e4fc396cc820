"""Small traces to test with: spans as a flat list, the same in each container, and audits."""

import json

NOW = 1_735_000_000 * 10**9


def span(id, parent=None, start=0, end=None, name="span", events=(), **attributes):
    """Times are in milliseconds. `gen_ai__tool__name` stands for `gen_ai.tool.name`."""
    return {
        "trace_id": "t",
        "span_id": id,
        "parent_span_id": parent,
        "name": name,
        "start_time": NOW + start * 10**6,
        "end_time": NOW + (start + 1 if end is None else end) * 10**6,
        "attributes": {key.replace("__", "."): value for key, value in attributes.items()},
        "events": list(events),
    }


def chat(id, parent=None, start=0, tokens=(10, 5), text=None, calls=(), **more):
    """A gen_ai model call. `calls` are (id, name, arguments)."""
    parts = [{"type": "text", "content": text}] if text else []
    parts += [{"type": "tool_call", "id": i, "name": n, "arguments": a} for i, n, a in calls]
    if parts:
        more["gen_ai__output__messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    more |= {"gen_ai__usage__input_tokens": tokens[0], "gen_ai__usage__output_tokens": tokens[1]}
    return span(id, parent, start, **{"gen_ai__operation__name": "chat"} | more)


def tool(id, parent=None, start=0, tool="search", arguments=None, call_id=None, **more):
    if arguments is not None:
        more["gen_ai__tool__call__arguments"] = json.dumps(arguments)
    if call_id:
        more["gen_ai__tool__call__id"] = call_id
    more |= {"gen_ai__operation__name": "execute_tool", "gen_ai__tool__name": tool}
    return span(id, parent, start, **more)


def _typed(value):
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def _otlp_span(flat):
    return {
        "traceId": flat["trace_id"],
        "spanId": flat["span_id"],
        "parentSpanId": flat["parent_span_id"] or "",
        "name": flat["name"],
        "startTimeUnixNano": str(flat["start_time"]),
        "endTimeUnixNano": str(flat["end_time"]),
        "attributes": [{"key": k, "value": _typed(v)} for k, v in flat["attributes"].items()],
    }


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": [_otlp_span(each) for each in spans]}]}]}


def tempo(spans):
    return {
        "batches": [{"instrumentationLibrarySpans": [{"spans": [_otlp_span(s)]}]} for s in spans]
    }


def jaeger(spans):
    converted = [
        {
            "traceID": flat["trace_id"],
            "spanID": flat["span_id"],
            "operationName": flat["name"],
            "references": [{"refType": "CHILD_OF", "spanID": flat["parent_span_id"]}],
            "startTime": flat["start_time"] // 1000,
            "duration": (flat["end_time"] - flat["start_time"]) // 1000,
            "tags": [{"key": key, "value": value} for key, value in flat["attributes"].items()],
        }
        for flat in spans
    ]
    return {"data": [{"traceID": "t", "spans": converted}], "total": 0, "errors": None}


AUDIT = {
    "version": "prompts-v1",
    "prompts": [
        {"name": "planner", "version": "planner-v1", "resource": "planner.md"},
        {"name": "verifier", "version": "verifier-v1", "resource": "verifier.md"},
    ],
}
RULE = {"id": "evidence", "enabled": True, "default_severity": "error"}
GATEKEEPER = {"rule_set_version": "rules-v1", "rules": [RULE]}


def evaluated(**evaluation):
    """A trace with these fields where the audit checks look by default."""
    return {"diagnosis_session": {"self_evaluation": {"verifier_evaluation": evaluation}}}


WHOLE_RUN = [
    span("root", end=9),
    chat("ask", "root", 1, calls=[("c1", "wipe", {})]),
    tool("run", "root", 3, "wipe", {}, "c1", gen_ai__tool__call__result="gone"),
    chat("say", "root", 5, text="Done."),
]
LAST_RESPONSE = {
    "object": "chat.completion",
    "choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 5},
}
"""This is the second model call of WHOLE_RUN, which shows nothing of the tool before it."""
