"""What a model call costs, by the price list that comes with genai-prices.

The list is imported late: it takes a third of a second and 20 MB, which a worker that calls no model need not pay.
"""

from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from cachetools.func import ttl_cache

from turnlane.config.agents import Prices
from turnlane.core.jsonio import Json
from turnlane.engines.steps.usage import CACHE_WRITES

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# Tokens that were read afresh, read from the provider's cache, written to that cache, and output.
_Counts = tuple[int, int, int, int]
_NO_TOKENS: _Counts = (0, 0, 0, 0)
_ONE_OF_EACH: list[_Counts] = [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]


@lru_cache(256)
def provider_at(url: str) -> str | None:
    """The provider that the price list knows at this address. Many serve OpenAI's protocol, each at its own price."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider("", None, url).id
    return None


def cost_of(model: str, provider: str | None, usage: Json, prices: Prices | None) -> float | None:
    """Return a call's cost in US dollars by the agent's own prices, or else by the list. None if it is not listed."""
    if prices:
        return prices.cost_of(usage)
    read = usage["input_tokens"]
    cached = min(usage["cached_tokens"], read)
    written = min(usage.get(CACHE_WRITES, 0), read - cached)
    with suppress(ValueError):
        if tariff := _tariff(model, provider):
            return float(tariff.cost_of((read - cached - written, cached, written, usage["output_tokens"])))
    return None


class _Tariff:
    """One model's price. The library is slow to apply it, so it is asked once what a token of each kind costs."""

    def __init__(self, price: "ModelPrice") -> None:
        from genai_prices.types import TieredPrices

        self._price = price
        tiered = [each for each in vars(price).values() if isinstance(each, TieredPrices)]
        # A prompt of more tokens than this has other rates, and is left to the library.
        self._longest = min((tier.start for each in tiered for tier in each.tiers), default=float("inf"))
        self._fee = self._ask_library(_NO_TOKENS)
        self._rates = [self._ask_library(one) - self._fee for one in _ONE_OF_EACH]

    def cost_of(self, counts: _Counts) -> Decimal:
        if sum(counts[:3]) > self._longest:
            return self._ask_library(counts)
        return sum((rate * count for rate, count in zip(self._rates, counts, strict=True)), self._fee)

    def _ask_library(self, counts: _Counts) -> Decimal:
        from genai_prices import Usage

        _, cached, written, output = counts
        tokens = Usage(
            input_tokens=sum(counts[:3]),
            cache_read_tokens=cached,
            cache_write_tokens=written,
            output_tokens=output,
        )
        return self._price.calc_price(tokens)["total_price"]


# A tariff is kept only briefly, because some prices depend on the time of day.
@ttl_cache(256, ttl=10)
def _tariff(model: str, provider: str | None) -> _Tariff | None:
    from genai_prices import Usage, calc_price

    # Gateways put the provider before the name, as in openai/gpt-4o.
    for name, provider_id in ((model, provider), (model.rpartition("/")[2], None)):
        with suppress(LookupError, ValueError):
            return _Tariff(calc_price(Usage(), name, provider_id=provider_id).model_price)
    return None
