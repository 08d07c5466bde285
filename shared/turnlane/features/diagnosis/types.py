"""Why a session's customer has had no reply, as clients see it."""

from typing import Literal

from pydantic import Field

from turnlane.core.sent import OptionalIsoTime, Sent


class Finding(Sent):
    code: str = Field(description="Such as no_worker, turn_failed, callback_failed or answered.")
    severity: str = Field(description="error, warning, info or ok.")
    title: str
    detail: str
    turn_id: str | None = None
    delivery_id: str | None = None
    call_id: str | None = None
    since: OptionalIsoTime = None
    next_attempt_at: OptionalIsoTime = None
    actions: list[str] = Field(
        default_factory=list,
        description="The routes that can help now: try-now, cancel or retry on the turn, resend on the delivery, "
        "resolve on the call, answer on the session.",
    )


class Diagnosis(Sent):
    object: Literal["diagnosis"] = "diagnosis"
    session_id: str
    findings: list[Finding] = Field(description="One or more, the most severe first.")
    reply_url: str | None = Field(
        None, description="Where a person's reply goes if it names no callback_url. A password is hidden."
    )
