"""Usage as clients see it."""

from typing import Literal, get_args

from pydantic import Field

from turnlane.core.sent import Sent

Group = Literal["agent", "version", "model", "day", "scope", "tenant", "source"]
GROUPS: tuple[Group, ...] = get_args(Group)


class UsageRow(Sent):
    """A group that was not asked for is null."""

    id: str
    object: Literal["usage"] = "usage"
    agent: str | None = None
    version: str | None = None
    model: str | None = None
    day: str | None = Field(None, description="In UTC, such as 2026-01-31.")
    scope: str | None = None
    tenant: str | None = None
    source: str | None = Field(None, description="live or replay.")
    turns: int
    model_calls: int
    unpriced_calls: int = Field(
        description="Model calls whose price is not known, and which cost leaves out."
    )
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float | None = Field(
        description="In US dollars. Null if there were model calls, and none had a price."
    )


class DefaultPrices(Sent):
    """US dollars for a million tokens."""

    input: float
    output: float


class Budget(Sent):
    object: Literal["budget"] = "budget"
    tenant: str
    budget: float | None = Field(
        description="US dollars for each calendar month in UTC, or null for no limit."
    )
    spent: float = Field(description="In this month, the estimated part included.")
    estimated: float = Field(
        default=0,
        description="The part of spent that is an estimate, for models with no known price. 0 without a budget.",
    )
    default_prices: DefaultPrices | None = Field(
        default=None, description="What such a model counts for, until its agent has prices."
    )
