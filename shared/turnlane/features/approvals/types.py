"""An approval: a tool call that waits for a person. Also what the agent is told about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from turnlane.core.errors import Conflict, InvalidRequest, NotFound
from turnlane.core.jsonio import Json, dumps
from turnlane.core.messages import Message
from turnlane.core.sent import IsoTime, Sent, one_of
from turnlane.core.triggers import event_message

Decider = Literal["staff", "user"]
ApprovalStatus = Literal["pending", "approved", "denied", "expired"]

# The result of a held call.
WAITING: dict[Decider, str] = {
    "staff": "This call has not run. It is waiting for approval by staff, and you will be told the decision. "
    "Do not call it again. Tell the user that it is waiting.",
    "user": "This call has not run. It is waiting for the user to confirm it, and you will be told the decision.",
}

# A message that is one of these, but for case and these marks around it, answers the question of an approval.
YES, NO, MARKS = (
    ("yes", "y", "confirm", "是", "确认"),
    ("no", "n", "cancel", "否", "不", "取消"),
    " \n.!\u3002\uff01",
)


def yes_or_no(text: str) -> bool | None:
    word = text.strip(MARKS).lower()
    return word in YES if word in (*YES, *NO) else None


def waits_for_user(result: Message) -> bool:
    """Whether this tool result says that its call waits for the user's confirmation.

    Stored and exported conversations have no other mark of it, so that sentence is part of their format.
    """
    return bool(result["content"] == WAITING["user"])


def prompt_for(template: str | None, tool: str, arguments: Json) -> str:
    """The question that the user is asked. In `template`, {name} stands for that argument."""
    shown = {name: value if isinstance(value, str) else dumps(value) for name, value in arguments.items()}
    if template:
        return re.sub(r"\{(\w+)\}", lambda named: shown.get(named[1], "-"), template)
    details = ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in shown.items())
    return f"Please confirm: {tool.replace('_', ' ')}{details and f' ({details})'}. Answer yes or no."


def prompts_of(approvals: Iterable[Json]) -> list[str]:
    return [each["prompt"] for each in approvals if each.get("prompt")]


class Approval(Sent):
    id: str
    object: Literal["approval"] = "approval"
    scope: str = ""
    session_id: str
    turn_id: str = Field(description="The turn that first asked.")
    tool: str
    arguments: Json = Field(description="As the agent asked.")
    approved_arguments: Json | None = Field(None, description="Set if staff approved others in their place.")
    tool_call_id: str = Field(description="Of the call that was held.")
    by: str = Field(description="Who may decide: staff, or user.")
    prompt: str | None = Field(None, description="If it is the user's: the question to show them.")
    status: Annotated[str, one_of("pending", "approved", "denied", "expired")]
    reason: str | None = None
    decided_by: str | None = Field(None, description="The name given with the decision, a key's id, or user.")
    decided_with: str | None = Field(None, description="The API key's id, browser_token or message.")
    decided_at: IsoTime | None = None
    decision_turn_id: str | None = Field(None, description="The turn that carries the decision out.")
    call_status: str | None = Field(
        None, description="Once it is approved: queued, running, succeeded, failed, unknown or not_made."
    )
    expires_at: IsoTime
    created_at: IsoTime


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What became of an approval, as the turn that carries it out sees it."""

    id: str
    tool: str
    arguments: Json
    status: ApprovalStatus
    reason: str | None = None
    # Where in the agent the call was made, in its engine's own terms.
    place: Json | None = None
    # The arguments that the agent asked for, if staff have put `arguments` in their place.
    asked_arguments: Json | None = None
    # The result of an approved call, once it has run.
    result: str | None = None

    @property
    def approved(self) -> bool:
        return self.status == "approved"

    def with_arguments(self, arguments: Json) -> "Decision":
        return replace(self, arguments=arguments, asked_arguments=self.arguments)

    def as_result(self) -> str:
        """What a retry of the turn that asked gets for the held call."""
        if self.approved:
            return (
                "This call no longer waits: it was approved, and belongs to the turn of that decision. Do not call "
                "it again. Tell the user the outcome that the conversation shows."
            )
        return f"This call has not run, and will not: its approval is {self.status}. Tell the user."

    def message(self) -> Message:
        """The turn's input."""
        outcome = {
            "approved": "was approved, and is made now",
            "denied": "was denied, and has not run",
        }.get(self.status, "was not decided in time, and has not run")
        reason = f" The reason given: {dumps(self.reason)}." if self.reason else ""
        call = f"{self.tool}({dumps(self.arguments)})"
        if self.asked_arguments is not None:
            reason = f" Staff changed its arguments, which were {dumps(self.asked_arguments)}.{reason}"
        return event_message(f"The call {call} {outcome}.{reason} Tell the user the outcome.")


def approved_call_id(approval_id: str) -> str:
    """The id under which an approved call is made. Model servers refuse a second result for the held one."""
    return f"call_{approval_id.partition('_')[2]}"


def no_approval() -> NotFound:
    return NotFound("There is no such approval in this scope.", code="approval_not_found")


def check_same_decision(status: str, approve: bool, decided_by: str | None = None) -> None:
    if status != ("approved" if approve else "denied"):
        by = f", by {decided_by}" if decided_by else ""
        raise Conflict(
            f"This approval is {status} already{by}, and that cannot change.", code="already_decided"
        )


def edit_of(asked: Json, approve: bool, arguments: Json | None) -> Json | None:
    """A decision's `arguments`, or None if they change nothing."""
    if arguments is not None and not approve:
        raise InvalidRequest('arguments goes only with "approve": true.', param="arguments")
    return None if arguments == asked else arguments


def check_same_edit(approved: Json | None, wanted: Json | None) -> None:
    if approved != wanted:
        message = "This call has been approved already with other arguments, and that cannot change."
        raise Conflict(message, code="already_decided")
