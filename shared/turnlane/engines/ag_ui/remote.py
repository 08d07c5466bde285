"""The request for one run, its events, and the errors of a remote agent that is broken."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
import orjson
from ag_ui.core import Event, EventType
from pydantic import TypeAdapter, ValidationError

from turnlane.config.agents import DEFAULT_CALL_SECONDS, AgUiAgent
from turnlane.core.errors import ConfigError, EngineError
from turnlane.core.jsonio import Json, clean_text, encode
from turnlane.core.validation import first_problem
from turnlane.engines.chat.connections import Connections
from turnlane.engines.chat.event_stream import read_events
from turnlane.engines.failures import MAX_REASON_LENGTH, describe, retry_after
from turnlane.engines.secrets import read_secret
from turnlane.runtime.attempt import AttemptHooks

MAX_RUN_BYTES = 64 * 2**20
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_KNOWN = frozenset(kind.value for kind in EventType)


class NotStarted(EngineError):
    """The run certainly did not begin."""


def broken(what: str) -> EngineError:
    return EngineError(f"The remote agent sent {what}.", code="invalid_remote_response")


def unavailable(reason: str, kind: type[EngineError] = EngineError) -> EngineError:
    return kind(reason, code="remote_unavailable", retryable=True)


class Remote:
    def __init__(self, agent: AgUiAgent) -> None:
        try:
            url = httpx2.URL(agent.url)
        except httpx2.InvalidURL as error:
            raise ConfigError(f"url is not a valid URL ({error}). Change it.") from None
        self._token, self._server = read_secret(agent.token_env, "token_env"), url.netloc.decode()
        headers = {
            "Content-Type": "application/json",
            "Accept": "text/event-stream",
            "User-Agent": "turnlane",
        }
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        longest_call = max((rule.max_seconds or 0 for rule in agent.tool_rules.values()), default=0)
        self._connections = Connections(
            url, headers, max(DEFAULT_CALL_SECONDS, agent.timeout_seconds, longest_call)
        )

    @contextmanager
    def run(self, body: Json, line: AttemptHooks, check: Callable[[], None]) -> Iterator[Iterator[Any]]:
        """Send a run and give its events, up to the one that ends it.

        Cancelling `line` cuts the connection. `check` is called whenever bytes have come.
        """
        try:
            with self._connections.post(encode(body), line) as (response, exchange):
                self._check_answer(response)
                chunks = _limited(response.iter_bytes(), check)
                yield _events(chunks)
                exchange.read_to_end(chunks)
        except httpx2.HTTPError as error:
            reason = f"The connection to the remote agent at {self._server} failed ({describe(error)})."
            is_unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise unavailable(reason, NotStarted if is_unsent else EngineError) from error

    def quoted(self, reason: str) -> str:
        reason = reason.replace(self._token, "[token]") if self._token else reason
        return clean_text(" ".join(reason[:MAX_REASON_LENGTH].split())) or "it gave no reason."

    def _check_answer(self, response: httpx2.Response) -> None:
        status = response.status_code
        if response.is_success:
            return
        reason = self.quoted(next(response.iter_bytes(), b"").decode(errors="replace"))
        message = f"The remote agent answered {status}: {reason}"
        if status in (408, 409, 429) or status >= 500:
            # A gateway may have given up on a run that goes on.
            error = unavailable(message, NotStarted if status in (429, 503) else EngineError)
            error.retry_after = retry_after(response.headers)
            raise error
        raise NotStarted(f"{message} (Check the agent's url and token_env.)", code="remote_rejected")


def _limited(chunks: Iterator[bytes], check: Callable[[], None]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_RUN_BYTES:
            raise broken(f"more than {MAX_RUN_BYTES >> 20} MiB in one run")
        yield chunk
        check()


def _events(chunks: Iterator[bytes]) -> Iterator[Any]:
    has_begun = False
    for _, data in read_events(chunks):
        if (event := _parse(data)) is None:
            continue
        if event.type != EventType.RUN_ERROR and has_begun == (event.type == EventType.RUN_STARTED):
            raise broken(f"{event.type.value} out of order: a run has one RUN_STARTED, which comes first")
        has_begun = True
        yield event
        if event.type in (EventType.RUN_FINISHED, EventType.RUN_ERROR):
            return
    if not has_begun:
        raise unavailable("The remote agent's answer had no AG-UI events. Check the agent's url.")
    raise unavailable("The remote agent's stream ended before RUN_FINISHED.")


def _parse(data: bytes) -> Event | None:
    """Parse an event, or return None if it is of a kind that the protocol's types do not know."""
    try:
        fields = orjson.loads(data)
        return _EVENT.validate_python(fields) if fields["type"] in _KNOWN else None
    except ValidationError as error:
        raise broken(f"an event that is not valid: {' '.join(first_problem(error)).rstrip('.')}") from None
    except (ValueError, LookupError, TypeError):
        raise broken("something that is not an AG-UI event") from None
