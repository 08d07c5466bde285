"""Tokens, whose they are, and what they cost."""

from contextlib import suppress
from functools import lru_cache

from turnlane.config.agents import Prices
from turnlane.core.jsonio import Json

# Among a request's counts. It changes the price, and is not stored.
CACHE_WRITES = "cache_write_tokens"


def token_counts(
    input_tokens: object,
    output_tokens: object,
    cached_tokens: object = 0,
    reasoning_tokens: object = 0,
    total_tokens: object = 0,
    cache_write_tokens: object = 0,
) -> Json:
    """Input includes cached tokens, and output includes reasoning. What is not a count is taken as 0."""
    given = (input_tokens, output_tokens, cached_tokens, reasoning_tokens, total_tokens, cache_write_tokens)
    read, written, cached, reasoning, total, cache_writes = (
        n if type(n) is int and 0 <= n < 2**31 else 0 for n in given
    )
    # Gemini counts its thinking only in the total, and bills it as output.
    thought = max(total - read - written, 0) if read else 0
    return {
        "input_tokens": read,
        "output_tokens": written + thought,
        "total_tokens": total or read + written,
        "cached_tokens": cached,
        "reasoning_tokens": max(reasoning, thought),
    } | ({CACHE_WRITES: cache_writes} if cache_writes else {})


@lru_cache(256)
def provider_at(url: str) -> str | None:
    """The provider that the price list knows at this address. Many serve OpenAI's protocol, each at its own price."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider("", None, url).id
    return None


def cost_of(model: str, provider: str | None, usage: Json, prices: Prices | None) -> float | None:
    """By the agent's own prices, or else by the list that comes with genai-prices."""
    if prices:
        return prices.cost_of(usage)
    # It takes a third of a second and 20 MB, which a worker that calls no model need not pay.
    import genai_prices

    read = usage["input_tokens"]
    cached = min(usage["cached_tokens"], read)
    tokens = genai_prices.Usage(
        input_tokens=read,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.get(CACHE_WRITES, 0), read - cached),
        output_tokens=usage["output_tokens"],
    )
    # Gateways put the provider before the name, as in openai/gpt-4o.
    for name, provider_id in ((model, provider), (model.rpartition("/")[2], None)):
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, name, provider_id=provider_id).total_price)
    return None
