"""Routes for sessions: list, read, change, fork and erase."""

from urllib.parse import quote

from flask import Response

from turnlane.api import shapes
from turnlane.api.audit import NO_TEXT, audited, audited_read, not_audited
from turnlane.api.caller import caller, needs
from turnlane.api.inputs import Routes, idempotency_key
from turnlane.api.requests import Page
from turnlane.api.responses import json_response
from turnlane.api.shapes import list_of
from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest
from turnlane.core.roles import Role
from turnlane.features.sessions import changing, erasing, forking, reading, redaction, scopes
from turnlane.features.sessions.reading import session_json
from turnlane.features.sessions.shapes import ErasedScope, Fork, ScopeSearch, SessionPatch
from turnlane.features.sessions.types import MessageRow, Scope, Session
from turnlane.features.turns.types import Turn

routes = Routes("sessions", __name__, url_prefix="/v1")


@routes.get("/scopes")
@routes.query(ScopeSearch)
@routes.returns(list_of(Scope))
@not_audited(NO_TEXT)
def list_scopes(query: ScopeSearch) -> Response:
    """List the tenant's scopes that hold a session or a memory, by name."""
    return json_response(scopes.list_scopes(state().backend, caller().owner.tenant, query.prefix, query.page))


@routes.get("/sessions/<session_id>")
@routes.returns(Session)
@audited_read("session.read")
def get_session(session_id: str) -> Response:
    """Read a session."""
    return json_response(
        session_json(reading.read_session(state().backend, caller().owner.session(session_id)))
    )


def _what_a_patch_does(body: SessionPatch, **_: str) -> str:
    if "paused" not in body.model_fields_set:
        return "session.changed"
    return "session.paused" if body.paused else "session.resumed"


@routes.patch("/sessions/<session_id>")
@needs(Role.SUPPORT)
@routes.body(SessionPatch)
@routes.returns(Session)
@audited(_what_a_patch_does)
def patch_session(session_id: str, body: SessionPatch) -> Response:
    """Change a session, creating it if need be."""
    changes = {name: getattr(body, name) for name in body.model_fields_set - {"answer"}}
    if {"expires_at", "expire_after_seconds"} <= changes.keys():
        raise InvalidRequest("Send expires_at or expire_after_seconds, not both.", param="expires_at")
    if body.answer and body.paused:
        raise InvalidRequest("The agent cannot answer in a paused session. Leave answer out.", param="answer")
    key, role = caller().owner.session(session_id), caller().role
    for name in sorted(changes.keys() - {"paused"}):
        role.require(Role.FULL, f"Changing {name}", name)
    session = changing.patch(
        state().backend, key, changes, must_exist=role is not Role.FULL, answer=body.answer
    )
    return json_response(session_json(session))


@routes.delete("/sessions/<session_id>")
@routes.returns(shapes.Deleted)
@audited("session.erased")
def erase_session(session_id: str) -> Response:
    """End a session's unfinished turns, and erase all that it holds."""
    erasing.erase_session(state().backend, caller().owner.session(session_id))
    return json_response({"id": session_id, "object": "session", "deleted": True})


@routes.delete("/scope")
@routes.returns(ErasedScope)
@audited("scope.erased")
def erase_scope() -> Response:
    """Erase every session, and the memory, of the scope that Turnlane-Scope names."""
    owner = caller().owner
    if not owner.scope:
        # A forgotten header must not erase every session that has no scope.
        raise InvalidRequest("Name the scope to erase in the Turnlane-Scope header.", param="Turnlane-Scope")
    count = erasing.erase_scope(state().backend, owner)
    return json_response({"scope": owner.scope, "deleted": True, "sessions": count})


@routes.get("/sessions/<session_id>/messages")
@routes.query(Page)
@routes.returns(list_of(MessageRow, "Message"))
@audited_read("session.read")
def list_session_messages(session_id: str, query: Page) -> Response:
    """List a session's messages, oldest first."""
    return json_response(
        reading.list_messages(state().backend, caller().owner.session(session_id), query.page)
    )


@routes.delete("/sessions/<session_id>/messages/<message_id>")
@routes.returns(shapes.Deleted)
@audited("message.deleted")
def delete_session_message(session_id: str, message_id: str) -> Response:
    """Remove a message from the history, and its copies from turns, steps, callbacks and replays."""
    redaction.delete_message(state().backend, caller().owner.session(session_id), message_id)
    return json_response({"id": message_id, "object": "message", "deleted": True})


@routes.get("/sessions/<session_id>/turns")
@routes.query(Page)
@routes.returns(list_of(Turn))
@audited_read("session.read")
def list_turns_of_session(session_id: str, query: Page) -> Response:
    """List a session's turns, oldest first."""
    return json_response(reading.list_turns(state().backend, caller().owner.session(session_id), query.page))


@routes.post("/sessions/<session_id>/fork")
@routes.body(Fork)
@routes.returns(Session, 201)
@audited("session.forked")
def fork_session(session_id: str, body: Fork) -> Response:
    """Copy a session, up to a turn, into a new one."""
    source = caller().owner.session(session_id)
    fork = forking.fork(state().backend, source, body.id, body.turn_id, idempotency_key())
    response = json_response(session_json(fork), 201)
    response.headers["Location"] = f"/v1/sessions/{quote(fork.id, safe='')}"
    return response
