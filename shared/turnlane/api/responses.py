"""Writing responses: JSON, errors and server-sent events."""

import logging
import math
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from flask import Response, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from turnlane.api.connection import while_read
from turnlane.api.inputs import MAX_BODY_BYTES
from turnlane.core import jsonio
from turnlane.core.errors import TurnlaneError

log = logging.getLogger(__name__)

Event = TypeVar("Event")

# What to put in place of characters that would split an event's line. In JSON the first two can only be white space.
# The others end a line for clients that use `splitlines`.
_LINE_BREAKS = (("\n", " "), ("\r", " "), ("\x85", r"\u0085"), ("\u2028", r"\u2028"), ("\u2029", r"\u2029"))

_HTTP_PROBLEMS = {
    404: (
        "There is no such route. /openapi.json lists them; ids in a path are percent-encoded.",
        "route_not_found",
    ),
    405: ("This route does not take this method.", "method_not_allowed"),
    413: (f"The request body is larger than {MAX_BODY_BYTES // 2**20} MiB.", "body_too_large"),
}


def json_text(text: str, status: int = 200) -> Response:
    return Response(text, status, content_type="application/json")


def json_response(value: object, status: int = 200) -> Response:
    return json_text(jsonio.dumps(value), status)


def error_response(error: Exception) -> Response:
    known = error if isinstance(error, TurnlaneError) else _as_turnlane_error(error)
    response = json_response({"error": jsonio.clean(known.to_dict())}, known.status)
    if known.retry_after is not None:
        response.headers["Retry-After"] = str(math.ceil(known.retry_after))
    if known.code == "budget_exceeded":
        # Turnlane's client and OpenAI's would otherwise try a 429 again.
        response.headers["X-Should-Retry"] = "false"
    if known.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(error.valid_methods or ())
    return response


def _as_turnlane_error(error: Exception) -> TurnlaneError:
    if isinstance(error, HTTPException) and error.code and error.code < 500:
        message, code = _HTTP_PROBLEMS.get(error.code, (error.description or error.name, "invalid_request"))
        known = TurnlaneError(message, code=code)
        known.status, known.type = error.code, "invalid_request_error"
        return known
    log.error("Request failed", exc_info=error, extra={"route": str(request.url_rule)})
    return TurnlaneError("Turnlane failed to handle this request. The web process's log has the cause.")


def sse_frame(kind: str, data: str, event_id: str | None = None) -> str:
    """Write one server-sent event. `data` is JSON."""
    head = f"event: {kind}\n" if event_id is None else f"id: {event_id}\nevent: {kind}\n"
    return head + _data_line(data)


def data_frame(event: object) -> str:
    """An event with no name and no id."""
    return _data_line(jsonio.dumps(event))


def _data_line(data: str) -> str:
    for line_break, spelling in _LINE_BREAKS:
        data = data.replace(line_break, spelling)
    return f"data: {data}\n\n"


def sse_response(
    events: Generator[Event | None, None, None], frame: Callable[[Event], str], last: str = ""
) -> Response:
    """Answer with a stream of server-sent events.

    `events` must yield None first, once it knows that the request is good. An error before that is still an ordinary
    error response. Each later None is sent as a keep-alive.
    """
    next(events)

    def frames() -> Iterator[str]:
        yield ": open\n\n"
        for event in events:
            yield ": keep-alive\n\n" if event is None else frame(event)
        if last:
            yield last

    # Without X-Accel-Buffering, nginx holds the events back until the stream ends.
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    response = Response(
        while_read(frames()), content_type="text/event-stream; charset=utf-8", headers=headers
    )
    response.call_on_close(events.close)
    return response
