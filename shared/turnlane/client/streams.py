"""The clients' methods that follow server-sent events, across as many connections as it takes."""

import json
import time
from dataclasses import dataclass, field
from typing import Unpack

import httpx2

from turnlane.client.calls import Input, SubmitOptions, session_path, submit, turn_path
from turnlane.client.exchange import Outcome, Patience, Plan, Server, as_error, is_passing
from turnlane.core.errors import InvalidRequest, Unavailable
from turnlane.core.jsonio import Json
from turnlane.features.approvals.types import Approval
from turnlane.features.sessions.types import MessageRow
from turnlane.features.streams.types import ToolCall, ToolResult
from turnlane.features.turns.types import Turn

_TURN_EVENTS = ("status", "delta", "reset", "tool_call", "tool_result", "approval", "done")
_SESSION_EVENTS = (*_TURN_EVENTS, "message", "replaced", "erased")
# The server sends keep-alives, so a connection that is silent for this long is dead.
_SILENCE_SECONDS = 45
# `done` holds a whole turn, which may be far over the HTTP library's default limit.
MAX_EVENT_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Event:
    """One event of a stream.

    `data` is what the server sent. `text` is set on `delta`, `turn` on `status` and `done`, and `row` on `message`.
    `tool_call`, `tool_result` and `approval` are set on the events of those names.
    """

    type: str
    id: str | None = None
    text: str = ""
    turn: Turn | None = None
    row: MessageRow | None = None
    data: Json = field(default_factory=dict, repr=False)
    tool_call: ToolCall | None = None
    tool_result: ToolResult | None = None
    approval: Approval | None = None


class Stream:
    def __init__(self, server: Server, path: str, last_id: str | None, *, of_turn: bool) -> None:
        self._server = server
        self._path = path
        self._last_id = last_id
        self._of_turn = of_turn
        self._patience = Patience(server.retry_seconds)
        self._opened: float | None = None
        self.ended = False

    def request(self) -> httpx2.Request:
        headers = {"Accept": "text/event-stream"} | (
            {"Last-Event-ID": self._last_id} if self._last_id else {}
        )
        request = self._server.request("GET", self._path, headers=headers)
        request.extensions["timeout"]["read"] = max(self._server.timeout, _SILENCE_SECONDS)
        return request

    def has_events(self, response: httpx2.Response) -> bool:
        self.ended = response.status_code == 204  # The stream was resumed after its last event.
        self._opened = time.monotonic() if response.status_code == 200 else None
        return response.status_code == 200

    def read(self, sent: httpx2.ServerSentEvent) -> Event | None:
        """Note the event's id and parse it. Returns None for an event that this release does not know."""
        if sent.id and sent.id != self._last_id:
            self._last_id, self._patience.failures = sent.id, 0
        if sent.event not in (_TURN_EVENTS if self._of_turn else _SESSION_EVENTS) or not sent.data:
            return None
        data = json.loads(sent.data)
        self.ended = sent.event == ("done" if self._of_turn else "erased")
        turn = Turn.model_validate(data) if sent.event in ("status", "done") else None
        row = MessageRow.model_validate(data) if sent.event == "message" else None
        text = data["text"] if sent.event == "delta" else ""
        call = ToolCall.model_validate(data) if sent.event == "tool_call" else None
        result = ToolResult.model_validate(data) if sent.event == "tool_result" else None
        approval = Approval.model_validate(data) if sent.event == "approval" else None
        return Event(sent.event, self._last_id, text, turn, row, data, call, result, approval)

    def delay_after(self, outcome: Outcome) -> float:
        """Return how long to sleep before connecting again. Raises if connecting again cannot help."""
        # A quiet stream that a proxy cuts every minute is healthy.
        if self._opened is not None and time.monotonic() - self._opened > 1:
            self._patience.failures = 0
        self._opened = None
        if isinstance(outcome, httpx2.Response) and outcome.is_success:
            return self._patience.delay_after(Unavailable("The server keeps closing the stream."))
        if not is_passing(outcome):
            raise as_error(self._server, outcome)
        return self._patience.delay_after(as_error(self._server, outcome))


def turn_events(
    server: Server,
    turn_or_session: Turn | str,
    /,
    input: Input | None = None,
    *,
    last_event_id: str | None = None,
    **options: Unpack[SubmitOptions],
) -> Plan[Stream]:
    """Stream a turn's events until `done`: `stream(turn)`, or `stream(session_id, input)` to submit one.

    The text of the `delta` events since the last `reset` is the reply so far.
    """
    turn = turn_or_session
    if input is not None and isinstance(turn, str):
        turn = yield from submit(server, turn, input, **options)
    elif input is not None or options:
        raise InvalidRequest("Call stream(turn) to follow a turn, or stream(session_id, input, ...).")
    return Stream(server, turn_path(turn, "/events"), last_event_id, of_turn=True)


def session_events(server: Server, session_id: str, *, last_event_id: str | None = None) -> Plan[Stream]:
    """Stream the session's turns and messages from its beginning, until it is erased or you stop reading."""
    yield from ()
    return Stream(server, session_path(session_id, "/events"), last_event_id, of_turn=False)
