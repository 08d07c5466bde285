"""Routes for a session's schedules: add, list and remove."""

from flask import Response
from pydantic import Field

from turnlane.api.audit import audited, audited_read
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes, idempotency_key
from turnlane.api.requests import CallbackUrl, Metadata, Page, checked_callback_url
from turnlane.api.responses import json_response
from turnlane.api.shapes import Deleted, list_of
from turnlane.api.state import state
from turnlane.features.schedules import stored
from turnlane.features.schedules.types import NewSchedule, Schedule

routes = Routes("schedules", __name__, url_prefix="/v1")


class AddSchedule(NewSchedule):
    agent: str | None = Field(default=None, description="For a session that has none yet.")
    callback_url: CallbackUrl | None = None
    metadata: Metadata | None = None


@routes.post("/sessions/<session_id>/schedules")
@routes.body(AddSchedule)
@routes.returns(Schedule, 201)
@audited("schedule.set")
def add_schedule(session_id: str, body: AddSchedule) -> Response:
    """Have the session get an event later: after a delay, at a time, or by a cron expression."""
    made = stored.add_schedule(
        state().backend,
        caller().owner.session(session_id),
        body,
        agent=body.agent,
        callback_url=checked_callback_url(body.callback_url),
        metadata=body.metadata,
        idempotency_key=idempotency_key(),
    )
    return json_response(made, 201)


@routes.get("/sessions/<session_id>/schedules")
@routes.query(Page)
@routes.returns(list_of(Schedule))
@audited_read("session.read")
def list_schedules(session_id: str, query: Page) -> Response:
    """List the schedules that are still to fire, by key."""
    return json_response(
        stored.list_schedules(state().backend, caller().owner.session(session_id), query.page)
    )


@routes.delete("/sessions/<session_id>/schedules/<key>")
@routes.returns(Deleted)
@audited("schedule.removed")
def remove_schedule(session_id: str, key: str) -> Response:
    """Remove a schedule."""
    stored.remove_schedule(state().backend, caller().owner.session(session_id), key)
    return json_response({"id": key, "object": "schedule", "deleted": True})
