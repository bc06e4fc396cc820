"""What one span means, by OpenTelemetry's gen_ai conventions, OpenInference and their kin."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from goldgate.records import Document, Usage
from goldgate.traces.calls import Call, read_arguments
from goldgate.traces.dialects import Message, read_message
from goldgate.traces.endings import wants_tools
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
    "anthropic.message.stop_reason",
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
    "anthropic.tool_result.content",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "output.value",
    "traceloop.entity.output",
)
# Tool spans that stand for no call of their own: Google ADK's for a batch of parallel calls, and
# OpenInference's for a handoff, which the model's output already lists under its real name.
_NO_CALL = re.compile(r"\(merged( tools)?\)$|handoff to ")
# Frameworks raise these to hand over or to pause, and their tracers record them as errors.
_CONTROL_FLOW = re.compile(
    r"([\w.]+\.)?(ParentCommand|GraphInterrupt|NodeInterrupt|GraphBubbleUp"
    r"|CallDeferred|ApprovalRequired)\b"
)
# What tracers write in the place of content that they were told to hide.
_HIDDEN = re.compile(r"__REDACTED__|[<\[](redacted|hidden|masked|elided)[>\]]", re.IGNORECASE)
_NAMESPACES = (
    *("gen_ai", "ai", "llm", "openinference", "tool", "input", "output"),
    *("retrieval", "reranker"),
)


@dataclass(slots=True, eq=False)
class Operation:
    """A span, with what it says of the agent's work."""

    span: Span
    kind: Kind
    is_recognised: bool = True
    """This is False for a span that follows no convention which is read here."""
    is_step: bool = False
    """This is True for a chain, which may be a whole run or only one step of it."""
    failed: bool = False
    call: Call | None = None
    """This is the call that a tool span ran. Its name is empty if the span does not give one."""
    names_its_tool: bool = False
    """This is False where the call's name is only the name of the span."""
    message: Message | None = None
    """This is what a model or an agent said. It is None if the span did not record that."""
    earlier_texts: list[str] = field(default_factory=list)
    """These are the texts of the same response that come before the message's own."""
    awaits_tools: bool = False
    """This is True if the model stopped so that the agent could run tools for it."""
    result: Any = None
    """This is an agent's or a chain's return value."""
    usage: Usage | None = None
    thought_tokens: int = 0
    """These are tokens that `usage` leaves out of its output, as spans of Gemini often do."""
    model: str = ""
    finish: str = ""
    response_id: str = ""
    documents: list[Document] | None = None
    """These are what a retriever found, or what a reranker kept."""
    reranks: bool = False
    parent: "Operation | None" = None

    @property
    def requests(self) -> list[Call]:
        """Return the calls that the span's message asks for."""
        return self.message.calls if self.message else []

    @property
    def text(self) -> str:
        return self.message.text if self.message else ""

    @property
    def tokens(self) -> tuple[int, int]:
        if not self.usage:
            return 0, 0
        return self.usage.input_tokens, self.usage.output_tokens


def read_operation(span: Span) -> Operation:
    fields = flat_attributes(span)
    kind = stated_kind(span, fields)
    if kind == "tool":
        is_named = first(fields, *_TOOL_NAME) is not None
        return Operation(span, kind, call=_tool_call(span, fields), names_its_tool=is_named)
    if kind == "other":
        return Operation(span, kind)
    reasons = decoded(first(fields, *_FINISH))
    operation = Operation(
        span,
        kind or "model",
        is_step="chain" in _kind_names(fields),
        failed=_has_failed(fields),
        result=decoded(_shown(first(fields, "final_result", "output.value"))),
        model=as_text(first(fields, *_MODEL)),
        finish=as_text(reasons[0] if as_list(reasons) else reasons),
        response_id=as_text(fields.get("gen_ai.response.id")),
    )
    _read_output(operation, fields)
    _read_usage(operation, fields)
    if kind is None and not operation.message and not operation.usage:
        operation.kind, operation.is_recognised = "other", False
    if kind == "aside":
        operation.documents = _documents(fields)
        operation.reranks = "reranker" in _kind_names(fields)
    return operation


def stated_kind(span: Span, fields: dict[str, Any]) -> Kind | None:
    for name in _kind_names(fields):
        if name in _KIND_OF:
            return _KIND_OF[name]
    return "tool" if _runs_tool(span, fields) else None


def _kind_names(fields: dict[str, Any]) -> list[str]:
    return [as_text(fields[key]).lower().rpartition(".")[2] for key in _KIND_KEYS if key in fields]


def _shown(value: Any) -> Any:
    """Return the value, or None if it only marks the place of content that was hidden."""
    if isinstance(value, str) and _HIDDEN.fullmatch(value):
        return None
    return value


def _has_failed(fields: dict[str, Any]) -> bool:
    if fields.get("otel.status_code") == "ERROR" or fields.get("error") is True:
        return True
    return bool(fields.get("error.type")) or fields.get("tool.status") == "error"


def _read_usage(operation: Operation, fields: dict[str, Any]) -> None:
    in_message = operation.message.usage if operation.message else None
    read, written = first(fields, *_INPUT_TOKENS), first(fields, *_OUTPUT_TOKENS)
    if read is None and written is None:  # A bare total still counts against a budget.
        read = first(fields, *_TOTAL_TOKENS)
    usage = usage_of(read, written, first(fields, *_COST))
    if usage:
        if in_message:
            usage.cached_input_tokens = in_message.cached_input_tokens
            usage.cache_write_tokens = in_message.cache_write_tokens
        counts = {key: value for key, value in fields.items() if key.startswith(_COUNTS)}
        add_cached_tokens(usage, counts, count(fields, *_TOTAL_TOKENS))
    operation.usage = usage or in_message
    if operation.usage:
        operation.thought_tokens = _uncounted_thoughts(fields, operation.usage, in_message)


def results_shown_to(span: Span) -> list[Result]:
    """Return the tools' results in a model call's prompt. Some traces have them nowhere else."""
    messages = (read_message(item) for prompt in _prompts(span) for item in prompt)
    return [result for message in messages if message for result in message.results]


def messages_shown_to(span: Span) -> list[Message]:
    """Return a model call's prompt, or an agent's input."""
    for prompt in _prompts(span):
        read = [read_message(item) for item in prompt]
        messages = [message for message in read if message]
        if any(message.text for message in messages):
            return messages
    return []


def steps_shown_to(span: Span) -> list[Message]:
    """Return the messages of a model call's prompt that follow the user's last one.

    They repeat what the agent has done in this turn so far, so they can reveal a lost span.
    """
    for prompt in _prompts(span):
        steps: list[Message] = []
        for item in reversed(prompt):
            message = read_message(item)
            if message and message.role == "user":
                break
            if message:
                steps.append(message)
        if steps:
            return steps[::-1]
    return []


def _prompts(span: Span) -> list[list[Any]]:
    """Return the prompt by each convention. One span may follow several."""
    fields = flat_attributes(span)
    request = as_dict(decoded(fields.get("gcp.vertex.agent.llm_request")))
    in_events = [
        {"role": name.split(".")[1]} | event | {"tool_call_id": event.get("id")}
        for name, event in span.events
        if name.startswith("gen_ai.") and name.endswith(".message")
    ]
    return [
        as_list(decoded(first(fields, "gen_ai.input.messages", "ai.prompt.messages"))),
        as_list(request.get("contents")),
        _openinference_messages(fields, "llm.input_messages"),
        _indexed_messages(fields, "gen_ai.prompt"),
        in_events,
    ]


def _documents(fields: dict[str, Any]) -> list[Document] | None:
    listed = decoded(fields.get("gen_ai.retrieval.documents"))
    for name in ("reranker.output_documents", "retrieval.documents"):
        listed = listed or [_under(each, "document") for each in _numbered(fields, name)]
    return [read_document(each) for each in as_list(listed)] or None


def _uncounted_thoughts(fields: dict[str, Any], usage: Usage, stated: Usage | None) -> int:
    if stated and stated.output_tokens > usage.output_tokens:
        return stated.output_tokens - usage.output_tokens
    thoughts = count(fields, *_THOUGHT_TOKENS)
    rest = count(fields, *_TOTAL_TOKENS) - usage.input_tokens - usage.output_tokens
    return thoughts if thoughts == rest or thoughts > usage.output_tokens else 0


def flat_attributes(span: Span) -> dict[str, Any]:
    """Return the attributes by dotted name. Some exports nest them, or put them in an event."""
    fields: dict[str, Any] = {}
    for _, event in span.events:
        fields |= {key: value for key, value in event.items() if key.startswith("gen_ai.")}
    fields |= span.attributes
    waiting = [name for name in _NAMESPACES if name in fields]
    while waiting:
        name = waiting.pop()
        value = fields[name]
        inner = dict(enumerate(value)) if isinstance(value, list) else as_dict(value)
        for key, item in inner.items():
            dotted = f"{name}.{key}"
            if dotted not in fields:
                fields[dotted] = item
                waiting.append(dotted)
    return fields


def _runs_tool(span: Span, fields: dict[str, Any]) -> bool:
    named = bool(first(fields, *_NAMES_A_TOOL))
    return named or span.name.startswith("execute_tool ") or span.name == "ai.toolCall"


def _tool_call(span: Span, fields: dict[str, Any]) -> Call | None:
    name = as_text(first(fields, *_TOOL_NAME)) or span.name.removeprefix("execute_tool ")
    if _NO_CALL.match(name):
        return None
    if name in ("execute_tool", "ai.toolCall"):
        name = ""
    call = Call(name, id=as_text(first(fields, *_TOOL_ID)))
    events = dict(span.events)
    arguments = first(fields, *_TOOL_ARGUMENTS)
    if arguments is None:
        arguments = events.get("gen_ai.tool.message", {}).get("content")
    result = next((fields[key] for key in _TOOL_RESULT if fields.get(key) is not None), None)
    if result is None:
        result = events.get("gen_ai.choice", {}).get("message")
    if fields.get("gcp.vertex.agent.tool_response") == "{}" and arguments == "{}":
        arguments = result = None  # This is how Google ADK hides them.
    _set_arguments(call, _shown(arguments))
    _set_outcome(call, _shown(result), fields | events.get("exception", {}))
    return call


def _set_arguments(call: Call, recorded: Any) -> None:
    call.arguments, call.arguments_doubt = read_arguments(recorded)
    # Decorators that trace a Python function record the call's `args` and `kwargs`.
    wrapper = as_dict(call.arguments)
    if not isinstance(wrapper.get("kwargs"), dict):
        return
    if wrapper.get("args"):
        call.arguments_doubt = "they were recorded by position; pass them to the tool by name"
    else:
        call.arguments = as_dict(wrapper.get("inputs")) or wrapper["kwargs"]


def _set_outcome(call: Call, result: Any, fields: dict[str, Any]) -> None:
    if not _has_failed(fields):
        if result is not None:
            read_result({"content": result}).settle(call)
        return
    raised = first(fields, "exception.type", "error.type", "otel.status_description")
    if _CONTROL_FLOW.match(as_text(raised)):
        read_result({"content": result}).settle(call)
    else:
        description = first(fields, "otel.status_description", "exception.message")
        error = description or result or fields.get("error.type")
        read_result({"content": error}, failed=True).settle(call)


def _read_output(operation: Operation, fields: dict[str, Any]) -> None:
    """Set the operation's message from the first convention in which the span says something."""
    for items in _outputs(operation.span, fields):
        read = [read_message(item, default_role="assistant") for item in items]
        said = [each for each in read if each and each.role == "assistant"]
        # A tracer that hides content may still list the parts, which shows that none is a call.
        lists_parts = any(as_dict(item).get("parts") for item in items)
        if not any(each.text or each.calls or lists_parts for each in said):
            continue
        texts = [text for each in said for text in (each.commentary, each.text) if text]
        message = operation.message = _joined(said)
        operation.earlier_texts = [text for text in texts if text != message.text]
        if not all(read):
            message.calls_doubt = message.text_doubt = (
                "a part of a model's output cannot be read; record it as a message"
            )
        if not (texts or message.calls) or _HIDDEN.search("".join(texts)):
            message.text_doubt = "a model's text is hidden; turn on content capture"
        operation.finish = operation.finish or message.finish
        results = sum(len(each.results) for each in read if each)
        operation.awaits_tools = sum(not call.has_outcome for call in message.calls) > results
        break
    operation.awaits_tools = operation.awaits_tools or wants_tools(operation.finish)


def _outputs(span: Span, fields: dict[str, Any]) -> Iterator[list[Any]]:
    """Yield the span's output messages by each convention that it follows."""
    choices = [event for name, event in span.events if name == "gen_ai.choice"]
    calls = first(
        fields, "ai.response.toolCalls", "ai.result.toolCalls", "gen_ai.response.tool_calls"
    )
    text = first(fields, "ai.response.text", "ai.response.object", "ai.result.text")
    for output in (
        decoded(fields.get("gen_ai.output.messages")),
        _openinference_messages(fields, "llm.output_messages"),
        _indexed_messages(fields, "gen_ai.completion"),
        decoded(fields.get("gcp.vertex.agent.llm_response")),
        [_choice(event) for event in choices],
        decoded(fields.get("gen_ai.completion")),
        {"content": _shown(fields.get("llm.choices.0.completion.text"))},
        {"content": _shown(text), "tool_calls": decoded(calls)},
    ):
        if as_list(output):
            yield as_list(output)
        elif any(as_dict(output).values()):
            yield [output]


def _joined(messages: list[Message]) -> Message:
    """Join the items of one response into a message with every call and doubt and the last text."""
    joined = messages[-1]
    for earlier in reversed(messages[:-1]):
        joined.text = joined.text or earlier.text
        joined.text_doubt = joined.text_doubt or earlier.text_doubt
        joined.calls_doubt = joined.calls_doubt or earlier.calls_doubt
    joined.calls = [call for message in messages for call in message.calls]
    return joined


def _choice(event: dict[str, Any]) -> dict[str, Any]:
    message = decoded(event.get("message", event))
    if not isinstance(message, dict):
        message = {"content": message}
    return event | {"message": message}


def _indexed_messages(fields: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    messages = []
    for message in _numbered(fields, prefix):
        calls = [_under(call, "function") | call for call in _numbered(message, "tool_calls")]
        if legacy_call := _under(message, "function_call"):
            calls.append(legacy_call)
        unread = _without(message, "tool_calls", "function_call")
        messages.append(unread | {"tool_calls": calls or decoded(message.get("tool_calls"))})
    return messages


def _openinference_messages(fields: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    messages = []
    for entry in _numbered(fields, prefix):
        message = _under(entry, "message")
        parts = [_under(part, "message_content") for part in _numbered(message, "contents")]
        listed = [_under(call, "tool_call") or call for call in _numbered(message, "tool_calls")]
        calls = [call | _under(call, "function") for call in listed]
        if not calls and (name := message.get("function_call_name")):
            calls = [{"name": name, "arguments": message.get("function_call_arguments_json")}]
        for call in calls:
            call["arguments"] = _shown(call.get("arguments"))
        # Some instrumentors repeat each call among the parts.
        if calls:
            parts = [part for part in parts if part.get("type") != "tool_use"]
        known = ("contents", "tool_calls", "function_call_name", "function_call_arguments_json")
        unread = _without(entry, "message") | _without(message, *known)
        messages.append(unread | {"content": message.get("content") or parts, "tool_calls": calls})
    return messages


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    """Return the fields that are none of these, and are under none of them."""
    return {key: value for key, value in fields.items() if key.partition(".")[0] not in names}


def _under(fields: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the fields whose names start with `prefix.`, without it."""
    prefix += "."
    return {key[len(prefix) :]: value for key, value in fields.items() if key.startswith(prefix)}


def _numbered(fields: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Return the list that was flattened to `prefix.0.name`, `prefix.1.name` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in _under(fields, prefix).items():
        number, _, name = key.partition(".")
        if number.isdecimal() and len(number) < 10 and name:
            items.setdefault(int(number), {})[name] = value
    return [items[number] for number in sorted(items)]
