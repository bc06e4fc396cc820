"""OpenAI's chat completions, which most providers and local servers speak."""

from collections.abc import Mapping
from typing import Any

from goldgate.providers.chat import (
    Completion,
    Question,
    read_completion,
    tokens,
)
from goldgate.providers.schemas import is_strict
from goldgate.records import Usage

PATH = "/chat/completions"
# DeepSeek and OpenRouter want a model's reasoning back with the results of its tool calls.
_ECHOED = ("reasoning_content", "reasoning_details")


def write(question: Question) -> dict[str, Any]:
    body: dict[str, Any] = {"model": question.model, "messages": question.messages}
    if question.temperature is not None:
        body["temperature"] = question.temperature
    if question.seed is not None:
        body["seed"] = question.seed
    if question.max_tokens is not None:
        body["max_tokens"] = question.max_tokens
    if question.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in question.tools]
    if question.schema is not None:
        form = schema_format(question.schema)
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    return body


def schema_format(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": "reply", "schema": schema, "strict": is_strict(schema)}


def read(reply: dict[str, Any]) -> Completion:
    choice = reply["choices"][0]
    completion = read_completion({"choices": [choice]})
    # Gemini leaves the message out where it was stopped before its first word.
    given = choice.get("message") or {}
    if not (given or completion.truncated or completion.withheld or "message" in choice):
        raise ValueError("no message")
    if completion.tool_calls:
        completion.message |= {key: given[key] for key in _ECHOED if given.get(key)}
        listed = given.get("tool_calls") or ()
        for ours, theirs in zip(completion.message["tool_calls"], listed, strict=False):
            if "extra_content" in theirs:  # Gemini's thought signature, which it insists on.
                ours["extra_content"] = theirs["extra_content"]
    completion.usage = read_usage(reply.get("usage") or {})
    return completion


def read_usage(counts: dict[str, Any]) -> Usage | None:
    """None where there are no counts. Some servers write zeros for that, and no call is free."""
    prompt = tokens(counts, "prompt_tokens") or tokens(counts, "input_tokens")
    output = tokens(counts, "completion_tokens") or tokens(counts, "output_tokens")
    # Gemini bills thinking as output, but counts it only in the total.
    output = max(output, tokens(counts, "total_tokens") - prompt)
    cost = _charged(counts) if "cost" in counts else None
    if not (prompt or output or cost is not None):
        return None
    details = counts.get("prompt_tokens_details") or counts.get("input_tokens_details") or {}
    cached = tokens(details, "cached_tokens") or tokens(counts, "prompt_cache_hit_tokens")
    return Usage(prompt, output, cost, cached, tokens(details, "cache_write_tokens"))


def _charged(counts: dict[str, Any]) -> float | None:
    """What OpenRouter says that it charged. With the user's own key, that is only its fee."""
    parts = [counts["cost"]]
    if counts.get("is_byok"):
        parts.append((counts.get("cost_details") or {}).get("upstream_inference_cost"))
    known = all(type(part) in (int, float) and 0 <= part < 1e9 for part in parts)
    return float(sum(parts)) if known else None
