"""Requests to a platform. Whether a failed one may have had its effect is decided here, for every adapter."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import httpx2

from turnlane.core import jsonio
from turnlane.core.jsonio import Json
from turnlane.features.channels.events import PlatformError, too_large

_MAX_ANSWER_BYTES = 8 * 2**20
# A file gets this many times the channel's timeout.
_FILE_TIMEOUTS = 3
# After these errors no byte of the request has left, so it is safe to send again.
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class Answer(NamedTuple):
    status: int
    headers: httpx2.Headers
    body: bytes

    @property
    def json(self) -> Json:
        """The body as a JSON object, or {} if it is none, such as a proxy's error page."""
        with suppress(Exception):
            if isinstance(value := jsonio.parse(self.body), dict):
                return value
        return {}

    def error(self, message: str = "", retry_after: float | None = None) -> PlatformError:
        """The error that the status alone implies. `message` is the platform's own reason."""
        text = f"The platform answered {self.status}{message and f': {message}'}"
        if self.status == 429:
            header = self.headers.get("retry-after", "")
            wait = retry_after or (float(header) if header.isdecimal() else None)
            return PlatformError("retry", "rate_limited", text, wait)
        if self.status == 401:
            return bad_token(text)
        if self.status == 503:
            return PlatformError("retry", "unavailable", text)
        # A gateway answers 502 or 504 also when the server behind it has done the work.
        if self.status >= 500 or self.status < 300:
            return PlatformError("unknown", "http_error", text)
        return PlatformError("failed", "refused", text)


def bad_token(message: str) -> PlatformError:
    """The error for a token that is refused.

    It can be retried, so that the replies go out once the token is replaced.
    """
    return PlatformError(
        "retry", "bad_token", f"{message.rstrip('.')}. Check the token that token_env names."
    )


@contextmanager
def safe_to_repeat() -> Iterator[None]:
    """Let a request with an unknown outcome be retried.

    Use it for those that no customer sees, such as an upload before a send.
    """
    try:
        yield
    except PlatformError as error:
        if error.outcome == "unknown":
            error.outcome = "retry"
        raise


class Requests:
    def __init__(self, timeout: float, token: str) -> None:
        self._timeout = timeout
        # httpx logs each URL once an agent's code lowers the log level, and Telegram's hold the token.
        logging.getLogger("httpx2").addFilter(lambda record: token not in record.getMessage())

    @cached_property
    def _client(self) -> httpx2.Client:
        # A connection that the server closes just as it is reused would make a send unknown, so none idles long.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=2)
        return httpx2.Client(limits=limits)

    def request(self, method: str, url: str, *, longer_by: float = 0, **options: Any) -> Answer:
        """Make a request, with httpx's options. Raises PlatformError only if there is no answer."""
        seconds = self._timeout * (_FILE_TIMEOUTS if {"files", "content"} & options.keys() else 1)
        return self._read(method, url, seconds + longer_by, _MAX_ANSWER_BYTES, options)

    def download(self, url: str, limit: int, **options: Any) -> Answer:
        """Fetch a file of up to `limit` bytes. A redirect to another host is followed without the credentials."""
        answer = self._read(
            "GET", url, self._timeout * _FILE_TIMEOUTS, limit, options | {"follow_redirects": True}
        )
        if answer.status != 200:
            raise answer.error()
        return answer

    def _read(self, method: str, url: str, seconds: float, limit: int, options: dict[str, Any]) -> Answer:
        """Make a request and read its answer, within a time and a size.

        Errors get our own messages, since a library's may quote the URL.
        """
        deadline, body = time.monotonic() + seconds, bytearray()
        try:
            with self._client.stream(method, url, timeout=seconds, **options) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > limit:
                        raise too_large()
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("")
                return Answer(response.status_code, response.headers, bytes(body))
        except _NOT_SENT as error:
            message = f"The platform could not be reached ({type(error).__name__})."
            raise PlatformError("retry", "connection_error", message) from None
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError):
            raise PlatformError("failed", "invalid_url", "The address or the token is malformed.") from None
        except httpx2.TimeoutException:
            message = f"The platform did not answer within {seconds:g} seconds."
            raise PlatformError("unknown", "timeout", message) from None
        except httpx2.HTTPError as error:
            message = f"The connection broke before the platform answered ({type(error).__name__})."
            raise PlatformError("unknown", "connection_error", message) from None
