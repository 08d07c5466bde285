"""The route for a session's stream."""

from flask import Response, request
from pydantic import Field

from turnlane.api.audit import audited_read
from turnlane.api.caller import caller
from turnlane.api.inputs import Routes
from turnlane.api.requests import Query
from turnlane.api.responses import sse_frame, sse_response
from turnlane.api.state import state
from turnlane.core.ids import SessionKey
from turnlane.features.streams.session_changes import cursor_after
from turnlane.features.streams.session_cursor import SessionCursor, SessionEvent
from turnlane.features.streams.session_stream import follow_session
from turnlane.features.streams.shapes import SessionStreamEvent
from turnlane.features.streams.watching import Watcher

routes = Routes("session_events", __name__, url_prefix="/v1")


class StreamStart(Query):
    last_event_id: str | None = Field(default=None, description="As the Last-Event-ID header, which wins.")
    after: str | None = Field(default=None, description="Start after this message, not at the beginning.")


@routes.get("/sessions/<session_id>/events")
@routes.query(StreamStart)
@routes.streams(SessionStreamEvent)
@audited_read("session.read")
def stream_session(session_id: str, query: StreamStart) -> Response:
    """Stream a session, even before it exists, as its turns' events, and message and erased events."""
    key = caller().owner.session(session_id)
    return sse_response(follow_session(state().one(Watcher), key, starting_cursor(key, query)), session_frame)


def starting_cursor(key: SessionKey, query: StreamStart) -> SessionCursor:
    # EventSource reconnects to the same URL, and only the header has moved on.
    if event_id := request.headers.get("Last-Event-ID") or query.last_event_id:
        return SessionCursor.parse(event_id)
    if query.after is None:
        return SessionCursor()
    return cursor_after(state().backend, key, query.after)


def session_frame(event: SessionEvent) -> str:
    return sse_frame(event.kind, event.data, event.id)
