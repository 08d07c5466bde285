"""Keeping the SDKs' automatic retries, which carry no idempotency key, from doubling a message."""

import time
from contextlib import suppress

from flask import Response, g, request

from turnlane.core.errors import InvalidRequest, TurnlaneError, Unavailable
from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.turn import EncodedTurn
from turnlane.features.responses.stored import StoredResponse
from turnlane.features.streams.waiting import wait_for_turn
from turnlane.features.streams.watching import Watcher
from turnlane.queue.turns import get_turn
from turnlane.web.protocols.openai.response_object import response_id_of

# The SDKs' default timeout.
_CLIENT_TIMEOUT_SECONDS = 600.0
# How long a stopping process goes on waiting. It is within the web server's graceful timeout.
_LAST_WAIT_SECONDS = 5
# Failures that the request itself caused.
_CALLERS_FAULT = ("context_overflow", "provider_rejected", "tool_name_conflict")


def mark_accepted() -> None:
    """Note that the request's turn is committed, so that a retry without an idempotency key would double it."""
    g.turn_accepted = True


def mark_final() -> None:
    """Note that a retry would only get this answer again, even with an idempotency key."""
    g.answer_is_final = True


def advise_on_retry(response: Response) -> Response:
    if response.status_code < 400 or request.method != "POST":
        return response
    # When PostgreSQL fails during a commit, nobody knows whether the turn is there.
    may_double = g.get("turn_accepted") or response.status_code >= 500
    key_reused = response.status_code == 409 and "Retry-After" not in response.headers
    if g.get("answer_is_final") or key_reused or (may_double and "Idempotency-Key" not in request.headers):
        response.headers["x-should-retry"] = "false"
    return response


def wait_while_client_does(watcher: Watcher, owner: Owner, turn: EncodedTurn) -> EncodedTurn:
    """Wait for the turn to end, but stop a little before the client's own timeout, at which it would send the request
    again.
    """
    # The first is the Python SDK's. The JavaScript one sends the second, but only for a single request's timeout.
    timeout = request.headers.get("X-Stainless-Read-Timeout", 0.0, float)
    timeout = timeout or request.headers.get("X-Stainless-Timeout", 0.0, float)
    seconds = 0.9 * (timeout if 0 < timeout < 86_400 else _CLIENT_TIMEOUT_SECONDS)
    deadline = time.monotonic() + seconds
    while not turn.is_final and (left := deadline - time.monotonic()) > 0:
        # An outage of PostgreSQL must not fail a request that it has accepted.
        with suppress(Unavailable):
            if watcher.closing:
                deadline = min(deadline, time.monotonic() + _LAST_WAIT_SECONDS)
                turn = get_turn(watcher.backend, owner, turn.id)
            else:
                turn = wait_for_turn(watcher, owner, turn.id, left)
        if not turn.is_final:
            time.sleep(0.1)
    return turn


def web_stopping(stored: StoredResponse) -> TurnlaneError:
    return Unavailable(f"This web process is stopping. {_what_next(stored)}", code="web_stopping")


def not_ready(stored: StoredResponse) -> TurnlaneError:
    message = f"The response was not ready within the client's timeout. {_what_next(stored)}"
    error = TurnlaneError(message, code="response_not_ready")
    error.status = 504
    return error


def _what_next(stored: StoredResponse) -> str:
    if not stored.options["response"]["store"]:
        return "The response was dropped, so send the request again."
    return f"{response_id_of(stored.turn.id)} goes on: retrieve it, and do not send the request again."


def failure(error: Json) -> TurnlaneError:
    if error["code"] in _CALLERS_FAULT:
        return InvalidRequest(error["message"], code=error["code"])
    failed = TurnlaneError(error["message"], code=error["code"])
    failed.status = 502
    return failed


def retry_count() -> int:
    """How often an SDK says that it has sent this request before."""
    return request.headers.get("X-Stainless-Retry-Count", 0, int)


def seconds_since_last_try() -> float:
    """The longest that the SDK can have waited before this retry.

    The SDKs wait half a second before the first retry, and twice as long each time, up to eight.
    """
    return float(min(2 ** (min(retry_count(), 8) - 2), 8)) + 2
