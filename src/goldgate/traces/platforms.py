"""Langfuse's observations and LangSmith's runs, as flat spans with the usual attributes."""

import re
from collections.abc import Iterator
from typing import Any

from goldgate.records import Reply
from goldgate.traces.dialects import read_message
from goldgate.traces.values import as_amount, as_dict, as_list, as_text, decoded, first

Fields = dict[str, Any]

LOST_SPANS = "has_lost_spans"
"""A flat span has this field if its record refers to steps that the export does not hold."""

# LangSmith's types of run and Langfuse's of observation, as OpenInference's kinds.
_KINDS = {
    **{kind: kind for kind in ("llm", "tool", "retriever", "embedding", "agent", "chain")},
    **{kind: kind for kind in ("guardrail", "evaluator")},
    "generation": "llm",
    "span": "chain",
    "event": "",
    "prompt": "",
    "parser": "",
}
_COMPLETION_FIELDS = {"text", "type", "generation_info", "generationInfo", "message"}
_MARKS_OF_A_PART = {"role", "type", "toolName", "function", "lc"}
_FIELDS_OF_A_RESPONSE = re.compile(
    r'"(role|choices|candidates|generations|llm_output|tool_?calls?|function_?call|arguments)":',
    re.IGNORECASE,
)
_ANSWERS = ("output", "answer", "response", "result", "text", "content")


def is_platform_record(fields: Fields) -> bool:
    return _is_run(fields) or _is_observation(fields) or _is_langfuse_trace(fields)


def trace_id_of(record: Fields) -> str:
    own = record["id"] if _is_langfuse_trace(record) else None
    return str(first(record, "traceId", "trace_id") or own or "")


def as_flat_spans(records: list[Fields]) -> Iterator[Fields]:
    """Yield a flat span for each of a platform's records."""
    runs: dict[str, Fields] = {}
    for record in records:
        if _is_run(record):
            # LangSmith's clients send a run in two parts, at its start and at its end.
            given = {key: value for key, value in record.items() if value not in (None, {})}
            runs[record["id"]] = runs.get(record["id"], {}) | given
        elif _is_observation(record):
            yield _from_observation(record)
        else:
            yield _from_trace(record)
    parents = {str(run.get("parent_run_id")) for run in runs.values()}
    for id, run in runs.items():
        span = _from_run(run, is_alone=id not in parents and "parent_run_id" not in run)
        children = as_list(first(run, "child_run_ids", "direct_child_run_ids"))
        # A chain's tokens are those of the model calls below it.
        had_steps = run.get("run_type") == "chain" and run.get("total_tokens") and id not in parents
        is_partial = had_steps or any(str(child) not in runs for child in children)
        if is_partial and not span["attributes"].get("gen_ai.output.messages"):
            span[LOST_SPANS] = True
        yield span


def _is_run(fields: Fields) -> bool:
    marked = "run_type" in fields or "dotted_order" in fields
    return marked and isinstance(fields.get("id"), str)


def _is_observation(fields: Fields) -> bool:
    is_timed = "id" in fields and ("startTime" in fields or "start_time" in fields)
    kind = as_text(fields.get("type"))
    return is_timed and kind.isupper() and kind.lower() in _KINDS and "span_id" not in fields


def _is_langfuse_trace(fields: Fields) -> bool:
    """Without its observations, or with their ids alone, a trace does not tell what was done."""
    listed = as_list(fields.get("observations"))
    return bool(listed) and "id" in fields and _is_observation(as_dict(listed[0]))


def _from_trace(trace: Fields) -> Fields:
    attributes = _attributes("chain", unquoted(trace.get("input")), unquoted(trace.get("output")))
    inner = [as_dict(each) for each in trace["observations"]]
    starts = [as_text(first(each, "startTime", "start_time")) for each in inner]
    ends = [as_text(first(each, "endTime", "end_time")) for each in inner]
    times = {"start_time": min(starts), "end_time": max(ends)}
    return _span(trace | times, None, attributes)


def _from_observation(fields: Fields) -> Fields:
    # What came over OpenTelemetry keeps its own attributes in the metadata.
    own = as_dict(decoded(as_dict(decoded(fields.get("metadata"))).get("attributes")))
    kind = "tool" if own.get("ai.operationId") == "ai.toolCall" else _KINDS[fields["type"].lower()]
    attributes = _attributes(kind, unquoted(fields.get("input")), unquoted(fields.get("output")))
    if kind == "llm":
        attributes |= _langfuse_usage(fields)
    elif kind == "tool" and not own:
        attributes["tool.name"] = fields.get("name")
    attributes["gen_ai.request.model"] = first(fields, "model", "provided_model_name")
    error = first(fields, "statusMessage", "status_message") or True
    parent = first(fields, "parentObservationId", "parent_observation_id")
    return _span(fields, parent, own | _given(attributes), fields.get("level") == "ERROR" and error)


def _langfuse_usage(fields: Fields) -> Fields:
    details = decoded(first(fields, "usageDetails", "usage_details")) or fields.get("usage")
    counts = {
        name: as_amount(number) or 0
        for name, number in as_dict(details).items()
        if "cost" not in name.lower()
    }
    # Langfuse's types of usage do not overlap: `input` leaves out `input_cached_tokens`.
    read = sum(number for name, number in counts.items() if "input" in name)
    written = sum(number for name, number in counts.items() if "output" in name)
    older = fields | counts
    read = read or first(older, "inputUsage", "promptTokens", "prompt_tokens")
    written = written or first(older, "outputUsage", "completionTokens", "completion_tokens")
    if not read and not written:
        return {}
    cached = {name: number for name, number in counts.items() if "cache" in name}
    stored = sum(number for name, number in cached.items() if "creat" in name or "writ" in name)
    costs = as_dict(decoded(first(fields, "costDetails", "cost_details"))) | fields
    return {
        "gen_ai.usage.input_tokens": read,
        "gen_ai.usage.output_tokens": written,
        "gen_ai.usage.cache_read.input_tokens": sum(cached.values()) - stored,
        "gen_ai.usage.cache_creation.input_tokens": stored,
        # Langfuse writes 0 for a model whose price it does not know.
        "gen_ai.usage.cost": first(costs, "total", "totalCost", "total_cost") or None,
    }


def _from_run(run: Fields, is_alone: bool) -> Fields:
    kind = _KINDS.get(as_text(run.get("run_type")), "")
    inputs, outputs = decoded(run.get("inputs")), decoded(run.get("outputs"))
    # What is no mapping is wrapped in one.
    input = inputs["input"] if as_dict(inputs).keys() == {"input"} else inputs
    output = outputs["output"] if as_dict(outputs).keys() == {"output"} else outputs
    attributes = _attributes(kind, input, output)
    if kind == "tool":
        attributes["tool.name"] = run.get("name")
    about = as_dict(as_dict(decoded(run.get("extra"))).get("metadata"))
    if kind == "llm" or (kind == "chain" and is_alone):
        usage = as_dict(first(about | as_dict(outputs), "usage_metadata"))
        attributes |= {
            "gen_ai.usage.input_tokens": run.get("prompt_tokens") or usage.get("input_tokens"),
            "gen_ai.usage.output_tokens": run.get("completion_tokens")
            or usage.get("output_tokens"),
            "gen_ai.usage.cost": run.get("total_cost") or None,
            "gen_ai.request.model": about.get("ls_model_name"),
        }
    if kind == "chain" and is_alone:  # An export of root runs: a graph's state tells its steps.
        steps = _since_the_question(as_list(as_dict(output).get("messages")))
        if steps:
            attributes |= {"openinference.span.kind": "llm", "gen_ai.output.messages": steps}
    return _span(run, run.get("parent_run_id"), attributes, run.get("error"))


def _since_the_question(messages: list[Any]) -> list[Any]:
    for at in reversed(range(len(messages))):
        message = read_message(messages[at])
        if message and message.role == "user":
            return messages[at + 1 :]
    return messages


def _span(fields: Fields, parent: Any, attributes: Fields, error: Any = None) -> Fields:
    return {
        "trace_id": trace_id_of(fields),
        "span_id": fields["id"],
        "parent_span_id": parent,
        "name": as_text(fields.get("name")),
        "start_time": first(fields, "start_time", "startTime"),
        "end_time": first(fields, "end_time", "endTime"),
        "attributes": _given(attributes),
        "status": {"code": "ERROR", "message": as_text(error)} if error else None,
    }


def _given(attributes: Fields) -> Fields:
    return {key: value for key, value in attributes.items() if value is not None}


def unquoted(value: Any) -> Any:
    """Decode an input or an output, which Langfuse's exports write as JSON even if it is text."""
    if isinstance(value, str) and value.startswith('"'):
        texts = as_list(decoded(f"[{value}]"))
        if len(texts) == 1:
            value = texts[0]
    return decoded(value)


def _attributes(kind: str, input: Any, output: Any) -> Fields:
    if not kind:
        return {}
    attributes = {"openinference.span.kind": kind, "input.value": input, "output.value": output}
    if kind == "llm":
        prompt = first(input, "messages", "input", "contents") if as_dict(input) else input
        if as_list(prompt) and isinstance(prompt[0], list):
            prompt = prompt[0]  # LangChain sends a batch of one.
        attributes["gen_ai.input.messages"] = as_list(prompt) or None
        attributes["gen_ai.output.messages"] = _said(output) if output else None
    elif kind == "tool":
        attributes["tool.id"] = as_dict(output).get("tool_call_id")
    elif kind == "retriever":
        attributes["gen_ai.retrieval.documents"] = as_dict(output).get("documents", output)
    else:
        attributes["output.value"] = _returned(output)
    return attributes


def _said(output: Any) -> list[Any]:
    """Return a model's output as messages. It may be a response, its parts, or a plain value."""
    fields = as_dict(output)
    if generations := as_list(fields.get("generations")):
        best = as_dict((as_list(generations[0]) or generations)[0])
        if best.get("message"):
            return [best["message"]]
        # A completion model has only a text. A chat model's generation must have its message.
        is_whole = best.keys() <= _COMPLETION_FIELDS and best.get("type") != "ChatGeneration"
        return [{"content": best.get("text")}] if is_whole else []
    if listed := as_list(first(fields, "messages", "output")):
        *earlier, last = _said(listed)
        envelope = {key: fields[key] for key in ("usage", "model") if key in fields}
        return [*earlier, envelope | as_dict(last)]
    if "toolCalls" in fields:  # The Vercel AI SDK's.
        text = first(fields, "content", "text")
        return [{"content": text, "tool_calls": decoded(fields["toolCalls"])}]
    if read_message(output, default_role="assistant"):
        return [output]
    items = [as_dict(each) for each in as_list(output)]
    if items and all(item.keys() & _MARKS_OF_A_PART for item in items):
        return [_as_message(item) for item in items]
    # Structured output is an answer, but a response in a shape that is not known may hold calls.
    message = {"content": Reply(output).text}
    if _may_be_a_response(output):
        message["calls_doubt"] = message["text_doubt"] = (
            "a model's output is cut off or in an unknown shape; record it as a whole message"
        )
    return [message]


def _as_message(item: Fields) -> Fields:
    """Return a message, a part of one or a bare call as a message."""
    if read_message(item):
        return item
    if "type" in item:
        return {"content": [item]}
    return {"tool_calls": [item]}


def _may_be_a_response(output: Any) -> bool:
    if isinstance(output, str):  # Whole JSON has been decoded by now.
        return output.lstrip().startswith(('{"', "[{", "{'"))
    return bool(_FIELDS_OF_A_RESPONSE.search(Reply(output).text))


def _returned(output: Any) -> Any:
    """Return the answer in what a chain gave back, which may be its whole state."""
    fields = as_dict(output)
    messages = as_list(fields.get("messages")) or [output]
    if last := read_message(messages[-1]):
        return last.text
    return as_text(first(fields, *_ANSWERS)) or output
