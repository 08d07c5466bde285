"""Reading a stream of server-sent events one at a time, as far as a test needs."""

import json
from contextlib import contextmanager
from typing import NamedTuple

import httpx2


class Sent(NamedTuple):
    kind: str
    id: str
    data: dict


class OpenStream:
    def __init__(self, response):
        self.seen = []
        self._events = (
            Sent(sent.event, sent.id, json.loads(sent.data))
            for sent in httpx2.EventSource(response)
            if sent.data
        )

    def until(self, kind, **fields):
        """Read on to the next event of this kind that has these fields, and return it."""
        for event in self._events:
            self.seen.append(event)
            if event.kind == kind and fields.items() <= event.data.items():
                return event
        raise AssertionError(f"The stream ended before {kind} {fields}, after {self.seen}.")

    def rest(self):
        """Read until the server ends the stream."""
        return list(self._events)


@contextmanager
def open_stream(http, path, last_id=None, **query):
    headers = {"Last-Event-ID": last_id} if last_id else {}
    with http.stream("GET", path, params=query, headers=headers) as response:
        assert response.status_code == 200, response.read()
        yield OpenStream(response)


def text_of_turn(events, turn_id):
    """What a client that obeys `reset` shows."""
    text = ""
    for kind, _, data in events:
        if kind in ("delta", "reset") and data.get("turn_id", turn_id) == turn_id:
            text = text + data["text"] if kind == "delta" else ""
    return text


def contents(events):
    return [event.data["message"]["content"] for event in events if event.kind == "message"]
