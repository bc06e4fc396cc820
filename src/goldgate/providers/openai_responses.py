"""OpenAI's Responses API, which its reasoning models need for tools."""

from collections.abc import Iterator, Mapping
from typing import Any

from goldgate.providers.chat import (
    Completion,
    Message,
    Question,
    calls_in,
    image_url,
    read_completion,
    text_of,
)
from goldgate.providers.openai_chat import read_usage, schema_format

PATH = "/responses"


def write(question: Question) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": question.model,
        "input": [item for message in question.messages for item in _items(message)],
        "store": False,  # As with chat completions, the provider keeps no copy of a case.
    }
    if question.temperature is not None:
        body["temperature"] = question.temperature
    if question.max_tokens is not None:
        body["max_output_tokens"] = question.max_tokens
    if question.tools:
        # Unlike chat completions, it would hold a tool to strict mode unless told otherwise.
        unstated = {"type": "function", "strict": False, "parameters": None}
        body["tools"] = [unstated | dict(tool) for tool in question.tools]
        body["include"] = ["reasoning.encrypted_content"]
    if question.schema is not None:
        body["text"] = {"format": {"type": "json_schema", **schema_format(question.schema)}}
    return body


def translate(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Fields that were written for chat completions, as this protocol has them."""
    for name, value in fields.items():
        match name, value:
            case "reasoning_effort", _:
                yield "reasoning", {"effort": value}
            case "verbosity", _:
                yield "text", {"verbosity": value}
            case "max_tokens" | "max_completion_tokens", _:
                yield "max_output_tokens", value
            case "response_format", {"json_schema": dict(form)}:
                yield "text", {"format": {"type": "json_schema", **form}}
            case "response_format", _:
                yield "text", {"format": value}
            case "tool_choice", {"function": dict(function)}:
                yield name, {"type": "function", **function}
            case _:
                yield name, value


def read(reply: dict[str, Any]) -> Completion:
    items, status = reply["output"], reply.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        raise ValueError(status)
    completion = read_completion(reply)
    if completion.tool_calls:  # Reasoning must come back unchanged, with the results.
        completion.message["response_items"] = items
    completion.usage = read_usage(reply.get("usage") or {})
    return completion


def _items(message: Message) -> Iterator[dict[str, Any]]:
    role, content = message["role"], message.get("content")
    if "response_items" in message:
        yield from message["response_items"]
    elif role == "tool":
        call_id = message.get("tool_call_id", "")
        yield {"type": "function_call_output", "call_id": call_id, "output": text_of(content)}
    elif role == "assistant":
        if text := text_of(content):
            yield {"role": role, "content": text}
        for call in calls_in(message):
            yield {"type": "function_call", "call_id": call.id, **call.as_openai()["function"]}
    elif isinstance(content, list):
        yield {"role": role, "content": [_part(part) for part in content]}
    else:
        yield {"role": role, "content": text_of(content)}


def _part(part: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(part, str) or "text" in part:
        return {"type": "input_text", "text": text_of([part])}
    if "image_url" in part:
        image = part["image_url"] if isinstance(part["image_url"], dict) else part
        detail = image.get("detail", "auto")
        return {"type": "input_image", "image_url": image_url(part), "detail": detail}
    return {"type": "input_file", **part["file"]} if "file" in part else part
