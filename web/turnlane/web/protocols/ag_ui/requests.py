"""From a run's input to what it asks for."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import ConfigDict, Field

from turnlane.api.inputs import validate
from turnlane.api.requests import Metadata, Query
from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json
from turnlane.core.messages import as_parts
from turnlane.core.questions import ID_PREFIX, JsonAnswer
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


class AgUiQuery(Query):
    agent: str | None = Field(default=None, description="The agent that a new session starts with.")


class AgUiMessage(Lenient):
    # A snapshot gives the client's messages back to it whole.
    model_config = ConfigDict(extra="allow")

    id: str
    role: str
    content: Any = None
    toolCallId: str | None = None


class AgUiTool(Lenient):
    name: ToolName
    description: str | None = None
    parameters: Json | None = None


class AgUiResume(Lenient):
    interruptId: str
    status: Literal["resolved", "cancelled"]
    payload: Any = Field(
        default=None,
        description='The answer to a question. For an approval: {"approved", "reason"}.',
    )

    @property
    def is_for_question(self) -> bool:
        return self.interruptId.startswith(f"{ID_PREFIX}_")


class AgUiRun(Lenient):
    threadId: str = Field(description="The session's id.")
    runId: str
    messages: list[AgUiMessage] = Field(default=[])
    tools: list[AgUiTool] = Field(default=[], max_length=MAX_TOOLS)
    resume: list[AgUiResume] | None = Field(default=None, max_length=MAX_TOOLS)
    state: Any = None
    context: Any = None
    forwardedProps: Any = Field(
        default=None, description='{"regenerate": true} answers the last message again.'
    )


class _Given(Lenient):
    metadata: Metadata


def read_ask(sender: Sender, run: AgUiRun, agent: str | None) -> Ask:
    if isinstance(run.forwardedProps, dict) and isinstance(run.forwardedProps.get("toolChoice"), dict):
        # The agent would take CopilotKit's request for suggestions as the first message of a new customer.
        problem = (
            "A run cannot force a tool, as CopilotKit's generated suggestions do. Give those another agent."
        )
        raise InvalidRequest(problem, code="unsupported_parameter", param="forwardedProps.toolChoice")
    start = end_of_replies([message.role for message in run.messages])
    said = [
        sender.said(message.id, list(_parts(message.content, f"messages[{index}]")), f"messages[{index}]")
        for index, message in enumerate(run.messages[start:], start)
    ]
    if answer := _answer(run):
        made = sender.answered(f"answer_{fingerprint(answer)}", answer, "resume")
        # The client may have added a message for its answer, or have the one that an earlier try was given.
        if not said or said[-1].message != made.message:
            said.append(made)
    results = sender.results(_results(run.messages[:start]))
    regenerate = isinstance(run.forwardedProps, dict) and run.forwardedProps.get("regenerate") is True
    tools = [function_tool(tool.name, tool.description, tool.parameters) for tool in run.tools]
    own_key = fingerprint(run.runId, said, results, regenerate)
    turn = sender.new_turn(sender.session(run.threadId), agent, tools, own_key)
    given = {name: value for name in ("state", "context", "forwardedProps") if (value := getattr(run, name))}
    # Agents trust a turn's metadata, so a browser cannot set it.
    if given and sender.token is None:
        turn.metadata = validate(_Given, {"metadata": {"ag_ui": given}}).metadata
    return Ask(
        turn=turn,
        said=said,
        answer=answer,
        results=results,
        may_edit=True,
        regenerate="always" if regenerate else "if_failed",
    )


def _answer(run: AgUiRun) -> JsonAnswer | None:
    """The run's answer to a question, if it has one.

    With no payload, the question is left for the user's next message.
    """
    given = [each for each in run.resume or () if each.is_for_question and each.status == "resolved"]
    if len(given) > 1:
        raise InvalidRequest("resume can answer only one question.", param="resume")
    return next(
        (JsonAnswer(each.payload, each.interruptId) for each in given if each.payload is not None), None
    )


def read_answers(run: AgUiRun) -> Iterator[Answer]:
    for index, entry in enumerate(run.resume or ()):
        match entry.status, entry.payload:
            case _ if entry.is_for_question:
                pass
            case "cancelled", _:
                yield Answer(entry.interruptId, False)
            case _, {"approved": bool(approved)}:
                yield Answer(entry.interruptId, approved, entry.payload.get("reason"))
            case _:
                param = f"resume[{index}].payload"
                raise InvalidRequest(
                    f'{param} must be {{"approved": true}} or {{"approved": false}}.', param=param
                )


def _parts(content: object, param: str) -> Iterator[Json]:
    for part in as_parts(content):
        match part:
            case {"type": "text", "text": str(text)}:
                yield {"type": "text", "text": text}
            case {"source": {"type": "data", "value": str(data), "mimeType": str(kind)}} | {
                "type": "binary",
                "data": str(data),
                "mimeType": str(kind),
            }:
                yield file_part(kind, f"data:{kind};base64,{data}", None, param)
            case {"type": "image", "source": {"type": "url", "value": str(url)}}:
                yield file_part("image", url, None, param)
            case _:
                raise InvalidRequest(f"{param} has content that is neither text nor a file.", param=param)


def _results(messages: list[AgUiMessage]) -> Iterator[tuple[str, str]]:
    """The tool results since the user last spoke, each with its call's id. A client puts each right after its call."""
    for message in messages[
        max((at for at, each in enumerate(messages) if each.role == "user"), default=0) :
    ]:
        if message.role == "tool" and message.toolCallId is not None:
            error = (message.model_extra or {}).get("error")
            yield message.toolCallId, f"Error: {as_text(error)}" if error else as_text(message.content)
