"""A tool call as clients see it."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from turnlane.core.sent import IsoTime, OptionalIsoTime, Sent, one_of

CallStatus = Literal["running", "succeeded", "failed", "unknown", "not_made", "interrupted"]


def advice_on_unknown(tool: str) -> str:
    return (
        "Find out in the other system whether the call took effect, and resolve it. If the tool only reads, set "
        f"at_most_once = false under the agent's tool_rules.{tool}, and such a call is simply made again."
    )


class Resolution(Sent):
    happened: bool
    by: str = Field(description="check, or the name given with the resolution, or else the API key's id.")
    note: str | None = None
    turn_id: str | None = Field(None, description="The turn that tells the agent.")


class Call(Sent):
    id: str
    object: Literal["call"] = "call"
    scope: str
    session_id: str
    turn_id: str
    agent: str
    tool: str
    arguments: Any = Field(
        description="Parsed if they are JSON. Null once a message of the turn has been deleted."
    )
    status: Annotated[str, one_of(*get_args(CallStatus))] = Field(
        description="An unknown call that did not happen becomes "
        "not_made. A call that was cut off, and is safe to repeat, is interrupted."
    )
    result: str | None
    idempotency_key: str | None
    resolution: Resolution | None
    advice: str | None = Field(description="What to do about an unknown call.")
    started_at: IsoTime
    finished_at: OptionalIsoTime
