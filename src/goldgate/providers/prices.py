"""What a model's tokens cost: the suite's price, or else the provider's list price."""

import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from goldgate.providers.endpoints import Endpoint, likely_seller, resolve
from goldgate.records import ModelUsage, Usage, total_usage
from goldgate.suite.spec import ModelSpec, Price

_RELEASE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|00\d)$")


def priced(
    usage: Usage, prices: Mapping[str, Price], model: str, endpoint: Endpoint | None = None
) -> Usage:
    """Return one call's usage with its cost, where one is known.

    `model` is the id that the reply gave. `endpoint` is where goldgate asked, and is None for an
    agent that makes its own calls.
    """
    for name in _names(model, endpoint, prices):
        if name in prices:
            return msgspec.structs.replace(usage, cost_usd=prices[name].cost(usage))
    if usage.cost_usd is not None:
        return usage
    seller = endpoint.seller if endpoint else likely_seller(model)
    cost = _list_price(usage, model, seller) if seller else None
    return usage if cost is None else msgspec.structs.replace(usage, cost_usd=cost)


def priced_by_call(
    total: Usage, calls: Sequence[ModelUsage], prices: Mapping[str, Price], model: str
) -> Usage:
    """Return an agent's total usage with its cost, pricing each of its model calls alone.

    Each call has its own model, and a long prompt may cost more for each token, so the price of a
    sum is not the sum of the prices. What the total has beyond the calls counts as one more call
    to `model`.
    """
    counted = total_usage(call.usage for call in calls) or Usage()
    rest = Usage(
        input_tokens=total.input_tokens - counted.input_tokens,
        output_tokens=total.output_tokens - counted.output_tokens,
        cached_input_tokens=max(total.cached_input_tokens - counted.cached_input_tokens, 0),
        cache_write_tokens=max(total.cache_write_tokens - counted.cache_write_tokens, 0),
    )
    spent = [call for call in [*calls, ModelUsage(model, rest)] if _has_tokens(call.usage)]
    if not spent or rest.input_tokens < 0 or rest.output_tokens < 0:
        # The agent stated a total of its own, which these calls are no part of.
        return priced(total, prices, model)
    whole = total_usage(priced(call.usage, prices, call.model or model) for call in spent)
    return msgspec.structs.replace(total, cost_usd=whole.cost_usd if whole else None)


def _has_tokens(usage: Usage) -> bool:
    return usage.input_tokens > 0 or usage.output_tokens > 0


def has_price(spec: ModelSpec, prices: Mapping[str, Price]) -> bool:
    """Return True if the cost of a call to this model will be known."""
    endpoint = resolve(spec)
    return priced(Usage(1, 1), prices, endpoint.model, endpoint).cost_usd is not None


def _names(model: str, endpoint: Endpoint | None, prices: Mapping[str, Price]) -> Iterator[str]:
    """Yield the names that the suite may give the model, the most exact first."""
    if endpoint:
        asked = f"{endpoint.provider}/{endpoint.model}".removeprefix("/")
        yield from (asked, model, endpoint.model, asked.partition("/")[2])
    for name in (model, _RELEASE.sub("", model.removeprefix("models/"))):
        yield from (name, name.partition("/")[2])
        if endpoint:
            yield f"{endpoint.provider}/{name}"
        # The agent does not say who served it, so a choice of providers leaves the price open.
        elif len(keys := [key for key in prices if key.partition("/")[2] == name]) == 1:
            yield keys[0]


def _list_price(usage: Usage, model: str, seller: str) -> float | None:
    import genai_prices

    try:
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_input_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        found = genai_prices.calc_price(counts, model.removeprefix("models/"), provider_id=seller)
    except (LookupError, ValueError):  # It lists no such model, or the counts do not add up.
        return None
    # A model that is listed without its price comes to 0, and no call is free.
    return float(found.total_price) or None
