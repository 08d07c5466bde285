"""What the stand-ins for messaging platforms share. They need no pytest.

with Telegram() as telegram:                       # telegram.table("shop", agent) goes in turnlane.toml
    telegram.post(url, telegram.message(ana, "Hi"))
    telegram.script(ana, "429", "hang")            # what happens to the next sends to her
    telegram.sent[telegram.conversation(ana)]      # what she has been sent
    telegram.violations                            # requests that the platform would not take
"""

import itertools
import json
import socket
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2
from werkzeug.formparser import FormDataParser
from werkzeug.http import parse_options_header

_numbers = itertools.count(int(time.time()))
# With these the message arrives, and its sender does not learn of it.
ARRIVES_UNANSWERED = ("hang", "drop", "502")


def number():
    return next(_numbers)


class Hook(NamedTuple):
    body: bytes
    headers: dict


class Attached(NamedTuple):
    data: bytes
    media_type: str
    name: str = "file"


@dataclass
class Sent:
    # As the customer reads it, and as it was written.
    text: str = ""
    written: str = ""
    # Each label's data.
    buttons: dict = field(default_factory=dict)
    file: Attached | None = None
    ref: str = ""


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    fields: dict
    files: dict
    body: bytes


class Refusal(Exception):
    """Its arguments are an answer: a status, a body and perhaps headers."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length or (self.command == "POST" and "Content-Length" not in self.headers):
            raise ConnectionError("Its sender was killed.")
        media_type, options = parse_options_header(self.headers.get("Content-Type", ""))
        _, form, files = FormDataParser().parse(BytesIO(body), media_type, len(body), options)
        fields = json.loads(body) if media_type == "application/json" else form.to_dict()
        files = {name: Attached(each.read(), each.mimetype, each.filename) for name, each in files.items()}
        request = Request(self.command, urlsplit(self.path).path, self.headers, fields, files, body)
        status, content, headers = (*self.server.platform.answer(request), {})[:3]
        if status is None:
            self.close_connection = True
            return self.connection.shutdown(socket.SHUT_RDWR)
        if not isinstance(content, bytes):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
        return None

    do_GET = do_POST = answer

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class Platform:
    """A subclass has `kind`, `token`, `route`, `refusal`, `conversation`, `message`, `click` and `sign`."""

    secret = "a-secret-of-the-platform"

    def __init__(self, gap=0.0):
        """A send to a conversation within `gap` seconds of the last is refused, as too fast."""
        self.gap = gap
        self.sent, self.typing, self.notices = defaultdict(list), defaultdict(int), defaultdict(list)
        self.violations, self.waiting, self.too_fast = [], [], 0
        # Called with a conversation that has no script. It gives a fault, or None.
        self.default = lambda _conversation: None
        self.files, self.held_files, self.downloads = {}, {}, []
        self._scripts, self._sent_at = defaultdict(deque), {}
        self._lock, self.closed = threading.Lock(), threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.platform = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._http = httpx2.Client(timeout=60, trust_env=False, verify=False)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()
        self._http.close()

    @property
    def env(self):
        return {f"{self.kind.upper()}_TOKEN": self.token, f"{self.kind.upper()}_SECRET": self.secret}

    def table(self, name, agent, **settings):
        variables = {"token_env": f"{self.kind.upper()}_TOKEN", "secret_env": f"{self.kind.upper()}_SECRET"}
        every = {"kind": self.kind, "agent": agent, "api_url": self.url, **variables, **settings}
        return "\n".join([f"[channels.{name}]", *(f"{key} = {json.dumps(every[key])}" for key in every), ""])

    def post(self, url, hook):
        return self._http.post(url, content=hook.body, headers=hook.headers)

    def script(self, conversation, *faults):
        """A fault is "hang", "drop", "502", "503", "429", "401", "blocked", a function that gives one, or None."""
        self._scripts[conversation].extend(faults)

    def host(self, file, held=None):
        """Returns the file's id. Its download waits for the event `held`."""
        self.files[its_id := f"f{number()}"], self.held_files[its_id] = file, held
        return its_id

    def serve_file(self, its_id):
        self.downloads.append(its_id)
        while self.held_files[its_id] and not (self.held_files[its_id].wait(0.1) or self.closed.is_set()):
            pass
        file = self.files[its_id]
        return (200, file.data, {"Content-Type": file.media_type}) if file.data else (404, b"")

    def answer(self, request):
        try:
            return self.route(request)
        except Refusal as refusal:
            return refusal.args
        except Exception as error:
            self.violations.append(f"{request.path}: {error!r}")
            return 400, {}

    def accept(self, conversation, sent, pace_key=None):
        """Raises Refusal unless the sender is to be told that it has arrived."""
        with self._lock:
            script, now, key = self._scripts[conversation], time.monotonic(), pace_key or conversation
            if now - self._sent_at.get(key, 0) < self.gap:
                self.too_fast += 1
                raise Refusal(*self.refusal("429"))
            fault = script.popleft() if script else self.default(conversation)
            if fault is None or fault in ARRIVES_UNANSWERED:
                self._sent_at[key] = now
                self.sent[conversation].append(sent)
        if callable(fault):
            self.waiting.append(conversation)
            fault = fault()
        if fault == "hang":
            self.closed.wait(60)
        if fault in ("hang", "drop"):
            raise Refusal(None, b"")
        if fault:
            raise Refusal(*((int(fault), b"<html>No.</html>") if fault[0] == "5" else self.refusal(fault)))
