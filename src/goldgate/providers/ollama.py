"""Ollama's own chat protocol, the only one that sets its context and refuses to cut a prompt."""

from collections.abc import Sequence
from typing import Any

import msgspec

from goldgate.errors import Unavailable
from goldgate.providers.chat import (
    Completion,
    Message,
    Question,
    TokenChoice,
    calls_in,
    inline_image,
    read_completion,
    text_of,
    tokens,
)
from goldgate.records import Usage

PATH = "/api/chat"


def write(question: Question) -> dict[str, Any]:
    options = {
        "temperature": question.temperature,
        "seed": question.seed,
        "num_predict": question.max_tokens,
        "num_ctx": question.num_ctx,
    }
    body: dict[str, Any] = {
        "model": question.model,
        "messages": _messages(question.messages),
        "stream": False,
        # Otherwise a prompt is cut silently: before the reply, or to make room for it.
        "truncate": False,
        "shift": False,
        "options": {name: value for name, value in options.items() if value is not None},
    }
    if question.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in question.tools]
    if question.schema is not None:
        body["format"] = question.schema
    if question.top_logprobs is not None:
        body |= {"logprobs": True, "top_logprobs": question.top_logprobs}
    return body


def read(reply: dict[str, Any]) -> Completion:
    if not isinstance(reply["message"], dict):
        raise TypeError("no message")
    completion = read_completion(reply)
    if "eval_count" in reply or "prompt_eval_count" in reply:
        completion.usage = Usage(tokens(reply, "prompt_eval_count"), tokens(reply, "eval_count"))
    completion.logprobs = msgspec.convert(reply.get("logprobs") or [], list[TokenChoice])
    return completion


def _messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    written = []
    tool_names: dict[str, str] = {}
    for message in messages:
        role = "system" if message["role"] == "developer" else message["role"]
        content = message.get("content")
        each: dict[str, Any] = {"role": role, "content": text_of(content)}
        if isinstance(content, list) and (images := _images(content)):
            each["images"] = images
        if calls := calls_in(message):
            tool_names |= {call.id: call.name for call in calls}
            each["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": call.object}}
                for call in calls
            ]
        if call_id := message.get("tool_call_id"):
            each |= {"tool_call_id": call_id, "tool_name": tool_names.get(call_id, "")}
        written.append(each)
    return written


def _images(parts: list[Any]) -> list[str]:
    images = []
    for part in parts:
        if isinstance(part, str) or "text" in part:
            continue
        if "image_url" not in part or not (image := inline_image(part)):
            raise Unavailable("Ollama takes only text, and images that are base64 `data:` URLs")
        images.append(image[1])
    return images
