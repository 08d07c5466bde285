"""Following a turn, and sending it as a response's server-sent events."""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from flask import Response, request

from turnlane.api.responses import sse_frame, sse_response
from turnlane.core import jsonio
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.features.responses.stored import StoredResponse, no_response
from turnlane.features.streams.text_cursor import TextCursor, TurnEvent
from turnlane.features.streams.turn_stream import follow_turn
from turnlane.features.streams.watching import Watcher
from turnlane.web.protocols.openai.events import ResponseEvents
from turnlane.web.protocols.openai.response_object import response_id_of
from turnlane.web.protocols.openai.retries import web_stopping
from turnlane.web.protocols.shown import restarted


class _LiveCursor(TextCursor):
    """Passes on only live text. `ResponseEvents` takes the rest from the finished turn."""

    def show_end(self, attempt: int, text: str, turn: str, approvals: object = ()) -> Iterator[TurnEvent]:
        yield TurnEvent("done", "", turn)


def stream_response(
    watcher: Watcher,
    owner: Owner,
    stored: StoredResponse,
    *,
    after: int | None = None,
    by_word: bool = False,
    on_end: Callable[[], None] = lambda: None,
) -> Response:
    """Answer with a response's events. `on_end` is called before the last events, or when the stream breaks off."""
    events = ResponseEvents(stored.turn.to_json(), stored.options, after, by_word=by_word)
    # OpenAI's own SDKs take the text from the `done` events, and are promised that those come.
    headers = request.headers
    reads_only_deltas = (
        "ai-sdk" in headers.get("User-Agent", "") or headers.get("Turnlane-On-Restart") == "error"
    )

    def frames() -> Generator[str | None, None, None]:
        cursor, finished = _LiveCursor(), None
        try:
            with closing(follow_turn(watcher, owner, stored.turn.id, cursor)) as followed:
                next(followed)
                yield None
                yield from map(_frame, events.begin())
                for event in followed:
                    if event is None:
                        yield None
                    elif event.kind == "delta":
                        yield from map(_frame, events.text(cursor.attempt, cursor.part, event.data))
                    elif event.kind == "done":
                        finished = json.loads(event.data)
                    elif cursor.status == "running":
                        yield from map(_frame, events.running())
        finally:
            on_end()
        failed = None if finished else web_stopping(stored) if watcher.closing else no_response()
        if finished and reads_only_deltas and events.has_abandoned_text(finished):
            kept = stored.options["response"]["store"]
            failed = restarted(
                f"Retrieve {response_id_of(finished['id'])}." if kept else "Send the request again."
            )
        if finished and not failed:
            yield from map(_frame, events.end(finished))
        elif failed:
            # A stream that just ended would look complete. The SDKs raise only for a nested `error`.
            error = failed.to_dict()
            yield _frame({**error, "type": "error", "sequence_number": max(events.last, 0), "error": error})
        yield "data: [DONE]\n\n"

    return sse_response(frames(), str)


def _frame(event: Json) -> str:
    return sse_frame(event["type"], jsonio.dumps(event))
