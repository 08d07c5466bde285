"""The route that runs an agent for an AG-UI client."""

from collections.abc import Generator
from contextlib import closing

from flask import Response
from pydantic import BaseModel, ConfigDict

from turnlane.api.audit import CHATTING, entry_for, not_audited, note_read
from turnlane.api.inputs import Routes
from turnlane.api.responses import data_frame, sse_response
from turnlane.api.state import state
from turnlane.core.errors import Conflict, TurnlaneError
from turnlane.core.jsonio import Json
from turnlane.features.chats.asking import Ask
from turnlane.features.chats.reading import open_question, reply_id, turn_to_resume
from turnlane.features.streams.watching import Watcher
from turnlane.web.protocols.ag_ui.events import Events, chat_messages, outcome, snapshot
from turnlane.web.protocols.ag_ui.requests import AgUiQuery, AgUiRun, read_answers, read_ask
from turnlane.web.protocols.deciding import read_chat
from turnlane.web.protocols.reply import Reply
from turnlane.web.protocols.sender import Sender
from turnlane.web.protocols.shown import Begin, End, Retraction

routes = Routes("ag_ui", __name__, url_prefix="/v1")


class AgUiEvent(BaseModel):
    """The data of one event. AG-UI's reference has each type's fields."""

    model_config = ConfigDict(extra="allow")

    type: str


@routes.post("/ag-ui")
@routes.query(AgUiQuery)
@routes.body(AgUiRun)
@routes.streams(AgUiEvent)
@not_audited(CHATTING)
def run_agent(query: AgUiQuery, body: AgUiRun) -> Response:
    """The `url` of HttpAgent. A run with nothing new gets the stored chat, and the reply that is under way."""
    return run(Sender(), query, body)


def run(sender: Sender, query: AgUiQuery, body: AgUiRun) -> Response:
    web, key = state(), sender.session(body.threadId)
    ids = {"threadId": body.threadId, "runId": body.runId}
    opening: list[Json] = [{"type": "RUN_STARTED", **ids}]
    approvals: list[Json] = []
    asked = read_ask(sender, body, query.agent)
    if reply := _ask(sender, asked, body):
        before = [message.model_dump(exclude_none=True) for message in body.messages]
        if asked.answer and all(message.id != asked.said[-1].id for message in body.messages):
            before.append({"id": asked.said[-1].id, **asked.said[-1].message})
            opening.append(snapshot(before))
    else:
        turn_id = turn_to_resume(web.backend, key)
        entries, approvals = read_chat(key)
        if entries and sender.token is None:
            # This run only reads the stored chat, so it is audited as any other read of a session's messages is.
            note_read(entry_for("session.read", session_id=key.id))
        reply = Reply(web.one(Watcher), key.owner, [turn_id], decided=approvals) if turn_id else None
        before = chat_messages(sender, entries, approvals, turn_id)
        # A client keeps the messages that it knows where they are, and would put the others after them.
        opening += [snapshot([]), snapshot(before)]

    def encode(reply: Reply) -> Generator[Json | None, None, None]:
        turn_id, encoder = "", Events("")
        with closing(reply.events()) as events:
            next(events)
            yield None
            yield from opening
            for event in sender.visible(events):
                if not isinstance(event, Begin | Retraction | End):
                    yield from (None,) if event is None else encoder.of(event)
                    continue
                yield from encoder.close_text()
                # Text that may yet prove wrong must not stay either.
                if isinstance(event, Retraction) or event == End(None):
                    yield snapshot(before)
                else:
                    before.extend(encoder.messages.values())
                    approvals.extend(each for each in encoder.approvals if each not in approvals)
                if isinstance(event, End):
                    yield end(sender.failure(event.turn, web.one(Watcher).closing))
                else:
                    turn_id = event.turn_id if isinstance(event, Begin) else turn_id
                    encoder = Events(reply_id(turn_id))

    def end(error: TurnlaneError | None) -> Json:
        if error:
            return {"type": "RUN_ERROR", "message": error.message, "code": error.code}
        return {"type": "RUN_FINISHED", **ids, **outcome(approvals, open_question(web.backend, key))}

    def idle() -> Generator[Json | None, None, None]:
        yield from (None, *opening, end(None))

    return sse_response(encode(reply) if reply else idle(), data_frame)


def _ask(sender: Sender, asked: Ask, body: AgUiRun) -> Reply | None:
    try:
        return sender.ask(asked, list(read_answers(body)))
    except Conflict as error:
        if error.code != "no_question":
            raise
        # The client would have to send this answer with every run, so it is shown the chat as it is now.
        return None
