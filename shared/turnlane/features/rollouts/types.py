"""A rollout as clients see it."""

from typing import Annotated, Literal

from pydantic import Field

from turnlane.core.sent import IsoTime, OptionalIsoTime, Sent, one_of


class Estimate(Sent):
    """A share or a mean, with its 95% interval."""

    value: float | None
    low: float | None
    high: float | None
    count: int = Field(description="How many turns it rests on.")


class Arm(Sent):
    name: str = Field(description="control or candidate.")
    agent: str
    turns: int = Field(description="Completed and failed ones.")
    failed: int = Field(description="Turns that failed, or that the agent left to its fallback.")
    up: int
    down: int
    failure_rate: Estimate
    latency_seconds: Estimate = Field(description="The mean, from a turn's first attempt to its end.")
    cost_per_turn: Estimate = Field(description="In US dollars, over the turns that have a cost.")
    down_rate: Estimate = Field(description="The share of ratings that are down.")


class Rollout(Sent):
    id: str = Field(description="The same as agent.")
    object: Literal["rollout"] = "rollout"
    tenant: str
    agent: str
    to: str
    percent: float
    max_failure_rate: float | None
    gate: str | None
    min_score: float | None
    gate_version: str | None = Field(description="The version of the candidate that passed the gate.")
    status: Annotated[str, one_of("running", "stopped")]
    stop_reason: str | None = Field(description="requested or max_failure_rate.")
    stop_message: str | None
    created_at: IsoTime
    updated_at: IsoTime
    stopped_at: OptionalIsoTime
    arms: list[Arm] = Field(description="The control, and then the candidate.")
    comparison: dict[str, str] = Field(
        description="For each of an arm's estimates, how the candidate does: better, worse, no_clear_difference "
        "or too_few_to_tell."
    )


class RolloutSample(Sent):
    at: IsoTime
    arms: list[Arm]


class RolloutSamples(Sent):
    seconds_per_sample: int
    data: list[RolloutSample]
