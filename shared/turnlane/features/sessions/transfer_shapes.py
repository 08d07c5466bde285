"""What import and export accept and return. A replay takes its conversations in the same forms."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema

from turnlane.api.requests import Query, Time, WithResponses
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_session_id
from turnlane.core.turn import Problem
from turnlane.core.validation import ClosedModel
from turnlane.features.sessions.exporting import Selection
from turnlane.transcripts.conversation import Conversation
from turnlane.transcripts.layouts.record_shapes import name_of, to_conversation
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord

Conversations = list[
    Annotated[Any, WithJsonSchema({"type": "object", "description": "As `turnlane convert` prints."})]
]


def read_conversations(records: list[Any]) -> list[Conversation]:
    conversations = []
    for index, record in enumerate(records):
        try:
            conversation = to_conversation(record, ReadOptions(keeps_chat_messages=True), Counter())
            conversation.id = name_of(conversation)
        except BadRecord as error:
            raise InvalidRequest(
                f"conversations[{index}]: {error}.", param=f"conversations[{index}]"
            ) from None
        conversations.append(conversation)
    return conversations


class SessionSelection(WithResponses):
    agent: str | None = None
    since: Time | None = None
    until: Time | None = None
    feedback: Literal["up", "down"] | None = Field(
        default=None, description="Only sessions with a turn rated so."
    )

    @property
    def selection(self) -> Selection:
        return Selection(
            agent=self.agent,
            since=self.since,
            until=self.until,
            feedback=self.feedback,
            all_scopes=self.all_scopes,
            include_responses=self.wants_responses,
        )


class Import(ClosedModel):
    conversations: Conversations = Field(max_length=1000)
    agent: str | None = None


class ExportPage(SessionSelection, Query):
    limit: int = Field(default=100, ge=1, le=1000)
    after: str | None = None
    session_id: Annotated[str, AfterValidator(check_session_id)] | None = None

    @property
    def selection(self) -> Selection:
        return replace(super().selection, session_id=self.session_id)


class ImportOutcome(BaseModel):
    id: str
    outcome: str = Field(description="created, extended, unchanged or refused.")
    error: Problem | None
