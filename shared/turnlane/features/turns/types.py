"""A turn and its steps, as clients see them. `turn_json` in queue/turns.sql writes a turn."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from turnlane.core.errors import TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.core.message_schema import Message
from turnlane.core.sent import IsoTime, Sent, one_of
from turnlane.core.step import StepStatus
from turnlane.core.triggers import Trigger
from turnlane.core.turn import FINAL, Problem, TurnStatus, Usage
from turnlane.features.approvals.types import Approval
from turnlane.features.feedback.types import Feedback
from turnlane.features.files.types import File
from turnlane.features.handovers.types import Handover
from turnlane.features.tasks.types import EndedTask


class Question(Sent):
    id: str
    value: Any = Field(description="What the agent asks, as any JSON value.")


class Turn(Sent):
    id: str
    object: Literal["turn"] = "turn"
    tenant: str
    scope: str
    session_id: str
    seq: int
    kind: Annotated[str, one_of("reply", "append")] = Field("reply", description="An append calls no engine.")
    agent: str | None = None
    status: Annotated[str, one_of(*TurnStatus)] = Field(description="The last three are final.")
    input: list[Message]
    output: list[Message] | None = None
    output_text: str | None = None
    output_json: Any = Field(
        None, description="The parsed reply of an agent whose output has a type or a schema."
    )
    question: Question | None = Field(
        None, description="Set if the agent stopped to ask. The next turn answers."
    )
    incomplete: str | None = Field(None, description="Why the reply stopped short: length or content_filter.")
    prompt_changes: list[str] = Field(
        [], description="Codes for what was left out of the prompt to get it accepted."
    )
    merged_into: str | None = None
    replaces: str | None = Field(None, description="The turn that this one edits or regenerates.")
    replaced_by: str | None = Field(None, description="Set once this turn has left the history.")
    skipped: str | None = Field(
        None,
        description="Why the agent was not asked: paused, answered, user_wrote or task_ended. "
        "It is forgotten if keep_messages_days has erased its text.",
    )
    error: Problem | None = None
    last_error: Problem | None = Field(None, description="Why the last attempt that was retried failed.")
    attempts: int = 0
    worker: str | None = None
    fallback_agent: str | None = None
    served_by: str | None = Field(
        None, description="The agent that ran it: its own, a rollout's or a fallback."
    )
    agent_version: str | None = Field(None, description="The version of that agent.")
    feedback: Feedback | None = None
    usage: Usage | None = Field(None, description="Of all attempts.")
    cost: float | None = Field(None, description="In US dollars, for the models whose price is known.")
    metadata: Json
    root_id: str = ""
    trigger: Annotated[str, one_of(*get_args(Trigger))] = Field("message", description="What started it.")
    task: EndedTask | None = Field(None, description="The delegated task whose result it was given.")
    approvals: list[Approval] = Field(default_factory=list, description="Those that this turn asked for.")
    handover: Handover | None = Field(None, description="Set if the agent gave the session to a person.")
    attachments: list[File] = Field(default_factory=list, description="The files that go with the reply.")
    waiting_for: str | None = Field(
        None,
        description="While queued: earlier_turn, retry, merge, file, rate_limit, budget, tenant_limit, "
        "no_worker or free_slot.",
    )
    not_before: str | None = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def is_final(self) -> bool:
        return self.status in FINAL

    def reply(self) -> str:
        """The text of a completed turn, "" if it has none. Raises `TurnFailed` for any other turn."""
        if self.status == TurnStatus.COMPLETED:
            return self.output_text or ""
        if self.error:
            raise TurnFailed(self.error.message, code=self.error.code, turn=self)
        raise TurnFailed(f"Turn {self.id} is {self.status}.", code=self.status, turn=self)


class TurnFailed(TurnlaneError):
    """A turn ended without a reply. `turn` is the final turn, when a server ran it."""

    type = "engine_error"
    code = "turn_failed"

    def __init__(self, message: str, code: str | None = None, turn: Turn | None = None) -> None:
        super().__init__(message, code=code)
        self.turn = turn


class Step(Sent):
    id: str
    object: Literal["step"] = "step"
    turn_id: str
    kind: str = Field(description="model, tool, or step for a piece of the agent's own code.")
    name: str = Field(description="Of the model, the tool or the step.")
    agent: str = Field(description="The agent that ran it: the turn's, its fallback or its summariser.")
    attempt: int
    status: Annotated[str, one_of(*StepStatus)]
    started_at: IsoTime
    finished_at: IsoTime | None = None
    usage: Usage | None = None
    cost: float | None = Field(None, description="In US dollars, if the model's price is known.")
    error: Problem | None = None
