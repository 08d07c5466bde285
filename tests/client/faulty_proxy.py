"""Stands between a client and a real web process, and spoils the requests it is told to."""

import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2


class FaultyProxy(ThreadingHTTPServer):
    """Each request takes the next of `faults`: a status to answer with, "lose the answer", or "cut",
    which ends a stream after one event with an id. Every stream also gets an event from a later release.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = deque()
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def forward(self):
        proxy = self.server
        proxy.requests.append(self.headers)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.faults.popleft() if proxy.faults else None
        if isinstance(fault, int):
            return self.send_error(fault)
        request = {"headers": dict(self.headers), "content": body, "timeout": 60, "trust_env": False}
        with httpx2.stream(self.command, proxy.upstream + self.path, **request) as answer:
            if fault == "lose the answer":
                return None
            kind = answer.headers.get("Content-Type", "")
            self.send_response(answer.status_code)
            self.send_header("Content-Type", kind)
            self.end_headers()
            if not kind.startswith("text/event-stream"):
                return self.wfile.write(answer.read())
            self.wfile.write(b"event: invented_later\ndata: not JSON\n\n")
            pending = b""
            for chunk in answer.iter_bytes():
                *events, pending = (pending + chunk).split(b"\n\n")
                for event in events:
                    self.wfile.write(event + b"\n\n")
                    if fault == "cut" and b"\nid:" in b"\n" + event:
                        return self.wfile.write(b'event: delta\ndata: {"text": "half an ev')
        return None

    do_GET = do_POST = do_PATCH = do_DELETE = forward

    def log_message(self, *_):
        pass
