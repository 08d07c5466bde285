"""One request and its answer: how it is built, when it is safe to repeat, and what an error becomes."""

import json
import random
import sys
import time
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2

from turnlane.client.environment import read_environment
from turnlane.client.running import find_server
from turnlane.core import errors
from turnlane.core.ids import check_name

T = TypeVar("T")

Outcome = httpx2.Response | httpx2.TransportError
# A plan is a generator that yields a request to send, or seconds to sleep. Whoever runs it sends back the outcome of
# each request.
Plan = Generator[httpx2.Request | float, Any, T]

# Waiting clients each hold a connection, so a cap would queue new turns behind old ones.
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=1.5)

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_TRY_LATER = (429, 502, 503, 504)
_ERRORS: dict[int, type[errors.TurnlaneError]] = {
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    429: errors.Overloaded,
    **dict.fromkeys((502, 503, 504), errors.Unavailable),
}


@dataclass(frozen=True, repr=False)
class Server:
    url: str
    api_key: str
    scope: str
    timeout: float
    retry_seconds: float

    def __post_init__(self) -> None:
        # A missing user id must not fall through to the empty scope, which all such callers would share.
        if self.scope != "":
            check_name(self.scope, "A scope", "scope")

    @classmethod
    def find(
        cls, url: str | None, api_key: str | None, scope: str, timeout: float, retry_seconds: float
    ) -> "Server":
        url, api_key = find_server(read_environment(), url, api_key)
        if not (api_key.isascii() and api_key.isprintable()):
            raise errors.ConfigError("The API key has characters that no key has. Copy it again.")
        return cls(url, api_key, scope, timeout, retry_seconds)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx2.Request:
        # The path is appended to the URL, so without the slash it could change the host that gets the key.
        if not path.startswith("/"):
            raise errors.InvalidRequest('A path starts with "/", as in "/v1/sessions".')
        url = httpx2.URL(self.url + path)
        if query := {name: _as_param(value) for name, value in (params or {}).items() if value is not None}:
            url = url.copy_merge_params(query)
        sent = {"Authorization": f"Bearer {self.api_key}", **(headers or {})}
        # A program that has not imported OpenTelemetry has no span to pass on.
        if "opentelemetry.trace" in sys.modules:
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

            TraceContextTextMapPropagator().inject(sent)
        if self.scope:
            sent["Turnlane-Scope"] = quote(self.scope, safe="")
        content = None
        if body is not None:
            content, sent["Content-Type"] = json.dumps(body).encode(), "application/json"
        timeout = httpx2.Timeout(self.timeout, read=self.timeout + float(url.params.get("wait", 0)))
        return httpx2.Request(
            method, url, content=content, headers=sent, extensions={"timeout": timeout.as_dict()}
        )

    def upload(
        self, path: str, file: tuple[str, bytes] | tuple[str, bytes, str], **form: str
    ) -> httpx2.Request:
        """Build a POST of a file and form fields. `file` is its name, its data and perhaps its media type."""
        bare = self.request("POST", path)
        del bare.headers["Content-Length"]
        request = httpx2.Request(
            "POST",
            bare.url,
            headers=bare.headers,
            data=form,
            files={"file": file},
            extensions=bare.extensions,
        )
        # The body is built now, so that the request can be sent more than once.
        request.read()
        return request


class Patience:
    """Spaces out tries, and gives up `seconds` after the first failure in a row."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline = 0.0
        self.failures = 0

    def delay_after(self, error: errors.TurnlaneError) -> float:
        """Count a failure, and return how long to sleep. Raises `error` if there is no time for another try."""
        if not self.failures:
            self._deadline = time.monotonic() + self._seconds
        self.failures += 1
        backoff = min(0.05 * 2.0 ** min(self.failures, 10), 2) * random.uniform(0.5, 1)
        delay = max(backoff, error.retry_after or 0)
        if time.monotonic() + delay > self._deadline:
            raise error
        return delay


def exchange(
    server: Server, request: httpx2.Request, *, repeatable: bool = True, as_json: bool = True
) -> Plan[Any]:
    """Send the request, again after temporary failures, and return the answer's body.

    A request that is not `repeatable` is sent again only if it cannot have acted.
    """
    patience = Patience(server.retry_seconds)
    may_have_acted = False
    while True:
        outcome: Outcome = yield request
        status = outcome.status_code if isinstance(outcome, httpx2.Response) else None
        if isinstance(outcome, httpx2.Response) and outcome.is_success:
            return _body(outcome) if as_json else outcome.content
        if status == 404 and request.method == "DELETE" and may_have_acted:
            return None
        may_have_acted |= not (status == 429 or isinstance(outcome, _NEVER_SENT))
        if not is_passing(outcome) or (may_have_acted and not repeatable):
            raise as_error(server, outcome)
        yield patience.delay_after(as_error(server, outcome))


def is_passing(outcome: Outcome) -> bool:
    """Whether the failure is temporary, so that another try can help."""
    if isinstance(outcome, httpx2.Response):
        return outcome.status_code in _TRY_LATER and outcome.headers.get("X-Should-Retry") != "false"
    return not isinstance(outcome, httpx2.LocalProtocolError | httpx2.SSEError)


def as_error(server: Server, outcome: Outcome) -> errors.TurnlaneError:
    if not isinstance(outcome, httpx2.Response):
        host = httpx2.URL(server.url).netloc.decode()
        # The message of a LocalProtocolError quotes the bad header, which may hold the key.
        cause = "a header is not valid" if isinstance(outcome, httpx2.LocalProtocolError) else str(outcome)
        message = f"No answer from Turnlane at {host}: {cause or type(outcome).__name__}"
        return errors.Unavailable(message, code="connection_error")
    status = outcome.status_code
    kind = _ERRORS.get(status, errors.InvalidRequest if outcome.is_client_error else errors.TurnlaneError)
    error = kind(f"The server answered {status} {outcome.reason_phrase}. Check that the URL is Turnlane's.")
    with suppress(ValueError, KeyError, TypeError):  # A proxy's error page has no such body.
        sent = outcome.json()["error"]
        error = kind(sent["message"], code=sent.get("code"), param=sent.get("param"))
    with suppress(ValueError, KeyError):
        error.retry_after = float(outcome.headers["Retry-After"])
    error.status = status
    return error


def _as_param(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return json.dumps(value) if isinstance(value, dict) else value


def _body(response: httpx2.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise errors.TurnlaneError(
            f"The answer to {response.request.url.path} is not JSON. Check that the URL is Turnlane's."
        ) from None
