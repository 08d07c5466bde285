"""Routes for `useChat`: send, resume, and the messages for a page's first load."""

from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from itertools import takewhile

from flask import Response
from pydantic import BaseModel, ConfigDict, RootModel

from turnlane.api.audit import CHATTING, audited_read, not_audited
from turnlane.api.inputs import Routes
from turnlane.api.responses import data_frame, json_response, sse_response
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest, TurnlaneError, Unavailable
from turnlane.core.jsonio import Json
from turnlane.features.chats.reading import note_missed, note_seen, reply_id, turn_to_resume
from turnlane.features.streams.watching import Watcher
from turnlane.web.protocols.ai_sdk.chunks import Chunks, ui_messages
from turnlane.web.protocols.ai_sdk.requests import AiSdkChat, AiSdkQuery, UIMessage, read_answers, read_ask
from turnlane.web.protocols.deciding import read_chat
from turnlane.web.protocols.items import items_of
from turnlane.web.protocols.reply import Reply
from turnlane.web.protocols.sender import Sender
from turnlane.web.protocols.shown import Begin, End, Retraction, restarted

routes = Routes("ai_sdk", __name__, url_prefix="/v1/ai-sdk")


class UIMessageChunk(BaseModel):
    """The data of one event. The AI SDK's reference has each type's fields."""

    model_config = ConfigDict(extra="allow")

    type: str


class UIMessages(RootModel[list[UIMessage]]):
    pass


@routes.post("/chat")
@routes.query(AiSdkQuery)
@routes.body(AiSdkChat)
@routes.streams(UIMessageChunk)
@not_audited(CHATTING)
def send_chat(query: AiSdkQuery, body: AiSdkChat) -> Response:
    """The `api` of useChat. Submits what is new in `messages`, and streams the reply."""
    return send(Sender(), query, body)


@routes.get("/chat/<session_id>/stream")
@routes.query(AiSdkQuery)
@routes.streams(UIMessageChunk)
@audited_read("session.read", staff_only=True)
def resume_chat(session_id: str, query: AiSdkQuery) -> Response:
    """Stream the reply that is under way, or that a page has missed, from its start. 204 if there is none."""
    return resume(Sender(), session_id, query)


@routes.get("/chat/<session_id>/messages")
@routes.query(AiSdkQuery)
@routes.returns(UIMessages)
@audited_read("session.read")
def list_chat_messages(session_id: str, query: AiSdkQuery) -> Response:
    """The chat as UI messages, for useChat's `messages`."""
    return load(Sender(), session_id)


def send(sender: Sender, query: AiSdkQuery, body: AiSdkChat) -> Response:
    reply = sender.ask(read_ask(sender, body, query.agent), read_answers(body))
    if reply is None:
        message = (
            "messages must end with the user's message, or with a result or a decision that is waited for."
        )
        raise InvalidRequest(message, code="nothing_new", param="messages")
    # The client adds to the assistant's message that it ends with, and shows it twice if the id changes.
    last = body.messages[-1]
    parts = last.parts if last.role == "assistant" else []
    chunks = Chunks([call_id for part in parts if isinstance(call_id := part.get("toolCallId"), str)])
    message_id = last.id if last.role == "assistant" else None
    return _stream(sender, reply, chunks, body.version or query.version, message_id)


def resume(sender: Sender, session_id: str, query: AiSdkQuery) -> Response:
    web, key = state(), sender.session(session_id)
    if (turn_id := turn_to_resume(web.backend, key, or_missed=True)) is None:
        return Response(status=204)
    # A replay takes the place of the whole message, which earlier turns may have begun.
    entries, approvals = read_chat(key)
    entry = next((entry for entry in entries if turn_id in entry.turns), None)
    chunks, earlier = Chunks(), list[Json]()
    for its_id, messages in entry.turns.items() if entry else ():
        if its_id == turn_id:
            items = items_of(list(takewhile(lambda message: message["role"] == "tool", messages)))
        else:
            items = sender.stored_items(its_id, messages, approvals)
            earlier += chunks.start_step()
        earlier += [chunk for item in sender.visible(items) for chunk in chunks.of(item)]
    reply = Reply(web.one(Watcher), key.owner, [turn_id], decided=approvals)
    return _stream(sender, reply, chunks, query.version, entry.id if entry else None, earlier, resumed=True)


def load(sender: Sender, session_id: str) -> Response:
    backend, key = state().backend, sender.session(session_id)
    # The turn may end before the page asks to resume, which must give its reply all the same.
    if sender.takes_part and (turn_id := turn_to_resume(backend, key)):
        note_missed(backend, turn_id)
    return json_response(list(ui_messages(sender, *read_chat(key))))


def _stream(
    sender: Sender,
    reply: Reply,
    chunks: Chunks,
    version: int,
    message_id: str | None,
    earlier: Iterable[Json] = (),
    resumed: bool = False,
) -> Response:
    web, takes_part = state(), sender.takes_part

    def encode() -> Generator[Json | None, None, None]:
        started, turn = False, None
        error: TurnlaneError | None = restarted("Call resumeStream() to get the reply.")
        with closing(reply.events()) as events:
            next(events)
            yield None
            try:
                for event in sender.visible(events):
                    if isinstance(event, Begin):
                        if not started:
                            started = True
                            yield {"type": "start", "messageId": message_id or reply_id(event.turn_id)}
                            yield from earlier
                        yield from chunks.start_step()
                    elif isinstance(event, Retraction):
                        if version < 7:
                            break
                        yield from (*chunks.close_text(), {"type": "reset-step"})
                    elif isinstance(event, End):
                        turn, error = event.turn, sender.failure(event.turn, web.one(Watcher).closing)
                    else:
                        yield from (None,) if event is None else chunks.of(event)
            finally:
                with suppress(Unavailable):
                    if takes_part and turn is None:
                        note_missed(web.backend, reply.turn_ids[-1])
                    elif takes_part and resumed:
                        note_seen(web.backend, reply.turn_ids[-1])
        if error:
            # A stream that just ends, or ends with `abort`, is a success to the client.
            yield from (
                *chunks.close_text(),
                {"type": "error", "errorText": f"{error.code}: {error.message}"},
            )
        elif turn:
            yield from chunks.finish(turn)

    response = sse_response(encode(), data_frame, last="data: [DONE]\n\n")
    response.headers["x-vercel-ai-ui-message-stream"] = "v1"
    return response
