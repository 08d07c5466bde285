"""A callback receiver on loopback, with scriptable failures. It needs no pytest.

    with Receiver(secret) as receiver:                  # callback_url = receiver.url
        receiver.script(answer(500), drop(), hang())    # then `default`, which answers 204
        receiver.default = flaky(1 / 3, seed=1)
        ...
        receiver.accepted("alice")                      # her callbacks that got a 2xx, first arrivals only

The stack needs `env=ALLOW_LOOPBACK`. A step is any function of a `Callback`.
"""

import json
import random
import select
import socket
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

ALLOW_LOOPBACK = {"TURNLANE_CALLBACK_ALLOW": "127.0.0.1"}


class Callback:
    """One request. `verified` is None if the receiver has no secret, and `status` until it is answered."""

    def __init__(self, handler, body, secret):
        self.body = body
        self.path = handler.path
        self.headers = {name.lower(): value for name, value in handler.headers.items()}
        self.id = self.headers.get("webhook-id")
        self.event = json.loads(body)
        self.turn = self.event["data"]
        self.verified = self.is_signed_with(secret) if secret else None
        self.status = None
        self._handler = handler

    def is_signed_with(self, secret):
        try:
            Webhook(secret).verify(self.body, self.headers)
        except WebhookVerificationError:
            return False
        return True

    def respond(self, status, headers=None):
        self.status = status
        self._handler.send_response(status)
        for name, value in {"Content-Length": 0, **(headers or {})}.items():
            self._handler.send_header(name, str(value))
        self._handler.end_headers()

    def write(self, data):
        self._handler.wfile.write(data)

    def drop(self):
        self._handler.connection.shutdown(socket.SHUT_RDWR)

    def pause(self, seconds=0.05):
        """Raises if the sender goes away meanwhile."""
        if self._handler.server.stopping or select.select([self._handler.connection], [], [], seconds)[0]:
            raise ConnectionResetError


def answer(status=204, headers=None):
    return lambda callback: callback.respond(status, headers)


def drop():
    """Close the connection with no answer."""
    return Callback.drop


def hang(until=None, then=None):
    """Say nothing until the event `until` is set, and then take the step `then`, or answer 204."""

    def step(callback):
        while not (until and until.is_set()):
            callback.pause()
        (then or answer())(callback)

    return step


def drip():
    """Send headers that never end, a byte at a time."""

    def step(callback):
        callback.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        while True:
            callback.pause()
            callback.write(b".")

    return step


def flaky(rate, seed=0):
    """Fail this share of requests, with a 500, a 503 or a dropped connection."""
    chance = random.Random(seed)
    failures = (answer(500), answer(503), drop())
    return lambda callback: (chance.choice(failures) if chance.random() < rate else answer())(callback)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:  # Its sender was killed.
            raise ConnectionResetError
        self.server.take(self, body)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """A context manager. `requests` holds every request, in order of arrival."""

    request_queue_size = 512

    def __init__(self, secret=None, port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.secret = secret
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/callbacks"
        self.default = answer()
        self.requests = []
        self.stopping = False
        self._script = deque()
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping = True
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        self._script.extend(steps)

    def accepted(self, session_id=None):
        """The callbacks that were answered with 2xx, in order, without repeats."""
        first = {}
        for callback in list(self.requests):
            if 200 <= (callback.status or 0) < 300 and session_id in (None, callback.turn.get("session_id")):
                first.setdefault(callback.id, callback)
        return list(first.values())

    def take(self, handler, body):
        if self.stopping:
            raise ConnectionResetError
        callback = Callback(handler, body, self.secret)
        with self._lock:
            self.requests.append(callback)
            step = self._script.popleft() if self._script else self.default
        step(callback)
