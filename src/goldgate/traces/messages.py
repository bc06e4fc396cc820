"""Replies of agents that are built on frameworks, which return messages in place of text."""

from typing import Any

from goldgate.records import Reply, Usage, total_usage
from goldgate.system.files.json import plain
from goldgate.traces.dialects import Message, is_cut_off, read_item, read_message
from goldgate.traces.summary import Summary, only_model
from goldgate.traces.values import as_dict, as_list, as_text, read_usage

_FRAMEWORKS = ("langchain", "openai", "anthropic")


def reply_from_messages(value: Any, asked: Any = None) -> Reply | None:
    """The reply in a list of messages, a LangGraph state, a completion or an Agents SDK result.

    None for any other value, which is then the agent's output as it is.
    """
    if isinstance(value, str):
        return None
    if hasattr(value, "to_input_list") and hasattr(value, "final_output"):
        return _reply_from_run(value, asked)
    if isinstance(value, dict):
        # Plain JSON with a `messages` key may well be the answer itself.
        messages = value.get("messages")
        known = isinstance(messages, list) and any(map(_is_framework_object, messages))
    elif isinstance(value, list | tuple):
        known = bool(value) and (_is_framework_object(value[-1]) or _has_role(value[-1]))
    else:
        known = _is_framework_object(value)
    if not known:
        return None
    trace = plain(value)
    summary = summarize_messages(trace, asked)
    # A LangGraph agent that was asked for structured output answers beside its messages.
    output = as_dict(trace).get("structured_response")
    return summary.fill(Reply(output, trace=trace)) if summary else None


def summarize_messages(trace: Any, asked: Any = None) -> Summary | None:
    """What the agent did since it was `asked`, or else since the last user message.

    Earlier messages are earlier turns. Later ones in the user's role are the agent's own prompts.
    """
    messages = _read_all(trace)
    if not any(message.role == "assistant" for message in messages):
        return None
    users = [at for at, each in enumerate(messages) if each.role == "user"]
    start = max([at for at in users if messages[at].text == asked] or users, default=0)
    said = [message for message in messages[start:] if message.role == "assistant"]
    last = said[-1] if said else Message("assistant")
    # Without a closing answer, as when a tool returns directly, the last message stands for it.
    ended_by_tool = messages[-1].role == "tool" and messages[-1].text
    envelope = as_dict(trace)
    return Summary(
        tool_calls=[call.as_tool_call() for message in said for call in message.calls],
        answer=ended_by_tool or last.text,
        usage=read_usage(envelope.get("usage")) or total_usage(each.usage for each in said),
        model=only_model({message.model for message in said} | {as_text(envelope.get("model"))}),
        reasoning="\n".join(message.reasoning for message in said if message.reasoning) or None,
        truncated=is_cut_off(last.finish) or envelope.get("status") == "incomplete",
    )


def _read_all(trace: Any) -> list[Message]:
    """Every message, or none where one of the items is no message."""
    if isinstance(trace, dict):
        key = "output" if trace.get("object") == "response" else "messages"
        trace = trace.get(key, [trace])
    items = as_list(trace)
    read = [read_message(item) for item in items]
    # Any JSON may have a `type`, so an item without a role counts only in the company of messages.
    if any(read) or any(as_dict(item).get("type") == "function_call" for item in items):
        read = [message or read_item(item) for message, item in zip(read, items, strict=True)]
    return [message for message in read if message] if all(read) else []


def _has_role(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(("role", "type", "choices"))


def _is_framework_object(value: Any) -> bool:
    """By module name, so that none of them has to be installed."""
    return any(kind.__module__.startswith(_FRAMEWORKS) for kind in type(value).__mro__)


def _reply_from_run(result: Any, asked: Any) -> Reply:
    """An OpenAI Agents SDK `RunResult`, whose items carry no usage of their own."""
    spent = result.context_wrapper.usage
    counted = spent.input_tokens or spent.output_tokens
    # A model that is left to the default, or given as an object, may be another one.
    models = {as_text(item.agent.model) for item in result.new_items}
    reply = Reply(
        plain(result.final_output),
        usage=Usage(spent.input_tokens, spent.output_tokens) if counted else None,
        trace=plain(result.to_input_list()),
        model=None if "" in models else only_model(models),
    )
    summary = summarize_messages(reply.trace, asked)
    return summary.fill(reply) if summary else reply
