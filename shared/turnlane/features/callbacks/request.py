"""One signed POST, by the Standard Webhooks scheme, and what came of it."""

import base64
import hmac
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple

import httpcore2
import httpx2

from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.features.callbacks.network import AddressRefused, GuardedNetwork, Limits, limits
from turnlane.features.callbacks.types import DeliveryClaim
from turnlane.tracing.spans import current_trace

_USER_AGENT = f"Turnlane/{version('turnlane')}"
_MAX_REPLY_BYTES = 64 * 1024
# Under the 5 s after which many servers close an idle connection, perhaps just as it is reused.
_KEEP_ALIVE_SECONDS = 4
_BROKEN = (httpcore2.TimeoutException, httpcore2.NetworkError, httpcore2.ProtocolError, OSError)
_BAD_URL = (httpx2.InvalidURL, httpcore2.UnsupportedProtocol, UnicodeError)


class Answer(NamedTuple):
    """What came of one request.

    `error` is None after a 2xx. Its message is our own, since a library's could quote the URL.
    """

    status_code: int | None
    error: dict[str, str] | None
    retry_after: float | None = None


class Poster:
    def __init__(self, addresses: CallbackAddresses, timeout: float) -> None:
        self._timeout = timeout
        self._pool = httpcore2.ConnectionPool(
            ssl_context=httpx2.create_ssl_context(),
            network_backend=GuardedNetwork(addresses),
            max_connections=None,
            max_keepalive_connections=64,
            keepalive_expiry=_KEEP_ALIVE_SECONDS,
        )

    def post(self, claim: DeliveryClaim, secrets: Sequence[str], holds_lease: Callable[[], bool]) -> Answer:
        """Send the delivery once. Raises `LeaseLapsed` rather than send without the lease."""
        limits.set(Limits(time.monotonic() + self._timeout, holds_lease))
        try:
            response = self._pool.handle_request(_request(claim, secrets))
        except (AddressRefused, *_BROKEN, *_BAD_URL) as error:
            return Answer(None, self._describe(error))
        try:
            _discard_body(response)
        finally:
            response.close()
        return _answer(response)

    def _describe(self, error: Exception) -> dict[str, str]:
        if isinstance(error, AddressRefused):
            return _error(
                "address_refused",
                "The host has only private, loopback or link-local addresses. "
                "TURNLANE_CALLBACK_ALLOW can permit it.",
            )
        if isinstance(error, httpcore2.TimeoutException):
            return _error("timeout", f"The receiver did not answer within {self._timeout:g} seconds.")
        if isinstance(error, socket.gaierror):
            return _error("unknown_host", "The host's name could not be resolved.")
        if isinstance(error, _BAD_URL):
            return _error("invalid_url", "No request can be made to this URL.")
        if any(isinstance(cause, ssl.SSLError) for cause in error.args):
            return _error(
                "tls_error", "TLS failed. Check the receiver's certificate, and that it speaks HTTPS."
            )
        return _error("connection_error", "The connection was refused, or broke before an HTTP answer came.")


def _request(claim: DeliveryClaim, secrets: Sequence[str]) -> httpcore2.Request:
    url, body, timestamp = httpx2.URL(claim.url), claim.body.encode(), str(int(time.time()))
    signed = f"{claim.id}.{timestamp}.".encode() + body
    digests = (hmac.digest(base64.b64decode(key.removeprefix("whsec_")), signed, "sha256") for key in secrets)
    headers: dict[str | bytes, str | bytes] = {
        "Host": url.netloc,
        "User-Agent": _USER_AGENT,
        "Content-Type": "application/json",
        "Content-Length": str(len(body)),
        "webhook-id": claim.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": b" ".join(b"v1," + base64.b64encode(digest) for digest in digests),
    }
    headers.update((current_trace() or {}).items())
    if url.userinfo:
        headers["Authorization"] = b"Basic " + base64.b64encode(f"{url.username}:{url.password}".encode())
    target = httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
    return httpcore2.Request("POST", target, headers=headers, content=body)


def _discard_body(response: httpcore2.Response) -> None:
    """Read a short body and drop it, so that the connection can be used again. Only the status counts."""
    size = 0
    with suppress(*_BROKEN):
        for chunk in response.iter_stream():
            size += len(chunk)
            if size > _MAX_REPLY_BYTES:
                return


def _answer(response: httpcore2.Response) -> Answer:
    status = response.status
    if 200 <= status < 300:
        return Answer(status, None)
    if 300 <= status < 400:
        return Answer(status, _error("redirect", "Redirects are not followed. Use the final URL."))
    wait = next((value for name, value in response.headers if name.lower() == b"retry-after"), b"")
    error = _error("http_error", f"The receiver answered {status}.")
    return Answer(status, error, float(wait) if wait.isdigit() else None)


def _error(code: str, message: str) -> dict[str, str]:
    return {"code": code, "message": message}
