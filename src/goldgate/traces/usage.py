"""Token counts, in each provider's and framework's own shape."""

from typing import Any

from goldgate.records import Usage
from goldgate.traces.values import as_amount, as_dict, first

_INPUT = (
    *("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_eval_count"),
    *("prompt_token_count", "promptTokenCount"),
)
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "eval_count"),
    *("candidates_token_count", "candidatesTokenCount"),
)
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_READ = (
    *("cached_input_tokens", "cached_tokens", "cache_read", "cache_read_tokens"),
    *("cached_content_token_count", "cachedContentTokenCount", "cachedInputTokens"),
    "prompt_cache_hit_tokens",
)
_WRITTEN = ("cache_write_tokens", "cache_creation")
# Anthropic and Bedrock leave these out of their input. Gateways that say `prompt_tokens` do not.
_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITTEN_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens")


def usage_of(input_tokens: Any, output_tokens: Any, cost: Any = None) -> Usage | None:
    """None where neither count is given: unknown is not 0."""
    read, written = as_amount(input_tokens), as_amount(output_tokens)
    if read is None and written is None:
        return None
    return Usage(int(read or 0), int(written or 0), as_amount(cost))


def read_usage(value: Any) -> Usage | None:
    """The usage, with cached tokens among its input and thoughts among its output."""
    fields = as_dict(value)
    # pydantic-ai writes an estimate as its cost, which must not win over the suite's prices.
    cost = None if "cache_read_tokens" in fields else first(fields, "cost_usd", "cost")
    usage = usage_of(first(fields, *_INPUT), first(fields, *_OUTPUT), cost)
    if not usage or fields.get("unmeasured_requests"):
        return None
    fields = as_dict(first(fields, *_DETAILS)) | fields
    read, written = count(fields, *_READ_APART), count(fields, *_WRITTEN_APART)
    usage.cached_input_tokens = read or count(fields, *_READ)
    usage.cache_write_tokens = written or count(fields, *_WRITTEN)
    if "prompt_tokens" not in fields:
        usage.input_tokens += read + written
    usage.input_tokens += count(fields, "tool_use_prompt_token_count", "toolUsePromptTokenCount")
    usage.output_tokens += count(fields, "thoughts_token_count", "thoughtsTokenCount")
    if "completion_tokens" in fields and usage.input_tokens:
        # In OpenAI's shape, Gemini counts its thoughts only in the total.
        rest = count(fields, "total_tokens") - usage.input_tokens
        usage.output_tokens = max(usage.output_tokens, rest)
    return usage


def count(fields: dict[str, Any], *names: str) -> int:
    """The first of these counts that is given, or 0."""
    return int(as_amount(first(fields, *names)) or 0)
