"""Token counts, in each provider's and framework's own shape."""

import re
from typing import Any

from goldgate.records import ModelUsage, Usage
from goldgate.traces.values import as_amount, as_dict, as_list, first

_INPUT = (
    *("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_eval_count"),
    *("prompt_token_count", "promptTokenCount"),
)
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "eval_count"),
    *("candidates_token_count", "candidatesTokenCount"),
)
_TOTAL = ("total_tokens", "totalTokens")
# Anthropic and Bedrock leave these out of their input. Gateways that say `prompt_tokens` do not.
_CACHED_APART = (
    *("cache_read_input_tokens", "cacheReadInputTokens"),
    *("cache_creation_input_tokens", "cacheWriteInputTokens"),
)
# A name that speaks of the cache and yet is no count of all the tokens that it held or took.
_NOT_CACHED = re.compile(r"miss|no[_.]?cache|non[_.]?cache|uncache|cost|usd|price|discount|ttl")


def usage_of(input_tokens: Any, output_tokens: Any, cost: Any = None) -> Usage | None:
    """Return these counts as a usage, or None if neither is given, since unknown is not 0."""
    read, written = as_amount(input_tokens), as_amount(output_tokens)
    if read is None and written is None:
        return None
    return Usage(int(read or 0), int(written or 0), as_amount(cost))


def read_usage(value: Any) -> Usage | None:
    """Read a usage, with cached tokens among its input and thoughts among its output."""
    fields = as_dict(value)
    # pydantic-ai writes an estimate as its cost, which must not win over the suite's prices.
    cost = None if "cache_read_tokens" in fields else first(fields, "cost_usd", "cost")
    usage = usage_of(first(fields, *_INPUT), first(fields, *_OUTPUT), cost)
    if not usage or fields.get("unmeasured_requests"):
        return None
    total = count(fields, *_TOTAL)
    usually_apart = "prompt_tokens" not in fields and first(fields, *_CACHED_APART) is not None
    add_cached_tokens(usage, _with_details(fields), total, usually_apart)
    usage.input_tokens += count(fields, "tool_use_prompt_token_count", "toolUsePromptTokenCount")
    usage.output_tokens += count(fields, "thoughts_token_count", "thoughtsTokenCount")
    if "completion_tokens" in fields and usage.input_tokens:
        # In OpenAI's shape, Gemini counts its thoughts only in the total.
        usage.output_tokens = max(usage.output_tokens, total - usage.input_tokens)
    return usage


def read_usage_by_call(value: Any) -> list[ModelUsage]:
    """Read the usage of each request out of a run's total, as the OpenAI Agents SDK keeps it."""
    entries = as_list(as_dict(value).get("request_usage_entries"))
    usages = [read_usage(entry) for entry in entries]
    return [ModelUsage("", usage) for usage in usages if usage]


def add_cached_tokens(
    usage: Usage, counts: dict[str, Any], total: int = 0, usually_apart: bool = False
) -> None:
    """Set the usage's cached tokens from `counts`, and make its input include them.

    Libraries spell these counts in dozens of ways, so they are known by the words in their names.
    They also differ on whether the input includes them. The arithmetic decides that where it can,
    and `usually_apart` where it cannot.
    """
    for name in counts:
        words = name.lower()
        if "cache" not in words or _NOT_CACHED.search(words):
            continue
        # Of a count and its parts, such as those for each lifetime, the largest is the whole.
        if "creat" in words or "writ" in words:
            usage.cache_write_tokens = max(usage.cache_write_tokens, count(counts, name))
        else:
            usage.cached_input_tokens = max(usage.cached_input_tokens, count(counts, name))
    cached = usage.cached_input_tokens + usage.cache_write_tokens
    adds_up_apart = total == usage.input_tokens + cached + usage.output_tokens
    if usually_apart or adds_up_apart or cached > usage.input_tokens:
        usage.input_tokens += cached


def _with_details(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the counts together with those one level down, such as `prompt_tokens_details`."""
    counts = dict(fields)
    for name, details in fields.items():
        for part, number in as_dict(details).items():
            counts[f"{name}.{part}"] = number
    return counts


def count(fields: dict[str, Any], *names: str) -> int:
    """Return the first of these counts that is given, or 0."""
    return int(as_amount(first(fields, *names)) or 0)
