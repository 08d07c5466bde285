"""A channel's health, as clients see it."""

from typing import Literal

from pydantic import Field

from turnlane.core.sent import OptionalIsoTime, Sent


class ChannelHealth(Sent):
    id: str = Field(description="Its name in the agents file.")
    object: Literal["channel"] = "channel"
    kind: str
    agent: str
    poll: bool
    status: str = Field(description="ok, failing, or unused if it has neither received nor sent anything.")
    problems: list[str] = Field(description="Why it is failing.")
    received_at: OptionalIsoTime = Field(None, description="The last event, to within a few seconds.")
    sent_at: OptionalIsoTime = Field(None, description="The last send, to within a few seconds.")
    pending: int = Field(description="Its deliveries of this status, counted up to 1,000.")
    failed: int
    unknown: int
