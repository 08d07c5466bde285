"""From what `useChat` posts to what it asks for."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from turnlane.api.requests import Query
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.questions import JsonAnswer
from turnlane.features.chats.asking import Ask
from turnlane.queue.idempotency import fingerprint
from turnlane.web.protocols.deciding import Answer
from turnlane.web.protocols.decoding import (
    MAX_TOOLS,
    Lenient,
    ToolName,
    as_text,
    end_of_replies,
    file_part,
    function_tool,
)
from turnlane.web.protocols.sender import Sender


class AiSdkQuery(Query):
    agent: str | None = Field(default=None, description="The agent that a new session starts with.")
    version: int = Field(default=6, ge=6, le=7, description="7 if the client is 7.0.70 or later.")


class UIMessage(Lenient):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[Json]


class UITool(Lenient):
    description: str | None = None
    parameters: Json | None = None


class AiSdkChat(Lenient):
    id: str = Field(description="The session's id.")
    messages: list[UIMessage] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    messageId: str | None = None
    agent: str | None = None
    version: Literal[6, 7] | None = None
    tools: dict[ToolName, UITool] = Field(
        default={}, max_length=MAX_TOOLS, description="Those that the client runs, by name."
    )

    @property
    def last_reply(self) -> UIMessage | None:
        """The assistant's last message, if only the user's messages follow it."""
        before = self.messages[: end_of_replies([message.role for message in self.messages])]
        return before[-1] if before and before[-1].role == "assistant" else None


def read_ask(sender: Sender, body: AiSdkChat, agent: str | None) -> Ask:
    start = end_of_replies([message.role for message in body.messages])
    said, answer = [], None
    for index, message in enumerate(body.messages[start:], start):
        param = f"messages[{index}]"
        if not (answer := _answer(message, param)):
            said.append(sender.said(message.id, list(_parts(message, param)), param))
        # An earlier answer that is not stored was refused, and must not come back as text.
        elif index == len(body.messages) - 1:
            said.append(sender.answered(message.id, answer, param))
    regenerate = body.trigger == "regenerate-message"
    if regenerate and not said:
        raise InvalidRequest(
            "Only a reply to the user's message can be regenerated.", code="nothing_to_regenerate"
        )
    # Every reply has an id of its own, so naming one again is the same request again.
    names_reply = regenerate and body.messageId not in (None, said[-1].id)
    own_key = fingerprint(body.messageId, said) if names_reply else None
    tools = [function_tool(name, tool.description, tool.parameters) for name, tool in body.tools.items()]
    return Ask(
        turn=sender.new_turn(sender.session(body.id), body.agent or agent, tools, own_key),
        said=said,
        answer=answer,
        results=sender.results(_results(body.last_reply)),
        may_edit=regenerate or body.messageId == body.messages[-1].id,
        regenerate="always" if regenerate else "never",
    )


def _answer(message: UIMessage, param: str) -> JsonAnswer | None:
    match message.parts:
        case [{"type": "data-answer", "data": {"id": str(question_id), "value": value}}] if question_id:
            return JsonAnswer(value, question_id)
    if any(part.get("type") == "data-answer" for part in message.parts):
        problem = f"{param} must have its data-answer part alone, with the question's id and a value."
        raise InvalidRequest(problem, param=param)
    return None


def _parts(message: UIMessage, param: str) -> Iterator[Json]:
    for part in message.parts:
        match part:
            case {"type": "text", "text": str(text)}:
                yield {"type": "text", "text": text}
            case {"type": "file", "mediaType": str(media_type), "url": str(url)}:
                name = part.get("filename")
                yield file_part(media_type, url, name if isinstance(name, str) else None, param)
            case {"type": str(kind)} if kind.startswith("data-"):
                pass  # The page's own, which the AI SDK does not give to a model either.
            case _:
                raise InvalidRequest(f"{param} has a part that is neither text nor a file.", param=param)


def _results(reply: UIMessage | None) -> Iterator[tuple[str, str]]:
    for part in reply.parts if reply else ():
        match part:
            case {"providerExecuted": True}:
                pass
            case {"toolCallId": str(call_id), "state": "output-available"}:
                yield call_id, as_text(part.get("output"))
            case {"toolCallId": str(call_id), "state": "output-error"}:
                yield call_id, f"Error: {as_text(part.get('errorText'))}"


def read_answers(body: AiSdkChat) -> list[Answer]:
    """The decisions on approvals that the request carries, which may be on any reply.

    A call that was decided earlier has its outcome by now, and so is in another state.
    """
    answers = []
    for part in (part for message in body.messages if message.role == "assistant" for part in message.parts):
        match part:
            case {
                "state": "approval-responded",
                "toolCallId": str(call_id),
                "approval": {"id": str(approval_id), "approved": bool(approved)} as approval,
            }:
                answers.append(Answer(approval_id, approved, approval.get("reason"), call_id))
    return answers
