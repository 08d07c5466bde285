"""Turnlane works out a call's cost from rates that it asks genai-prices for once. The two must agree."""

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from turnlane.engines.steps.prices import cost_of
from turnlane.engines.steps.usage import token_counts


def prompt_lengths(price):
    """A short prompt, and one on each side of every length at which the rates change."""
    tiered = [each for each in vars(price).values() if isinstance(each, TieredPrices)]
    return {1234} | {tier.start + more for each in tiered for tier in each.tiers for more in (0, 1)}


def compare(*, every_model):
    """Returns the prompt lengths that were compared."""
    shapes, compared = set(), set()
    for provider in get_snapshot().providers:
        for model in provider.models:
            prices = (
                [each.prices for each in model.prices] if isinstance(model.prices, list) else [model.prices]
            )
            shape = frozenset((key, type(rate)) for each in prices for key, rate in vars(each).items())
            if shape in shapes and not every_model:
                continue
            try:
                price = calc_price(Usage(), model.id, provider_id=provider.id).model_price
            except LookupError:
                continue  # A few models are not found under their own id.
            shapes.add(shape)
            for read in prompt_lengths(price):
                tokens = Usage(
                    input_tokens=read, cache_read_tokens=300, cache_write_tokens=70, output_tokens=55
                )
                usage = token_counts(read, 55, cached_tokens=300, cache_write_tokens=70)
                expected = float(price.calc_price(tokens)["total_price"])
                assert cost_of(model.id, provider.id, usage, None) == pytest.approx(expected, rel=1e-12), (
                    model.id
                )
                compared.add(read)
    return compared


def test_each_kind_of_price_gives_the_librarys_cost():
    assert compare(every_model=False) >= {1234, 200_000, 200_001}


@pytest.mark.slow
def test_every_listed_model_gives_the_librarys_cost():
    assert compare(every_model=True)
