"""Cached tokens count once, however a library spells them and whether or not its input has them."""

import pytest

from goldgate import Usage
from goldgate.traces.reading import summarize
from goldgate.traces.usage import read_usage
from support.spans import chat

RIGHT = Usage(10_010, 100, cached_input_tokens=9000, cache_write_tokens=1000)


@pytest.mark.parametrize("input_tokens", [10_010, 10])
@pytest.mark.parametrize(
    ("read", "written"),
    [
        ("gen_ai.usage.cache_read_tokens", "gen_ai.usage.cache_write_tokens"),
        ("gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_write_input_tokens"),
        ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens"),
        ("gen_ai.usage.input_tokens.cached", "gen_ai.usage.cache_creation.input_tokens"),
        ("llm.token_count.prompt_details.cache_read", "llm.token_count.prompt_details.cache_write"),
        ("ai.usage.cachedInputTokens", "ai.usage.inputTokenDetails.cacheWriteTokens"),
    ],
)
def test_in_a_span(read, written, input_tokens):
    span = chat("a", tokens=(input_tokens, 100))
    span["attributes"] |= {read: 9000, written: 1000, "gen_ai.usage.total_tokens": 10_110}
    span["attributes"]["ai.usage.inputTokenDetails.noCacheTokens"] = 9999
    assert summarize([span]).usage == RIGHT


def test_the_total_tells_that_a_small_cache_is_outside_the_input():
    counts = {"gen_ai__usage__cache_read_input_tokens": 300, "gen_ai__usage__total_tokens": 5310}
    assert summarize([chat("a", tokens=(5000, 10), **counts)]).usage.input_tokens == 5300


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 10, "cache_read_input_tokens": 9000, "cache_creation_input_tokens": 1000},
        {"inputTokens": 10, "cacheReadInputTokens": 9000, "cacheWriteInputTokens": 1000},
        {"input_tokens": 10, "cacheRead": 9000, "cacheWrite": 1000, "totalTokens": 10_110},
        {
            "inputTokens": 10_010,
            "inputTokenDetails": {"cacheReadTokens": 9000, "cacheWriteTokens": 1000},
        },
        {
            "prompt_tokens": 10_010,
            "prompt_cache_miss_tokens": 10_000,
            "prompt_tokens_details": {"cached_tokens": 9000, "cache_creation_tokens": 1000},
        },
    ],
)
def test_in_a_message(counts):
    assert read_usage(counts | {"output_tokens": 100}) == RIGHT
