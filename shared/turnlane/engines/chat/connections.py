"""HTTP connections to a model server that are kept open between turns, and that a cancel can cut at once.

A shared pool cannot say which socket a request is on until headers arrive, and it scans all its connections
for every request. So each request borrows a client of its own that holds one connection.
"""

import os
import queue
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import httpx2

from turnlane.runtime.attempt import AttemptHooks

CONNECT_SECONDS = 10
IDLE_SECONDS = 30
MAX_READ_SECONDS = 86_400
END_OF_BODY_SECONDS = 0.25


@cache
def shared_ssl_context() -> ssl.SSLContext:
    """Return the process's one SSL context. Each takes milliseconds to load, and about a megabyte of memory."""
    return httpx2.create_ssl_context()


class _Connection:
    def __init__(self) -> None:
        limits = httpx2.Limits(keepalive_expiry=IDLE_SECONDS)
        self.client = httpx2.Client(verify=shared_ssl_context(), limits=limits)
        self.socket: socket.socket | None = None
        self.idle_since = 0.0


class Exchange:
    """One request's use of a connection, which another thread can abort."""

    def __init__(self, connection: _Connection) -> None:
        self._connection: _Connection | None = connection
        self._lock = threading.Lock()
        self._aborted = False

    def abort(self) -> None:
        """Shut the socket down, which wakes the thread that waits on it. Closing the socket would not."""
        with self._lock:
            self._aborted = True
            if self._connection and self._connection.socket:
                with suppress(OSError):
                    # SSLSocket's own shutdown drops TLS state that the other thread is using.
                    socket.socket.shutdown(self._connection.socket, socket.SHUT_RDWR)

    def read_to_end(self, chunks: Iterator[bytes]) -> None:
        """Read the rest of the body, so that the connection can be used again.

        Some servers never end the body, so the exchange is aborted if this takes more than a moment.
        """
        _late_exchanges(os.getpid()).put((time.monotonic() + END_OF_BODY_SECONDS, self))
        with suppress(httpx2.HTTPError):
            for _ in chunks:
                pass

    def trace(self, event: str, info: dict[str, Any]) -> None:
        """Note the socket of a new connection. The HTTP client calls this as a request goes along."""
        if self._connection and event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._connection.socket = info["return_value"].get_extra_info("socket")
            if self._aborted:
                self.abort()

    def release(self) -> bool:
        """Let go of the connection, so a late cancel cannot cut another turn's request. False if it was aborted."""
        with self._lock:
            self._connection = None
            return not self._aborted


@cache
def _late_exchanges(_pid: int) -> queue.SimpleQueue[tuple[float, Exchange]]:
    """Return the queue of this process's one thread that aborts exchanges when they are due.

    A timer for each request would hold up other streams while its thread started.
    """
    waiting: queue.SimpleQueue[tuple[float, Exchange]] = queue.SimpleQueue()

    def abort_each() -> None:
        while True:
            due, exchange = waiting.get()
            time.sleep(max(due - time.monotonic(), 0))
            exchange.abort()

    threading.Thread(target=abort_each, name="late bodies", daemon=True).start()
    return waiting


class Connections:
    def __init__(self, url: httpx2.URL, headers: dict[str, str], read_seconds: float | None = None) -> None:
        """Make an empty pool of connections to `url`.

        Without `read_seconds` a read waits for ever, so the caller's hooks must be cancelled at a deadline, as every
        attempt's are. That is cheaper, since a socket with a timeout is polled before each read.
        """
        self._url = url
        self._headers = headers
        patience = read_seconds and min(read_seconds, MAX_READ_SECONDS)
        self._timeout = httpx2.Timeout(patience, connect=CONNECT_SECONDS).as_dict()
        self._idle: deque[_Connection] = deque()
        shared_ssl_context()

    @contextmanager
    def post(self, body: bytes, hooks: AttemptHooks) -> Iterator[tuple[httpx2.Response, Exchange]]:
        connection = self._borrow()
        exchange = Exchange(connection)
        extensions = {"trace": exchange.trace, "timeout": self._timeout}
        request = httpx2.Request(
            "POST", self._url, headers=self._headers, content=body, extensions=extensions
        )
        try:
            hooks.on_cancel(exchange.abort)
            response = connection.client.send(request, stream=True)
            try:
                yield response, exchange
            finally:
                response.close()
        finally:
            if exchange.release():
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                connection.client.close()

    def _borrow(self) -> _Connection:
        with suppress(IndexError):
            while time.monotonic() - self._idle[0].idle_since > IDLE_SECONDS:
                self._idle.popleft().client.close()
            return self._idle.pop()
        return _Connection()
