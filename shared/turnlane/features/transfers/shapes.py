"""What import and export accept and return. A replay takes its conversations in the same forms."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema

from turnlane.api.requests import Query, Time, WithResponses
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_session_id
from turnlane.core.turn import Problem
from turnlane.core.validation import ClosedModel
from turnlane.features.transfers.exporting import Selection
from turnlane.transcripts.conversation import Conversation
from turnlane.transcripts.layouts.record_shapes import name_of, to_conversation
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.problems import BadRecord

Conversations = list[
    Annotated[Any, WithJsonSchema({"type": "object", "description": "As `turnlane convert` prints."})]
]


def read_conversations(records: Iterable[Any]) -> list[Conversation]:
    return list(each_conversation(records))


def each_conversation(records: Iterable[Any]) -> Iterator[Conversation]:
    for index, record in enumerate(records):
        try:
            conversation = to_conversation(record, ReadOptions(keeps_chat_messages=True), Counter())
            conversation.id = name_of(conversation)
        except BadRecord as error:
            raise InvalidRequest(
                f"conversations[{index}]: {error}.", param=f"conversations[{index}]"
            ) from None
        yield conversation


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


class ImportSettings(ClosedModel):
    agent: str | None = None
    pending: Literal["keep", "drop"] | None = Field(
        default=None,
        description="What becomes of approvals, schedules and tasks. Another installation's need it.",
    )


class Import(ImportSettings):
    conversations: Conversations = Field(max_length=1000)


class ImportQuery(ImportSettings, Query):
    pass


class ExportQuery(SessionSelection, Query):
    session_id: Annotated[str, AfterValidator(check_session_id)] | None = None

    @property
    def selection(self) -> Selection:
        return replace(super().selection, session_id=self.session_id)


class ExportPage(ExportQuery):
    limit: int = Field(default=100, ge=1, le=1000)
    after: str | None = None


class ImportOutcome(BaseModel):
    id: str
    outcome: str = Field(description="created, extended, unchanged or refused.")
    whole: bool = Field(
        description="Whether it came back with its turns, calls and all else, or only as a copy."
    )
    error: Problem | None
