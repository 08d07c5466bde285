"""What a web process does after SIGTERM."""

import socket
from contextlib import ExitStack

import pytest

from tests.support.api import FILES, config, ok
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def refuses_connections(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_web_finishes_a_request_and_does_not_wait_for_idle_connections(make_stack):
    stack = make_stack(config(), FILES, workers=0)
    address, body = ("127.0.0.1", stack.port), b'{"input": "hi"}'
    head = (
        f"POST /v1/sessions/late/turns HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {stack.key}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    with ExitStack() as connections:
        _silent, uploading = (connections.enter_context(socket.create_connection(address)) for _ in range(2))
        uploading.sendall(head.encode())
        # This client's connection stays open too.
        ok(stack.http.get("/v1/sessions"))
        stack.web.terminate()
        wait_until(lambda: refuses_connections(address))
        uploading.sendall(body)
        assert uploading.recv(12) == b"HTTP/1.1 202"
        assert stack.web.wait(5) == 0
    assert "Traceback" not in stack.web.log()


def test_a_web_process_starts_without_a_warning(stack):
    """gevent warns of a library that was imported before it could patch the process."""
    assert "MonkeyPatchWarning" not in stack.web.log()
