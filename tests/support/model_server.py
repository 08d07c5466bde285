"""A scriptable stand-in for an OpenAI-compatible model server, on loopback.

    with ModelServer() as server:                       # base_url = server.url
        server.script(fail(503), calls(("refund", {"order": 7})), say("Done."))
        server.on("slow", hang())                       # for requests whose last user message is "slow"
        ...
        server.requests[0].messages

A request takes the next step scripted for its last user message, or else the next of `script`, or else
`default`, which echoes. A step is any function of a `Request`.
"""

import json
import select
import socket
import threading
from collections import defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {
    "prompt_tokens": 10,
    "completion_tokens": 5,
    "total_tokens": 15,
    "prompt_tokens_details": {"cached_tokens": 4},
    "completion_tokens_details": {"reasoning_tokens": 2},
}
_CHUNK = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "stand-in"}


class Request:
    def __init__(self, handler, body):
        self.body = body
        self.path = handler.path
        self.headers = handler.headers
        self.client_port = handler.client_address[1]
        self.messages = body.get("messages", [])
        self.text = next((m["content"] for m in reversed(self.messages) if m["role"] == "user"), "")
        if isinstance(self.text, list) and [part["type"] for part in self.text] == ["text"]:
            self.text = self.text[0]["text"]
        if isinstance(self.text, str):
            # The note of hidden calls is joined with a session's first message.
            self.text = self.text.rpartition("</calls>\n\n")[2]
        # Set once the client is seen to have closed the connection before the answer ended.
        self.closed = threading.Event()
        self._handler = handler
        self._streaming = False

    def respond(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._head(
            status, {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}
        )
        self._handler.wfile.write(data)

    def send(self, event):
        """Send bytes as they are, or anything else as a `data:` event."""
        if not self._streaming:
            self._streaming = True
            self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        data = event if isinstance(event, bytes) else f"data: {json.dumps(event)}\n\n".encode()
        self._handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def drop(self):
        """Close the connection without ending the answer."""
        self._handler.connection.shutdown(socket.SHUT_RDWR)

    def wait(self, until=None, keep_alive=False):
        """Block until the event `until` is set. Raises if the client goes away first."""
        while not (until and until.is_set()):
            if self._handler.server.stopping or select.select([self._handler.connection], [], [], 0.02)[0]:
                raise ConnectionResetError
            if keep_alive:
                self.send(b": keep-alive\n\n")

    def _head(self, status, headers):
        self._handler.send_response(status)
        for name, value in headers.items():
            self._handler.send_header(name, str(value))
        self._handler.end_headers()


def delta(finish_reason=None, **fields):
    choice = {"index": 0, "delta": fields, "finish_reason": finish_reason}
    return _CHUNK | {"choices": [choice]}


def _answer(request, message, deltas, finish_reason):
    if not request.body.get("stream"):
        for item in deltas:
            if isinstance(item, threading.Event):
                request.wait(item)
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
        body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": "stand-in"}
        request.respond(200, body | {"choices": [choice], "usage": USAGE})
        return
    usage = [_CHUNK | {"choices": [], "usage": USAGE}] if request.body.get("stream_options") else []
    events(delta(role="assistant"), *deltas, delta(finish_reason), *usage, b"data: [DONE]\n\n")(request)


def say(*pieces, finish_reason="stop"):
    """Reply with the text `pieces`. At a `threading.Event` among them, wait until it is set."""
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    deltas = [delta(content=piece) if isinstance(piece, str) else piece for piece in pieces]
    return lambda request: _answer(request, {"content": text}, deltas, finish_reason)


def calls(*wanted, text=None, finish_reason="tool_calls"):
    """Call tools, each given as (name, arguments) or (name, arguments, id). Ids default to call_1, ..."""
    made, deltas = [], [delta(content=text)] if text else []
    for index, (name, arguments, *given_id) in enumerate(wanted):
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        head = {"id": given_id[0] if given_id else f"call_{index + 1}", "type": "function"}
        made.append(head | {"function": {"name": name, "arguments": arguments}})
        deltas += [
            delta(
                tool_calls=[head | {"index": index, "function": {"name": name, "arguments": arguments[:3]}}]
            ),
            delta(tool_calls=[{"index": index, "function": {"arguments": arguments[3:]}}]),
        ]
    return lambda request: _answer(request, {"content": text, "tool_calls": made}, deltas, finish_reason)


def fail(status, body="The stand-in failed on purpose.", headers=None):
    body = {"error": {"message": body}} if isinstance(body, str) else body
    return lambda request: request.respond(status, body, headers)


def events(*items):
    """Stream exactly `items`: events to send, `threading.Event`s to wait for, and steps to run."""

    def step(request):
        for item in items:
            if isinstance(item, threading.Event):
                request.wait(item)
            elif callable(item):
                item(request)
            else:
                request.send(item)

    return step


def hang(keep_alive=False):
    """Never answer. Without `keep_alive`, not even a header is sent."""
    return lambda request: request.wait(keep_alive=keep_alive)


def echo(request):
    say("echo: ", str(request.text))(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = Request(self, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        try:
            self.server.take_step(request)(request)
            if request._streaming:
                self.wfile.write(b"0\r\n\r\n")
        except OSError:
            self.close_connection = True
            request.closed.set()

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 2048

    def __init__(self, default=echo):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.default = default
        self.requests = []
        self.stopping = False
        self._steps = deque()
        self._steps_by_text = defaultdict(deque)
        self._arrived = threading.Condition()

    def script(self, *steps):
        self._steps.extend(steps)

    def on(self, text, *steps):
        self._steps_by_text[text].extend(steps)

    def requests_for(self, text):
        return [request for request in self.requests if request.text == text]

    def wait_for_requests(self, count=1, text=None, timeout=60):
        """Block until `count` requests (with that last user message) have come, and return them."""

        def seen():
            return list(self.requests) if text is None else self.requests_for(text)

        with self._arrived:
            assert self._arrived.wait_for(lambda: len(seen()) >= count, timeout), f"only {len(seen())} came"
        return seen()

    def take_step(self, request):
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            steps = self._steps_by_text.get(str(request.text)) or self._steps
            return steps.popleft() if steps else self.default

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping = True
        self.shutdown()
        self.server_close()
