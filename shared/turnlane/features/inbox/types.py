"""An item of the inbox, as clients see it."""

from typing import Literal

from pydantic import Field

from turnlane.core.sent import IsoTime, Sent


class InboxItem(Sent):
    id: str
    object: Literal["inbox_item"] = "inbox_item"
    kind: str = Field(
        description="handover, paused_message, approval, unknown_call, call_not_made, failed_turn, delayed_turn "
        "or failed_delivery."
    )
    tenant: str
    scope: str
    session_id: str
    agent: str | None = Field(description="The session's agent.")
    paused: bool = Field(description="Whether the session is paused.")
    since: IsoTime = Field(description="When the wait began.")
    reason: str = Field(description="Why a person is needed.")
    text: str | None = Field(
        description="The start of what it is about: the customer's message, the call's arguments or the lost reply."
    )
    assignee: str | None
    dismissed: bool
    actions: list[str] = Field(
        description="What deals with it: reply or answer on the session, retry or try-now on the turn, decide on the "
        "approval, resolve on the call, resend on the delivery."
    )
    turn_id: str | None
    approval_id: str | None
    call_id: str | None
    delivery_id: str | None
