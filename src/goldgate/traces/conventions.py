"""What one span means, by OpenTelemetry's gen_ai conventions, OpenInference and their kin."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from goldgate.records import Document, Usage
from goldgate.traces.calls import Call, unknown_call
from goldgate.traces.dialects import Message, read_message
from goldgate.traces.results import Result, read_document, read_result
from goldgate.traces.spans import Span
from goldgate.traces.usage import add_cached_tokens, count, usage_of
from goldgate.traces.values import as_dict, as_list, as_text, decoded, first

Kind = Literal["model", "tool", "agent", "aside", "other"]
"""An `aside`, such as a guardrail or a retriever, may ask a model but gives no answer."""

_KINDS: dict[Kind, tuple[str, ...]] = {
    "model": ("chat", "text_completion", "completion", "generate_content", "llm"),
    "tool": ("execute_tool", "tool"),
    "agent": ("invoke_agent", "invoke_workflow", "agent", "chain", "workflow"),
    "aside": ("retrieval", "retriever", "reranker", "guardrail", "evaluator", "decision"),
    "other": ("embeddings", "embedding", "create_agent"),
}
# The Vercel AI SDK's, by the last word of `ai.operationId`.
_VERCEL_KINDS: dict[str, Kind] = {
    "toolcall": "tool",
    **dict.fromkeys(("dogenerate", "dostream"), "model"),
    **dict.fromkeys(("generatetext", "streamtext", "generateobject", "streamobject"), "agent"),
    **dict.fromkeys(("embed", "embedmany", "doembed"), "other"),
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names} | _VERCEL_KINDS
_KIND_KEYS = (
    "ai.operationId",
    "gen_ai.operation.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "llm.request.type",
)
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "gen_ai.aggregated_usage.input_tokens",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
)
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "gen_ai.aggregated_usage.output_tokens",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
_COUNTS = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.")
_THOUGHT_TOKENS = (
    "gen_ai.usage.reasoning.output_tokens",
    "llm.token_count.completion_details.reasoning",
    "ai.usage.reasoningTokens",
)
_TOTAL_TOKENS = (
    "gen_ai.usage.total_tokens",
    "llm.token_count.total",
    "llm.usage.total_tokens",
    "ai.usage.totalTokens",
)
_COST = ("llm.cost.total", "gen_ai.usage.cost", "operation.cost")
_MODEL = (
    "gen_ai.response.model",
    "llm.response.model_name",
    "llm.model_name",
    "gen_ai.request.model",
    "ai.model.id",
)
_FINISH = (
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "llm.finish_reason",
    "ai.response.finishReason",
)
_NAMES_A_TOOL = ("gen_ai.tool.name", "tool.name", "tool_name", "mcp.tool.name", "ai.toolCall.name")
_TOOL_NAME = (*_NAMES_A_TOOL, "traceloop.entity.name")
_TOOL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "input.value",
    "traceloop.entity.input",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "output.value",
    "traceloop.entity.output",
)
# Tool spans that stand for no call of their own: Google ADK's for a batch of parallel calls, and
# OpenInference's for a handoff, which the model's output already lists under its real name.
_NO_CALL = re.compile(r"\(merged( tools)?\)$|handoff to ")
_NAMESPACES = (
    *("gen_ai", "ai", "llm", "openinference", "tool", "input", "output"),
    *("retrieval", "reranker"),
)


@dataclass(slots=True, eq=False)
class Operation:
    """A span, with what it says of the agent's work."""

    span: Span
    kind: Kind
    call: Call | None = None
    """The call that a tool span ran."""
    message: Message | None = None
    """What a model or an agent said."""
    result: Any = None
    """An agent's or a chain's return value."""
    usage: Usage | None = None
    thought_tokens: int = 0
    """Those that `usage` leaves out of its output, as spans of Gemini's calls often do."""
    model: str = ""
    finish: str = ""
    response_id: str = ""
    documents: list[Document] | None = None
    """What a retriever found, or what a reranker kept."""
    reranks: bool = False
    parent: "Operation | None" = None


def read_operation(span: Span) -> Operation:
    fields = flat_attributes(span)
    kind = stated_kind(span, fields)
    if kind == "tool":
        return Operation(span, "tool", call=_tool_call(span, fields))
    if kind == "other":
        return Operation(span, kind)
    message = _output_message(span, fields)
    counts = first(fields, *_INPUT_TOKENS), first(fields, *_OUTPUT_TOKENS)
    if counts == (None, None):  # A bare total still counts against a budget.
        counts = first(fields, *_TOTAL_TOKENS), None
    usage = usage_of(*counts, first(fields, *_COST)) or (message.usage if message else None)
    stated = message.usage if message else None
    if usage and usage is not stated:
        if stated:
            usage.cached_input_tokens = stated.cached_input_tokens
            usage.cache_write_tokens = stated.cache_write_tokens
        named = {key: value for key, value in fields.items() if key.startswith(_COUNTS)}
        add_cached_tokens(usage, named, count(fields, *_TOTAL_TOKENS))
    reasons = decoded(first(fields, *_FINISH))
    reason = as_text(reasons[0] if as_list(reasons) else reasons)
    return Operation(
        span,
        kind or ("model" if message or usage else "other"),
        message=message,
        result=decoded(first(fields, "final_result", "output.value")),
        usage=usage,
        thought_tokens=_uncounted_thoughts(fields, usage, stated) if usage else 0,
        model=as_text(first(fields, *_MODEL)),
        finish=reason or (message.finish if message else ""),
        response_id=as_text(fields.get("gen_ai.response.id")),
        documents=_documents(fields) if kind == "aside" else None,
        reranks=kind == "aside" and "reranker" in _kind_names(fields),
    )


def stated_kind(span: Span, fields: dict[str, Any]) -> Kind | None:
    kind = next((_KIND_OF[name] for name in _kind_names(fields) if name in _KIND_OF), None)
    return "tool" if kind is None and _runs_tool(span, fields) else kind


def _kind_names(fields: dict[str, Any]) -> list[str]:
    return [as_text(fields[key]).lower().rpartition(".")[2] for key in _KIND_KEYS if key in fields]


def results_shown_to(span: Span) -> list[Result]:
    """The tools' results in a model call's prompt. Some traces have them nowhere else."""
    messages = (read_message(item) for items in _prompts(span) for item in items)
    return [result for each in messages if each for result in each.results]


def messages_shown_to(span: Span) -> list[Message]:
    """A model call's prompt, or an agent's input."""
    readings = ([*filter(None, map(read_message, items))] for items in _prompts(span))
    return next((each for each in readings if any(message.text for message in each)), [])


def _prompts(span: Span) -> list[list[Any]]:
    """The prompt by each convention. One span may follow several."""
    fields = flat_attributes(span)
    request = as_dict(decoded(fields.get("gcp.vertex.agent.llm_request")))
    told = [
        {"role": name.split(".")[1]} | event | {"tool_call_id": event.get("id")}
        for name, event in span.events
        if name.startswith("gen_ai.") and name.endswith(".message")
    ]
    return [
        as_list(decoded(first(fields, "gen_ai.input.messages", "ai.prompt.messages"))),
        as_list(request.get("contents")),
        _openinference_messages(fields, "llm.input_messages"),
        _indexed_messages(fields, "gen_ai.prompt"),
        told,
    ]


def _documents(fields: dict[str, Any]) -> list[Document] | None:
    listed = decoded(fields.get("gen_ai.retrieval.documents"))
    for name in ("reranker.output_documents", "retrieval.documents"):
        listed = listed or [_under(each, "document") for each in _numbered(fields, name)]
    return [*map(read_document, as_list(listed))] or None


def _uncounted_thoughts(fields: dict[str, Any], usage: Usage, stated: Usage | None) -> int:
    if stated and stated.output_tokens > usage.output_tokens:
        return stated.output_tokens - usage.output_tokens
    thoughts = count(fields, *_THOUGHT_TOKENS)
    rest = count(fields, *_TOTAL_TOKENS) - usage.input_tokens - usage.output_tokens
    return thoughts if thoughts == rest or thoughts > usage.output_tokens else 0


def flat_attributes(span: Span) -> dict[str, Any]:
    """The attributes by dotted name. Some exports nest them, and some put them in an event."""
    fields: dict[str, Any] = {}
    for _, event in span.events:
        fields |= {key: value for key, value in event.items() if key.startswith("gen_ai.")}
    fields |= span.attributes
    waiting = [name for name in _NAMESPACES if name in fields]
    while waiting:
        name = waiting.pop()
        value = fields[name]
        for key, item in enumerate(value) if isinstance(value, list) else as_dict(value).items():
            if (dotted := f"{name}.{key}") not in fields:
                fields[dotted] = item
                waiting.append(dotted)
    return fields


def _runs_tool(span: Span, fields: dict[str, Any]) -> bool:
    named = bool(first(fields, *_NAMES_A_TOOL))
    return named or span.name.startswith("execute_tool ") or span.name == "ai.toolCall"


def _tool_call(span: Span, fields: dict[str, Any]) -> Call | None:
    name = as_text(first(fields, *_TOOL_NAME)) or span.name.removeprefix("execute_tool ")
    if name in ("", "execute_tool", "ai.toolCall"):
        return unknown_call("a tool's span with no name")
    if _NO_CALL.match(name):
        return None
    events = dict(span.events)
    given = first(fields, *_TOOL_ARGUMENTS)
    arguments = decoded(
        events.get("gen_ai.tool.message", {}).get("content") if given is None else given
    )
    # Decorators that trace a Python function record the call's `args` and `kwargs`.
    if isinstance(as_dict(arguments).get("kwargs"), dict) and not arguments.get("args"):
        arguments = as_dict(arguments.get("inputs")) or arguments["kwargs"]
    call = Call(name, arguments, as_text(first(fields, *_TOOL_ID)))
    given = next((fields[key] for key in _TOOL_RESULT if fields.get(key) is not None), None)
    given = events.get("gen_ai.choice", {}).get("message") if given is None else given
    raised = events.get("exception", {})
    if (
        fields.get("otel.status_code") == "ERROR"
        or fields.get("error") is True
        or (fields.get("error.type") or fields.get("tool.status") == "error")
    ):
        said = first(fields | raised, "otel.status_description", "exception.message")
        read_result({"content": said or given or fields.get("error.type")}, True).settle(call)
    elif given is not None:
        read_result({"content": given}).settle(call)
    return call


def _output_message(span: Span, fields: dict[str, Any]) -> Message | None:
    choices = [event for name, event in span.events if name == "gen_ai.choice"]
    for value in (
        decoded(fields.get("gen_ai.output.messages")),
        _openinference_messages(fields, "llm.output_messages"),
        _indexed_messages(fields, "gen_ai.completion"),
        decoded(fields.get("gcp.vertex.agent.llm_response")),
        [_choice(event) for event in choices[:1]],
        decoded(fields.get("gen_ai.completion")),
        {"content": fields.get("llm.choices.0.completion.text")},
        {
            "content": first(fields, "ai.response.text", "ai.response.object", "ai.result.text"),
            "tool_calls": decoded(
                first(
                    fields,
                    "ai.response.toolCalls",
                    "ai.result.toolCalls",
                    "gen_ai.response.tool_calls",
                )
            ),
        },
    ):
        if not value or (isinstance(value, dict) and not any(value.values())):
            continue  # A span follows few of the conventions, and reading is slow.
        items = value if isinstance(value, list) else [value]
        read = [read_message(item, default_role="assistant") for item in items]
        said = [each for each in read if each and each.role == "assistant"]
        if any(each.text or each.calls for each in said):
            return _joined(said)
    return None


def _joined(messages: list[Message]) -> Message:
    """The items of one response as one message: every call, and the last text."""
    joined = messages[-1]
    joined.calls = [call for message in messages for call in message.calls]
    joined.text = next((each.text for each in reversed(messages) if each.text), "")
    return joined


def _choice(event: dict[str, Any]) -> dict[str, Any]:
    message = decoded(event.get("message", event))
    return event | {"message": message if isinstance(message, dict) else {"content": message}}


def _indexed_messages(fields: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    return [
        message | {"tool_calls": [_under(call, "function") | call for call in calls]}
        for message in _numbered(fields, prefix)
        for calls in [_numbered(message, "tool_calls")]
    ]


def _openinference_messages(fields: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    messages = []
    for entry in _numbered(fields, prefix):
        message = _under(entry, "message")
        parts = [_under(part, "message_content") for part in _numbered(message, "contents")]
        calls = [_under(call, "tool_call") for call in _numbered(message, "tool_calls")]
        listed = [call | _under(call, "function") for call in calls]
        if not listed and (name := message.get("function_call_name")):
            listed = [{"name": name, "arguments": message.get("function_call_arguments_json")}]
        content = message.get("content") or parts
        messages.append(message | {"content": content, "tool_calls": listed})
    return messages


def _under(fields: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The fields whose names start with `prefix.`, without it."""
    prefix += "."
    return {key[len(prefix) :]: value for key, value in fields.items() if key.startswith(prefix)}


def _numbered(fields: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened to `prefix.0.name`, `prefix.1.name` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in _under(fields, prefix).items():
        number, _, name = key.partition(".")
        if number.isdecimal() and len(number) < 10 and name:
            items.setdefault(int(number), {})[name] = value
    return [items[number] for number in sorted(items)]
