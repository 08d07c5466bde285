"""A request's client, for as long as the request lasts: its access can end, and it can hang up or stall."""

import errno
import math
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import gevent
from flask import request

from turnlane.api.state import state
from turnlane.core.errors import InvalidRequest, TurnlaneError, Unauthorized, Unavailable
from turnlane.core.ids import SessionKey
from turnlane.process.requester import requester

# A body that takes longer than this has its credential checked again.
_PROMPT_SECONDS = 0.005
_LAST_WRITE_SECONDS = 1
_OUTAGE_SECONDS = 5


def admit_as(
    tenant: str,
    check_access: Callable[[], object],
    browser_session: SessionKey | None = None,
    check_fully: Callable[[], object] | None = None,
) -> None:
    """Note who the request's client is, so that waits, streams and a slow body can check that it still has access.

    `check_access` raises Unauthorized, and is called repeatedly while the client waits. `check_fully` is a costlier
    check, which is used in its place while the body is being read.
    """
    environ = request.environ
    patience = state().backend.settings.stalled_client_seconds
    requester.set(_Client(environ["gunicorn.socket"], patience, tenant, check_access, browser_session))
    if request.method != "GET":
        environ["wsgi.input"] = _Body(environ["wsgi.input"], check_fully or check_access, patience)


def while_read(frames: Iterable[str]) -> Iterator[str]:
    """Passes a stream's frames on for as long as its client has access, and notes when a write is stuck."""
    client = requester.get()
    assert isinstance(client, _Client)
    for frame in frames:
        if not client.has_access():
            return
        client.writing_since = time.monotonic()
        yield frame
        client.writing_since = None


def downloaded(chunks: Iterable[str]) -> Iterator[str]:
    """Pass a download's chunks on as `while_read` does, but break the connection if access ends.

    A file that is cut short must not look whole.
    """
    yield from while_read(chunks)
    if (client := requester.get()) and client.ended_by:
        raise BrokenPipeError(errno.EPIPE, "The client's access has ended.")


class _Client:
    def __init__(
        self,
        sock: socket.socket,
        patience: float,
        tenant: str,
        check_access: Callable[[], object],
        session: SessionKey | None,
    ) -> None:
        self.tenant = tenant
        self.browser_session = session
        self.ended_by: TurnlaneError | None = None
        self.writing_since: float | None = None
        self._check_after = 0.0
        self._socket = sock
        self._patience = patience
        self._check_access = check_access

    def has_access(self) -> bool:
        try:
            if time.monotonic() > self._check_after:
                self._check_access()
        except Unauthorized as error:
            self.ended_by = error
        except Unavailable:
            # Live text goes on through an outage of PostgreSQL, and must not wait for it at every piece.
            self._check_after = time.monotonic() + _OUTAGE_SECONDS
        return self.ended_by is None

    def is_present(self) -> bool:
        if self.has_access() and self._has_hung_up():
            self.ended_by = InvalidRequest("The client has closed its connection.")
        waited = time.monotonic() - (self.writing_since or math.inf)
        if waited > (_LAST_WRITE_SECONDS if self.ended_by else self._patience):
            self.ended_by = InvalidRequest("The client has stopped reading.")
            # Shut the socket down through a copy, so that the stuck write ends as a broken pipe and no traceback is
            # logged.
            with suppress(OSError), self._socket.dup() as copy:
                copy.shutdown(socket.SHUT_RDWR)
        return self.ended_by is None

    def _has_hung_up(self) -> bool:
        timeout = self._socket.gettimeout()
        try:
            self._socket.settimeout(0)
            return not self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        finally:
            self._socket.settimeout(timeout)


class _Body:
    """The stream of a request's body, which checks the credential again if the body is slow to come.

    A body that is sent late must not outlive its token, its key or its session.
    """

    def __init__(self, source: Any, check_access: Callable[[], object], patience: float) -> None:
        self._source = source
        self._check_access = check_access
        self._patience = patience
        self._checked_at = time.monotonic()

    def read(self, size: int = -1) -> bytes:
        data = None
        with gevent.Timeout(self._patience, False):
            data = self._source.read(size)
        if data is None:
            raise InvalidRequest("The request body stopped coming.", code="body_timeout")
        if time.monotonic() - self._checked_at > _PROMPT_SECONDS:
            self._check_access()
            self._checked_at = time.monotonic()
        return bytes(data)
