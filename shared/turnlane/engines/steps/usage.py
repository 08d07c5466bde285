"""Tokens, and what they cost."""

from turnlane.config.agents import Prices
from turnlane.core.jsonio import Json


def token_counts(
    input_tokens: object,
    output_tokens: object,
    cached_tokens: object = 0,
    reasoning_tokens: object = 0,
    total_tokens: object = 0,
) -> Json:
    """Input includes cached tokens, and output includes reasoning. What is not a count is taken as 0."""
    given = (input_tokens, output_tokens, cached_tokens, reasoning_tokens, total_tokens)
    read, written, cached, reasoning, total = (n if type(n) is int and 0 <= n < 2**31 else 0 for n in given)
    return {
        "input_tokens": read,
        "output_tokens": written,
        "total_tokens": total or read + written,
        "cached_tokens": cached,
        "reasoning_tokens": reasoning,
    }


def cost_of(model: str, usage: Json, prices: Prices | None) -> float | None:
    """By the agent's own prices, or else by the list that comes with genai-prices."""
    if prices:
        return prices.cost_of(usage)
    # It takes a third of a second and 20 MB, which a worker that calls no model need not pay.
    import genai_prices

    read, written = usage["input_tokens"], usage["output_tokens"]
    cached = min(usage["cached_tokens"], read)
    tokens = genai_prices.Usage(input_tokens=read, cache_read_tokens=cached, output_tokens=written)
    try:
        # Gateways put the provider before the name, as in openai/gpt-4o.
        return float(genai_prices.calc_price(tokens, model.rpartition("/")[2]).total_price)
    except (LookupError, ValueError):
        return None
