"""What an agent returned, where that is its framework's or its provider's result, as a Reply.

Objects are known by their module's name and their shape, so that no framework is imported.
"""

import sys
from collections.abc import Iterable
from inspect import ismethod
from typing import Any

from goldgate.errors import AgentFailure
from goldgate.records import Reply
from goldgate.system.files.json import plain
from goldgate.traces.dialects import read_message
from goldgate.traces.messages import has_question, start_of_turn, summarize_messages
from goldgate.traces.summary import CUT_OFF, NO_COUNTS, STATE_THE_CALLS, STATE_THE_TEXT, only_model
from goldgate.traces.usage import read_usage, read_usage_by_call
from goldgate.traces.values import as_dict, as_list, as_text, first

_PACKAGES = tuple(
    f"{name}."
    for name in (
        *("openai", "anthropic", "groq", "botocore", "litellm", "ollama", "mistralai", "cohere"),
        *("google.genai", "google.generativeai", "google.adk", "vertexai", "together", "azure.ai"),
        *("langchain", "langchain_core", "langgraph", "pydantic_ai", "llama_index", "crewai"),
        *("autogen_agentchat", "autogen_core", "smolagents", "dspy", "haystack", "strands", "agno"),
        *("semantic_kernel", "claude_agent_sdk", "huggingface_hub", "httpx", "requests", "aiohttp"),
    )
)
_ONLY_IN_MESSAGES = {"tool_calls", "function_call", "reasoning_content", "refusal", "stop_reason"}
_CHAT_KEEPS_CALLS = (
    "a google-genai chat keeps the calls that it ran out of its response; "
    f"return `chat.get_history()`, or {STATE_THE_CALLS}"
)
_SUB_AGENT_KEEPS_CALLS = (
    "a sub-agent ran inside a tool, and the run's result does not hold its calls; "
    f"{STATE_THE_CALLS}, or trace the run with `otel: true`"
)


def read_result(value: Any, asked: Any = None) -> Reply | None:
    """Return the reply in a framework's result.

    None for a user's own value, which is the output as it is.

    Raises AgentFailure for a framework's object that cannot be read: its dump may hold the
    question, or the right answer among wrong ones, and would pass checks by that.
    """
    if isinstance(value, str):
        return None
    if hasattr(value, "to_input_list") and hasattr(value, "final_output"):
        return _from_agents_sdk(value, asked)
    if _is_framework_object(value):
        if hasattr(value, "new_messages"):
            return _from_pydantic_ai(value, asked)
        if hasattr(value, "interrupts") and hasattr(value, "value"):
            return _from_graph(value, asked)
    # Plain JSON with a `messages` key may well be the answer itself.
    held = as_dict(value).get("messages", value)
    if held == [] and isinstance(value, dict) and _is_graph_state(value, asked):
        raise _unreadable("the state of a graph with no messages")
    items = list(held) if isinstance(held, list | tuple) else [value]
    if len(items) > 1 and all(map(_is_piece, items)):
        raise AgentFailure("it returned a stream's pieces; join them and return the answer")
    # A framework hands out its own objects only once its run has ended.
    is_live = any(map(_is_framework_object, items))
    if is_live or _looks_like_messages(value):
        if reply := _from_messages(plain(value), asked, ended=is_live):
            if _may_follow_hidden_calls(value) and not reply.tool_calls:
                reply.calls_doubt = _CHAT_KEEPS_CALLS
            return reply
        _refuse_any(items)
    if isinstance(value, dict) and ("ResponseMetadata" in value or _is_response(value)):
        raise _unreadable("a provider's response")
    if _opens_like_conversation(value, asked):
        why = "it returned messages that cannot be read, or that have no answer"
        return Reply(plain(value), text_doubt=f"{why}; {STATE_THE_TEXT}")
    return None


def _may_follow_hidden_calls(value: Any) -> bool:
    """Return True for a response that google-genai received without keeping a list of its calls.

    `generate_content` sets that list even where it is empty. A chat runs tools too, and sets none.
    """
    was_received = getattr(value, "sdk_http_response", None) is not None
    return was_received and getattr(value, "automatic_function_calling_history", []) is None


def _opens_like_conversation(value: Any, asked: Any) -> bool:
    """Return True if a list starts with the question or with the assistant, as a message."""
    for item in as_list(value)[:2]:
        message = read_message(item)
        if message and message.role == "system":
            continue
        if not message:
            return False
        return message.role == "assistant" or (message.role == "user" and message.text == asked)
    return False


def _is_graph_state(value: dict[str, Any], asked: Any) -> bool:
    """Tell a state with an empty list of messages from a user's own answer that has such a key."""
    return "langgraph" in sys.modules or len(value) == 1 or asked in value.values()


def _is_piece(item: Any) -> bool:
    if type(item).__name__.endswith("Chunk"):
        return True
    fields = as_dict(item)
    if fields.get("object") == "chat.completion.chunk":
        return True
    return _is_response(fields) and "candidates" in fields


def _from_messages(trace: Any, asked: Any, ended: bool) -> Reply | None:
    summary = summarize_messages(trace, asked, ended=ended)
    if not summary:
        return None
    # A LangGraph agent that was asked for structured output answers beside its messages.
    output = as_dict(trace).get("structured_response")
    return summary.fill(Reply(output, trace=trace, text_doubt=summary.text_doubt))


def _from_graph(output: Any, asked: Any) -> Reply:
    """LangGraph's `version="v2"` wraps the state, which may be a dataclass or a pydantic model."""
    state = plain(output.value)
    if "messages" in as_dict(state):
        if reply := _from_messages(state, asked, ended=True):
            return reply
    elif not output.interrupts:
        return read_result(output.value, asked) or Reply(state)
    raise _unreadable("the state of a graph" + (" that is paused" if output.interrupts else ""))


def _from_pydantic_ai(result: Any, asked: Any) -> Reply:
    if not getattr(result, "is_complete", True):
        raise AgentFailure("it returned a stream that has not ended; return its `get_output()`")
    output = getattr(result, "output", None)
    counts = plain(result.usage() if ismethod(result.usage) else result.usage)
    latest = plain(result.new_messages())
    reply = Reply(
        # A run that waits for approval has no answer but what it said last.
        None if type(output).__name__ == "DeferredToolRequests" else plain(output),
        usage=read_usage(counts),
        trace=latest,
    )
    # The agent may have answered in several runs, as it does to resume after an approval.
    if not has_question(latest, asked):
        everything = plain(result.all_messages())
        reply.trace = everything[start_of_turn(everything, asked) :]
        if len(reply.trace) <= len(latest):
            reply.trace = latest
    if not (summary := summarize_messages(reply.trace, whole=True, ended=True)):
        raise _unreadable(f"a {_name(result)}")
    reply.text_doubt = summary.text_doubt
    responses = sum(as_dict(message).get("kind") == "response" for message in reply.trace)
    if as_dict(counts).get("requests", 0) > responses and summary.tool_calls:
        reply.calls_doubt = _SUB_AGENT_KEEPS_CALLS
    if reply.trace is latest:
        summary.usage = None  # The run's own total has its sub-agents' tokens, and knows of gaps.
    elif not reply.calls_doubt:
        reply.usage = None  # The total may be that of the last run alone.
    return summary.fill(reply)


def _from_agents_sdk(result: Any, asked: Any) -> Reply:
    """An OpenAI Agents SDK `RunResult`, whose items carry no usage of their own."""
    if not getattr(result, "is_complete", True):
        raise AgentFailure("it returned a stream that has not ended; read its events to the end")
    counts = plain(result.context_wrapper.usage)
    usage = read_usage(counts)
    # A model that is left to the default may be any.
    models = [item.agent.model for item in result.new_items]
    names = {as_text(getattr(model, "model", model)) for model in models}
    reply = Reply(
        plain(result.final_output),
        usage=usage if usage and (usage.input_tokens or usage.output_tokens) else None,
        usage_by_call=read_usage_by_call(counts) or (),
        trace=plain(result.to_input_list()),
        model=None if "" in names else only_model(names),
    )
    # A stream that was cancelled is marked complete too.
    has_ended = result.final_output is not None or bool(getattr(result, "interruptions", None))
    summary = summarize_messages(reply.trace, asked, ended=has_ended)
    if not summary:
        return reply
    reply.text_doubt = summary.text_doubt
    if reply.usage and not all(each.usage.total_tokens for each in result.raw_responses):
        reply.usage_doubt = NO_COUNTS
    if _reached_token_limit(result):
        reply.truncated = True
        reply.text_doubt = CUT_OFF
    if any(map(_calls_agent_with_tools, result.new_items)):
        reply.calls_doubt = _SUB_AGENT_KEEPS_CALLS
    return summary.fill(reply)


def _reached_token_limit(result: Any) -> bool:
    """Return True if a run's last response used up its agent's `max_tokens`.

    The Agents SDK drops a chat completion's reason for finishing, so only the count can tell.
    """
    limit = result.last_agent.model_settings.max_tokens
    if not limit or not result.raw_responses:
        return False
    return bool(result.raw_responses[-1].usage.output_tokens == limit)


def _calls_agent_with_tools(item: Any) -> bool:
    """Return True if an item of the Agents SDK calls an `as_tool` agent that can call tools."""
    origin = getattr(item, "tool_origin", None)
    if origin is None or origin.type != "agent_as_tool":
        return False
    name = getattr(item.raw_item, "name", None)
    if name is None:
        return False  # This item is the call's result.
    for tool in item.agent.tools:
        inner = getattr(tool, "_agent_instance", None)
        if inner is not None and tool.name == name:
            return bool(inner.tools or inner.handoffs or inner.mcp_servers or inner.prompt)
    return True


def _looks_like_messages(value: Any) -> bool:
    if isinstance(value, list | tuple):
        last = as_dict(value[-1]) if value else {}
        return not last.keys().isdisjoint(("role", "type", "choices", "parts"))
    fields = as_dict(value)
    said = first(fields, "role", "type") in ("assistant", "ai")
    return _is_response(fields) or (said and not fields.keys().isdisjoint(_ONLY_IN_MESSAGES))


def _is_response(fields: dict[str, Any]) -> bool:
    """Whether a dict is a provider's response, by marks that a user's own answer would not have."""
    choice = as_dict(next(iter(as_list(first(fields, "choices", "candidates"))), None))
    return (
        fields.get("object") in ("chat.completion", "chat.completion.chunk", "text_completion")
        or (fields.get("object") == "response" and bool(fields.keys() & {"output", "status"}))
        or (fields.get("type"), fields.get("role")) == ("message", "assistant")
        or "content" in as_dict(choice.get("message"))
        or "tool_calls" in as_dict(choice.get("message"))
        or "parts" in as_dict(choice.get("content"))
        or "finishReason" in choice
        or fields.keys() >= {"done", "done_reason"}
        or fields.keys() >= {"stopReason", "usage", "metrics"}
        or "promptTokenCount" in as_dict(fields.get("usageMetadata"))
        or ("stopReason" in fields and "message" in as_dict(fields.get("output")))
        or ("done" in fields and "role" in as_dict(fields.get("message")))
    )


def _is_framework_object(value: Any) -> bool:
    return any(map(_is_framework_type, type(value).__mro__))


def _is_framework_type(kind: type) -> bool:
    module = f"{kind.__module__}."
    if module.startswith("agents."):  # Many users have a package of this name too.
        return hasattr(sys.modules.get("agents"), "RunResultStreaming")
    return module.startswith(_PACKAGES)


def _refuse_any(items: Iterable[Any]) -> None:
    """A user's own model stays theirs, even where it derives from a framework's base class."""
    for item in items:
        if _is_framework_type(type(item)):
            raise _unreadable(f"a {_name(item)}")


def _name(value: Any) -> str:
    return f"`{type(value).__module__.partition('.')[0]}` {type(value).__name__}"


def _unreadable(what: str) -> AgentFailure:
    return AgentFailure(
        f"it returned {what}, in which goldgate finds no answer; "
        "return the answer itself, or a Reply with the answer and the tool calls"
    )
