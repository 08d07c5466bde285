"""Routes for turns: submit, poll, stream, cancel and retry."""

from typing import Any

from flask import Response, request

from turnlane.api.audit import audited, audited_read
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes, idempotency_key
from turnlane.api.requests import Page, checked_callback_url
from turnlane.api.responses import json_response, json_text, sse_frame, sse_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core import jsonio
from turnlane.core.errors import InvalidRequest
from turnlane.core.messages import INPUT_ROLES, Message, answer_message, as_messages
from turnlane.core.roles import Role
from turnlane.core.triggers import event_message
from turnlane.core.turn import EncodedTurn
from turnlane.features.access.replies import check_reply
from turnlane.features.callbacks.replying import as_reply, same_address
from turnlane.features.secrets.sealing import sealed_for
from turnlane.features.sessions.erased import has_existed
from turnlane.features.sessions.reading import list_turns_by_status
from turnlane.features.streams.shapes import TurnStreamEvent
from turnlane.features.streams.text_cursor import TextCursor, TurnEvent
from turnlane.features.streams.turn_stream import follow_turn
from turnlane.features.streams.waiting import submit_and_wait, wait_for_turn
from turnlane.features.streams.watching import Watcher
from turnlane.features.turns.shapes import Append, Submit, TurnsByStatus, Wait
from turnlane.features.turns.steps import list_steps
from turnlane.features.turns.types import Step, Turn
from turnlane.queue.cancel import cancel
from turnlane.queue.replace import replace_turn
from turnlane.queue.retry import retry, try_now
from turnlane.queue.submit import NewTurn, check_new_results

routes = Routes("turns", __name__, url_prefix="/v1")

_ENDED_IN_TIME: Any = {200: {"description": "The turn, which ended within `wait`."}}


@routes.post("/sessions/<session_id>/turns")
@routes.query(Wait)
@routes.body(Submit)
@routes.returns(Turn, 202)
@routes.doc(responses=_ENDED_IN_TIME)
@audited(lambda body, **_: "turn.replaced" if body.replaces else None)
def submit_turn(session_id: str, query: Wait, body: Submit) -> Response:
    """Submit a turn. The first one creates the session."""
    new = NewTurn(
        session=caller().owner.session(session_id),
        input=_input_of(body),
        trigger="message" if body.event is None else "event",
        agent=body.agent,
        handoff=body.handoff,
        on_busy=body.on_busy,
        reply_to=checked_callback_url(body.callback_url),
        metadata=body.metadata,
        options=None if body.resume is None else {"resume": [body.resume]},
        question_id=body.question_id,
        idempotency_key=idempotency_key(),
    )
    web = state()
    new.secrets = sealed_for(web.backend, new.session, body.secrets)
    if body.question_id:
        new.reply_to = same_address(web.backend, new)
    if body.event is not None:
        with web.backend.db.connect() as db:
            new.must_exist = has_existed(db, new.session)
    if body.replaces is not None:
        return _accepted_after_wait(replace_turn(web.backend, new, body.replaces), query)
    check_new_results(web.backend, new)
    return accepted(submit_and_wait(web.one(Watcher), new, query.wait), query)


@routes.post("/sessions/<session_id>/messages")
@needs(Role.SUPPORT)
@routes.query(Wait)
@routes.body(Append)
@routes.returns(Turn, 202)
@routes.doc(responses=_ENDED_IN_TIME)
@audited(lambda body, **_: "reply.sent" if body.as_reply else "messages.appended")
def append_messages(session_id: str, query: Wait, body: Append) -> Response:
    """Append messages, in queue order, as a turn that calls no engine."""
    new = NewTurn(
        session=caller().owner.session(session_id),
        kind="append",
        input=as_messages(body.messages, param="messages"),
        reply_to=checked_callback_url(body.callback_url),
        metadata=body.metadata,
        idempotency_key=idempotency_key(),
        must_exist=caller().role is not Role.FULL,
    )
    check_reply(state().backend, caller().role, new.session, new.input, body.callback_url)
    if body.as_reply:
        new = as_reply(state().backend, new)
    return accepted(submit_and_wait(state().one(Watcher), new, query.wait), query)


@routes.get("/turns")
@routes.query(TurnsByStatus)
@routes.returns(list_of(Turn))
@audited_read("turns.listed")
def list_turns(query: TurnsByStatus) -> Response:
    """List the queued, running or failed turns of all sessions, newest first."""
    if query.unanswered and query.status != "failed":
        raise InvalidRequest("unanswered goes only with status=failed.", param="unanswered")
    backend, scopes = state().backend, query.scopes(caller().owner)
    return json_response(
        list_turns_by_status(
            backend, scopes, query.status, query.page, query.wants_responses, query.unanswered
        )
    )


@routes.get("/turns/<turn_id>")
@routes.query(Wait)
@routes.returns(Turn)
@audited_read("turn.read", "turns", staff_only=True)
def get_turn(turn_id: str, query: Wait) -> Response:
    """Read a turn, or wait for it to end."""
    return json_text(wait_for_turn(state().one(Watcher), caller().owner, turn_id, query.wait).text)


@routes.get("/turns/<turn_id>/steps")
@routes.query(Page)
@routes.returns(list_of(Step))
@audited_read("turn.read", "turns")
def list_turn_steps(turn_id: str, query: Page) -> Response:
    """List the model calls, tool calls and steps of all the turn's attempts, in the order that they started."""
    return json_response(list_steps(state().backend, caller().owner, turn_id, query.page))


@routes.get("/turns/<turn_id>/events")
@routes.streams(TurnStreamEvent)
@audited_read("turn.read", "turns", staff_only=True)
def stream_turn(turn_id: str) -> Response:
    """Stream a turn as status, delta, reset, tool_call, tool_result, approval and done. Last-Event-ID resumes."""
    cursor = TextCursor.parse(request.headers.get("Last-Event-ID"))
    if cursor.status == "done":
        wait_for_turn(state().one(Watcher), caller().owner, turn_id, 0)
        # Any other answer would have EventSource reconnect for ever.
        return Response(status=204)
    return sse_response(follow_turn(state().one(Watcher), caller().owner, turn_id, cursor), turn_frame)


@routes.post("/turns/<turn_id>/cancel")
@needs(Role.SUPPORT)
@routes.returns(Turn)
@audited("turn.cancelled", "turns")
def cancel_turn(turn_id: str) -> Response:
    """Cancel a turn. One that has ended is returned as it is."""
    return json_text(cancel(state().backend, caller().owner, turn_id).text)


@routes.post("/turns/<turn_id>/retry")
@needs(Role.SUPPORT)
@routes.query(Wait)
@routes.returns(Turn, 202)
@routes.doc(responses=_ENDED_IN_TIME)
@audited("turn.retried", "turns")
def retry_turn(turn_id: str, query: Wait) -> Response:
    """Submit a failed or cancelled turn's input as a new turn."""
    return _accepted_after_wait(retry(state().backend, caller().owner, turn_id, idempotency_key()), query)


@routes.post("/turns/<turn_id>/try-now")
@needs(Role.SUPPORT)
@routes.returns(Turn)
@audited("turn.hurried", "turns")
def try_turn_now(turn_id: str) -> Response:
    """End a turn's wait after a failed attempt. Any other turn is returned as it is."""
    return json_text(try_now(state().backend, caller().owner, turn_id).text)


def _accepted_after_wait(turn: EncodedTurn, query: Wait) -> Response:
    if query.wait:
        turn = wait_for_turn(state().one(Watcher), caller().owner, turn.id, query.wait)
    return accepted(turn, query)


def _input_of(body: Submit) -> list[Message]:
    if body.event is not None and (body.resume is not None or body.question_id):
        raise InvalidRequest("An event cannot answer a question. Send resume or input.", param="event")
    if body.resume is not None and body.input is None:
        return [answer_message(body.resume)]
    if body.event is None:
        if body.input is None and body.replaces is None:
            raise InvalidRequest("input is missing. Send input, event, resume or replaces.", param="input")
        return [] if body.input is None else as_messages(body.input, roles=INPUT_ROLES)
    if body.input is not None:
        raise InvalidRequest("Send input or event, not both.", param="event")
    if body.on_busy in ("merge", "interrupt"):
        message = 'An event never merges with or interrupts a message. Its on_busy is "enqueue" or "reject".'
        raise InvalidRequest(message, param="on_busy")
    return [event_message(body.event)]


def accepted(turn: EncodedTurn, query: Wait) -> Response:
    response = json_text(turn.text, 200 if query.wait and turn.is_final else 202)
    response.headers["Location"] = f"/v1/turns/{turn.id}"
    return response


def turn_frame(event: TurnEvent) -> str:
    data = jsonio.dumps({"text": event.data}) if event.kind == "delta" else event.data or "{}"
    return sse_frame(event.kind, data, event.id)
