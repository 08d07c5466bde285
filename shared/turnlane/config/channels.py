"""The settings of a channel. Nothing here imports its adapter."""

from typing import Literal

from pydantic import Field, field_validator

from turnlane.core.ids import DEFAULT_TENANT
from turnlane.core.urls import is_http_url
from turnlane.core.validation import ClosedModel

# A channel's name becomes part of a path, a host name and session ids.
CHANNEL_NAME = r"[a-z0-9][a-z0-9_-]{0,39}"


class ChannelTexts(ClosedModel):
    """All that Turnlane itself says to customers."""

    yes: str = Field(default="Yes", min_length=1, max_length=20)
    no: str = Field(default="No", min_length=1, max_length=20)
    not_open: str = Field(default="This question is not open to you.", min_length=1, max_length=200)
    too_large: str = Field(default="That file is too large. The limit is {limit}.", min_length=1)
    not_received: str = Field(default="That file did not arrive. Please send it again.", min_length=1)


class Channel(ClosedModel):
    kind: str
    agent: str
    tenant: str = Field(default=DEFAULT_TENANT, min_length=1)
    token_env: str
    secret_env: str | None = None
    api_url: str | None = None
    poll: bool = False
    on_busy: Literal["merge", "enqueue", "interrupt"] = "merge"
    merge_wait_seconds: float = Field(default=1, ge=0, le=3600)
    timeout_seconds: float = Field(default=20, gt=0, le=300)
    # These replace the platform's usual rate limits, for the whole channel and for one conversation.
    sends_per_second: float | None = Field(default=None, ge=0.1)
    conversation_sends_per_second: float | None = Field(default=None, ge=0.01)
    pause_after_per_hour: int = Field(default=300, ge=2, le=2**31 - 1)
    texts: ChannelTexts = ChannelTexts()
    # The adapter's own settings. Each adapter says which it takes.
    options: dict[str, str] = Field(default_factory=dict)

    @field_validator("api_url")
    @classmethod
    def _check_api_url(cls, url: str) -> str:
        if not is_http_url(url):
            raise ValueError("must be an http:// or https:// URL")
        return url.rstrip("/")
