"""All that a browser token can do. Each view stands in for the native route that `VIEWS` names."""

import json
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

from flask import Response, request

from turnlane.api.inputs import Model, idempotency_key, read_body, validate
from turnlane.api.requests import Page
from turnlane.api.responses import json_response, json_text, sse_response
from turnlane.api.state import state
from turnlane.core import jsonio
from turnlane.core.errors import Conflict, Forbidden, InvalidRequest
from turnlane.core.messages import Message, answer_message
from turnlane.core.turn import EncodedTurn
from turnlane.features.access.browser_content import too_long, user_message
from turnlane.features.access.browser_errors import other_agents_hidden
from turnlane.features.access.browser_tokens import (
    BROWSER_LIMITS,
    BrowserToken,
    check_turn_of,
    find_token,
    list_visible_messages,
)
from turnlane.features.access.browser_views import is_visible, visible_approval, visible_row, visible_turn
from turnlane.features.approvals.routes import OwnApprovalSearch
from turnlane.features.feedback.rating import rate_turn
from turnlane.features.feedback.routes import NewFeedback
from turnlane.features.streams.routes import StreamStart, session_frame, starting_cursor
from turnlane.features.streams.session_cursor import SessionEvent
from turnlane.features.streams.session_stream import follow_session
from turnlane.features.streams.text_cursor import TextCursor, TurnEvent
from turnlane.features.streams.turn_stream import follow_turn
from turnlane.features.streams.waiting import submit_and_wait, wait_for_turn
from turnlane.features.streams.watching import Watcher
from turnlane.features.turns.routes import accepted, turn_frame
from turnlane.features.turns.shapes import Submit, Wait
from turnlane.queue.submit import NewTurn
from turnlane.web.browser import approvals
from turnlane.web.protocols.ag_ui import routes as ag_ui
from turnlane.web.protocols.ag_ui.requests import AgUiQuery, AgUiRun
from turnlane.web.protocols.ai_sdk import routes as ai_sdk
from turnlane.web.protocols.ai_sdk.requests import AiSdkChat, AiSdkQuery
from turnlane.web.protocols.sender import Sender

Event = TypeVar("Event", TurnEvent, SessionEvent)

_MAX_BODY_BYTES = 512 * 1024


def _submit(token: BrowserToken) -> Response:
    query, key = _query(Wait), idempotency_key()
    body = _read_submit(token)
    new = NewTurn(
        session=token.session,
        input=[_message_of(token, body)],
        options=None if body.resume is None else {"resume": [body.resume]},
        question_id=body.question_id,
        agent=token.agent,
        on_busy=token.on_busy,
        limits=BROWSER_LIMITS,
        # The page must not be able to take a key that its backend will use. No client's key holds a newline.
        idempotency_key=key and f"\nbrowser {key}",
    )
    with other_agents_hidden():
        turn = _submit_to_present_agent(new, query.wait)
    return accepted(_visible(turn, token), query)


def _submit_to_present_agent(new: NewTurn, wait: float) -> EncodedTurn:
    """Submit the turn to the token's agent, or to the session's own if that is another by now.

    The backend may have handed the session to another agent, and the page must not hand it back.
    """
    try:
        return submit_and_wait(state().one(Watcher), new, wait)
    except Conflict as error:
        # A repeated key conflicts if its first request took the path below.
        if error.code not in ("agent_mismatch", "idempotency_conflict"):
            raise
    new.agent = None
    return submit_and_wait(state().one(Watcher), new, wait)


def _read_submit(token: BrowserToken) -> Submit:
    if not token.allow_images and (request.content_length or 0) > _MAX_BODY_BYTES:
        raise too_long("input")
    body = read_body()
    if isinstance(body, dict) and (others := body.keys() - {"input", "resume", "question_id"}):
        raise Forbidden("A browser token can send only input, or an answer.", param=min(others)[:100])
    return validate(Submit, body if isinstance(body, dict) else {})


def _message_of(token: BrowserToken, body: Submit) -> Message:
    if body.resume is not None:
        # Staff would read one thing in the history, while the agent had been given another.
        if body.input is not None:
            raise InvalidRequest("Send input or resume, not both.", param="resume")
        return user_message(token, answer_message(body.resume)["content"], "resume")
    match given := body.input:
        case [{"role": "user", "content": content}] if token.allow_images:
            return user_message(token, content, "input")
    return user_message(token, given if isinstance(given, str) else None, "input")


def _get_turn(token: BrowserToken, turn_id: str) -> Response:
    check_turn_of(state().backend, token.session, turn_id)
    turn = wait_for_turn(state().one(Watcher), token.session.owner, turn_id, _query(Wait).wait)
    return json_text(_visible(turn, token).text)


def _rate_turn(token: BrowserToken, turn_id: str) -> Response:
    backend = state().backend
    check_turn_of(backend, token.session, turn_id)
    given = validate(NewFeedback, read_body()).model_dump() if request.method == "PUT" else None
    turn = rate_turn(backend, token.session.owner, turn_id, given)
    return json_response(_visible(turn, token).to_json() | {"feedback": given})


def _list_messages(token: BrowserToken) -> Response:
    return json_response(list_visible_messages(state().backend, token, _query(Page).page))


def _stream_turn(token: BrowserToken, turn_id: str) -> Response:
    check_turn_of(state().backend, token.session, turn_id)
    cursor = TextCursor.parse(request.headers.get("Last-Event-ID"))
    if cursor.status == "done":
        return Response(status=204)
    events = follow_turn(state().one(Watcher), token.session.owner, turn_id, cursor)
    return sse_response(_visible_events(token, events), turn_frame)


def _stream_session(token: BrowserToken) -> Response:
    web = state()

    def is_not_erased() -> bool:
        return find_token(web.backend, token.hash) is not None

    cursor = starting_cursor(token.session, _query(StreamStart))
    events = follow_session(web.one(Watcher), token.session, cursor, is_not_erased)
    return sse_response(_visible_events(token, events), session_frame)


def _visible_events(
    token: BrowserToken, events: Generator[Event | None, None, None]
) -> Generator[Event | None, None, None]:
    with closing(events):
        yield next(events)
        for event in events:
            if (
                event is None
                or event.kind in ("delta", "reset", "replaced", "erased")
                or (event.kind in ("tool_call", "tool_result") and token.show_tools)
            ):
                yield event
            elif event.kind in ("status", "done"):
                yield event._replace(
                    data=jsonio.dumps(visible_turn(json.loads(event.data), token.show_tools))
                )
            elif event.kind == "approval" and (shown := visible_approval(json.loads(event.data))):
                yield event._replace(data=jsonio.dumps(shown))
            elif event.kind == "message" and is_visible(
                (row := json.loads(event.data))["message"], token.show_tools
            ):
                yield event._replace(data=jsonio.dumps(visible_row(row, token.show_tools)))


def _visible(turn: EncodedTurn, token: BrowserToken) -> EncodedTurn:
    return turn._replace(text=jsonio.dumps(visible_turn(turn.to_json(), token.show_tools)))


def _body(model: type[Model]) -> Model:
    return validate(model, read_body())


def _query(model: type[Model]) -> Model:
    given = {name: value for name, value in request.args.items() if name != "token"}
    return validate(model, jsonio.clean(given))


VIEWS: dict[str, Callable[..., Response]] = {
    "turns.submit_turn": _submit,
    "ai_sdk.send_chat": lambda token: ai_sdk.send(Sender(token), _query(AiSdkQuery), _body(AiSdkChat)),
    "ai_sdk.resume_chat": lambda token: ai_sdk.resume(Sender(token), token.session.id, _query(AiSdkQuery)),
    "ai_sdk.list_chat_messages": lambda token: ai_sdk.load(Sender(token), token.session.id),
    "ag_ui.run_agent": lambda token: ag_ui.run(Sender(token), _query(AgUiQuery), _body(AgUiRun)),
    "turns.get_turn": _get_turn,
    "turns.stream_turn": _stream_turn,
    "feedback.put_feedback": _rate_turn,
    "feedback.delete_feedback": _rate_turn,
    "sessions.list_session_messages": _list_messages,
    "session_events.stream_session": _stream_session,
    "approvals.list_approvals": lambda token: approvals.list_own(token, _query(OwnApprovalSearch)),
    "approvals.get_approval": approvals.get_own,
    "approvals.decide_approval": approvals.decide_own,
}
