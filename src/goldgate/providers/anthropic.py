"""Anthropic's messages protocol."""

from collections.abc import Sequence
from typing import Any

from goldgate.providers.chat import (
    Completion,
    Message,
    Question,
    calls_in,
    image_url,
    inline_image,
    read_completion,
    text_of,
    tokens,
)
from goldgate.providers.schemas import without_limits
from goldgate.records import Usage

PATH = "/messages"
DEFAULT_MAX_TOKENS = 4096  # The protocol requires a limit.
_SYSTEM_ROLES = ("system", "developer")
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def write(question: Question) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": question.model,
        "max_tokens": question.max_tokens or DEFAULT_MAX_TOKENS,
        "messages": _turns(question.messages),
    }
    system = [text_of(m.get("content")) for m in question.messages if m["role"] in _SYSTEM_ROLES]
    if system:
        body["system"] = "\n\n".join(system)
    if question.temperature is not None:
        body["temperature"] = question.temperature
    if question.tools:
        body["tools"] = [
            {
                "name": tool["name"],
                "description": tool.get("description", ""),
                "input_schema": tool.get("parameters") or {"type": "object", "properties": {}},
            }
            for tool in question.tools
        ]
    if question.schema is not None:
        form = {"type": "json_schema", "schema": without_limits(question.schema)}
        body["output_config"] = {"format": form}
    return body


def read(reply: dict[str, Any]) -> Completion:
    blocks = reply["content"] or []
    completion = read_completion(reply)
    thinking = [block for block in blocks if block.get("type", "").endswith("thinking")]
    if completion.tool_calls and thinking:  # They must come back unchanged, with the results.
        completion.message["thinking_blocks"] = thinking
    counts = reply.get("usage") or {}
    fresh, written, cached = (tokens(counts, name) for name in _INPUT_COUNTS)
    usage = Usage(fresh + written + cached, tokens(counts, "output_tokens"), None, cached, written)
    if usage.input_tokens:
        completion.usage = usage
    return completion


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The messages as turns that alternate: the results of parallel calls share one."""
    turns: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] in _SYSTEM_ROLES:
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = _blocks(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks or role == "user":
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        blocks = turn["content"]
        if len(blocks) <= 1 and all(block.keys() == {"type", "text"} for block in blocks):
            turn["content"] = text_of(blocks)
    return turns


def _blocks(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    if message["role"] == "tool":
        call_id = message.get("tool_call_id", "")
        return [{"type": "tool_result", "tool_use_id": call_id, "content": text_of(content)}]
    parts = content if isinstance(content, list) else [content]
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.object}
        for call in calls_in(message)
    ]
    return [*message.get("thinking_blocks", ()), *map(_block, parts), *calls]


def _block(part: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if "image_url" not in part:
        return part
    if image := inline_image(part):
        source = {"type": "base64", "media_type": image[0], "data": image[1]}
        return {"type": "image", "source": source}
    return {"type": "image", "source": {"type": "url", "url": image_url(part)}}
