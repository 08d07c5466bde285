"""The clients' methods, each written once as a plan of requests."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Protocol, TypedDict, Unpack, cast
from urllib.parse import quote

from turnlane.client.errors import WaitTimeout
from turnlane.client.exchange import Plan, Server, exchange
from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_name, check_session_id
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message
from turnlane.features.diagnosis.types import Diagnosis
from turnlane.features.sessions.types import Session
from turnlane.features.turns.types import Turn

# A long poll stays well under the minute after which proxies commonly drop a silent connection.
_LONG_POLL_SECONDS = 30

Input = str | Sequence[Message]


class SubmitOptions(TypedDict, total=False):
    agent: str | None
    handoff: bool
    replaces: str | None
    on_busy: Literal["enqueue", "reject", "merge", "interrupt"]
    callback_url: str | None
    metadata: Json | None
    secrets: dict[str, str] | None
    question_id: str | None
    idempotency_key: str | None


class SessionChanges(TypedDict, total=False):
    paused: bool
    answer: bool
    instructions: str | None
    state: Json
    metadata: Json
    expires_at: datetime | None
    expire_after_seconds: float | None


def session_path(session_id: str, rest: str = "") -> str:
    return f"/v1/sessions/{quote(check_session_id(session_id), safe='')}{rest}"


def segment(name: str, what: str, param: str) -> str:
    """Escape a name for use in a path.

    Dots are escaped too: "." or ".." would name the parent, and a DELETE would erase that.
    """
    return quote(check_name(name, what, param), safe="").replace(".", "%2E")


class Scoped(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def scope(self) -> str: ...


def locate(
    server: Server, route: str, item: Scoped | str, kind: type[Scoped], what: str, param: str
) -> tuple[Server, str]:
    """Return the server in the item's own scope, and the item's path under `route`.

    An item that was listed with `all_scopes` may belong to another scope than the client.
    """
    if isinstance(item, kind):
        server, item = replace(server, scope=item.scope), item.id
    return server, f"{route}/{segment(cast(str, item), what, param)}"


def turn_path(turn: Turn | str, rest: str = "") -> str:
    return f"/v1/turns/{segment(turn.id if isinstance(turn, Turn) else turn, 'A turn id', 'turn_id')}{rest}"


def request(
    server: Server,
    method: str,
    path: str,
    *,
    json: object = None,
    params: Mapping[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> Plan[Any]:
    """Call any route and return its JSON. A POST is repeated only with an `idempotency_key`."""
    if not isinstance(idempotency_key, str | None):
        raise InvalidRequest("An idempotency key must be text. Use str().", param="idempotency_key")
    if idempotency_key and not (idempotency_key.isascii() and idempotency_key.isprintable()):
        idempotency_key = quote(idempotency_key)
    headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
    built = server.request(method, path, json, params, headers)
    return (yield from exchange(server, built, repeatable=built.method != "POST" or bool(headers)))


def post_once(server: Server, path: str, body: Json, key: str | None, wait: float = 0) -> Plan[Any]:
    """POST with an idempotency key, a random one if none is given, so that the request is safe to send again."""
    given = {name: value for name, value in body.items() if value is not None}
    key = secrets.token_urlsafe(18) if key in (None, "") else key
    return request(server, "POST", path, json=given, params={"wait": wait or None}, idempotency_key=key)


def post_turn(
    server: Server, session_id: str, body: Json, options: SubmitOptions, wait: float = 0
) -> Plan[Turn]:
    """Submit a turn, and return it once it has ended or `wait` seconds have passed."""
    key = options.pop("idempotency_key", None)
    path = session_path(session_id, "/turns")
    return Turn.model_validate((yield from post_once(server, path, {**body, **options}, key, wait)))


def submit(server: Server, session_id: str, input: Input, **options: Unpack[SubmitOptions]) -> Plan[Turn]:
    """Queue a turn, and return it as soon as it is stored."""
    return post_turn(server, session_id, {"input": input}, options)


def chat(
    server: Server,
    session_id: str,
    input: Input,
    *,
    timeout: float | None = None,
    **options: Unpack[SubmitOptions],
) -> Plan[str]:
    """Submit a turn and return its reply. Raises `TurnFailed`, or `WaitTimeout` after `timeout` seconds."""
    deadline = _deadline(timeout)
    turn = yield from post_turn(server, session_id, {"input": input}, options, _next_wait(deadline))
    return (yield from _until_final(server, turn, deadline)).reply()


def wait(server: Server, turn: Turn | str, *, timeout: float | None = None) -> Plan[Turn]:
    """Wait until the turn has ended, and return it. Raises `WaitTimeout` after `timeout` seconds."""
    deadline = _deadline(timeout)
    current = yield from _poll(server, turn, _next_wait(deadline))
    return (yield from _until_final(server, current, deadline))


def _until_final(server: Server, turn: Turn, deadline: float) -> Plan[Turn]:
    while not turn.is_final:
        if time.monotonic() >= deadline:
            raise WaitTimeout(turn)
        asked = time.monotonic()
        turn = yield from _poll(server, turn, _next_wait(deadline))
        # A full or stopping web process answers at once, and must not be asked in a tight loop.
        if not turn.is_final and (pause := min(asked + 0.5, deadline) - time.monotonic()) > 0:
            yield pause
    return turn


def _poll(server: Server, turn: Turn | str, seconds: float) -> Plan[Turn]:
    answer = yield from request(server, "GET", turn_path(turn), params={"wait": seconds or None})
    return Turn.model_validate(answer)


def _deadline(timeout: float | None) -> float:
    return float("inf") if timeout is None else time.monotonic() + timeout


def _next_wait(deadline: float) -> float:
    return round(max(min(deadline - time.monotonic(), _LONG_POLL_SECONDS), 0), 3)


def get_turn(server: Server, turn: Turn | str) -> Plan[Turn]:
    """Fetch the turn as it is now."""
    return _poll(server, turn, 0)


def cancel_turn(server: Server, turn: Turn | str) -> Plan[Turn]:
    """Cancel a queued or running turn."""
    return Turn.model_validate(
        (yield from exchange(server, server.request("POST", turn_path(turn, "/cancel"))))
    )


def retry_turn(server: Server, turn: Turn | str, *, idempotency_key: str | None = None) -> Plan[Turn]:
    """Submit a failed or cancelled turn's input as a new turn."""
    return Turn.model_validate((yield from post_once(server, turn_path(turn, "/retry"), {}, idempotency_key)))


def try_turn_now(server: Server, turn: Turn | str) -> Plan[Turn]:
    """End a turn's wait after a failed attempt. Any other turn is returned as it is."""
    return Turn.model_validate((yield from request(server, "POST", turn_path(turn, "/try-now"))))


def regenerate_turn(server: Server, turn: Turn, *, idempotency_key: str | None = None) -> Plan[Turn]:
    """Answer the turn's input again. It and all later turns leave the history."""
    path = session_path(turn.session_id, "/turns")
    return Turn.model_validate((yield from post_once(server, path, {"replaces": turn.id}, idempotency_key)))


def get_session(server: Server, session_id: str) -> Plan[Session]:
    """Fetch the session, with its agent, state and metadata."""
    return Session.model_validate((yield from request(server, "GET", session_path(session_id))))


def diagnose_session(server: Server, session_id: str) -> Plan[Diagnosis]:
    """Find out whether the customer has had a reply, and if not, why."""
    answer = yield from request(server, "GET", session_path(session_id, "/diagnosis"))
    return Diagnosis.model_validate(answer)


def patch_session(server: Server, session_id: str, **changes: Unpack[SessionChanges]) -> Plan[Session]:
    """Change the given fields, and no others."""
    body: Json = dict(changes)
    if isinstance(expiry := changes.get("expires_at"), datetime):
        if expiry.tzinfo is None:
            raise InvalidRequest("expires_at needs a time zone, such as datetime.UTC.", param="expires_at")
        body["expires_at"] = expiry.isoformat()
    return Session.model_validate((yield from request(server, "PATCH", session_path(session_id), json=body)))


def pause_session(server: Server, session_id: str) -> Plan[Session]:
    """Let a person take over: turns store their input, and the agent does not answer."""
    return patch_session(server, session_id, paused=True)


def resume_session(server: Server, session_id: str, *, answer: bool = False) -> Plan[Session]:
    """Hand a paused session back to its agent. With `answer`, it answers what nobody has answered."""
    if answer:
        return patch_session(server, session_id, paused=False, answer=True)
    return patch_session(server, session_id, paused=False)


def delete_session(server: Server, session_id: str) -> Plan[None]:
    """Erase the session and end its unfinished turns."""
    yield from request(server, "DELETE", session_path(session_id))


def delete_message(server: Server, session_id: str, message_id: str) -> Plan[None]:
    """Remove one message from the history, with every copy of it."""
    name = segment(message_id, "A message id", "message_id")
    yield from request(server, "DELETE", session_path(session_id, f"/messages/{name}"))


def fork_session(
    server: Server,
    session_id: str,
    new_id: str | None = None,
    *,
    turn_id: str | None = None,
    idempotency_key: str | None = None,
) -> Plan[Session]:
    """Copy the session, up to `turn_id` if given, and return the copy."""
    body = {"id": new_id, "turn_id": turn_id}
    answer = yield from post_once(server, session_path(session_id, "/fork"), body, idempotency_key)
    return Session.model_validate(answer)


def reply_as_person(
    server: Server,
    session_id: str,
    text: str,
    *,
    callback_url: str | None = None,
    metadata: Json | None = None,
    idempotency_key: str | None = None,
) -> Plan[Turn]:
    """Add a person's reply, which goes to the session's callback as an agent's reply does."""
    path = session_path(session_id, "/messages")
    body: Json = {"messages": [{"role": "assistant", "content": text}], "as_reply": True}
    body |= {"callback_url": callback_url, "metadata": metadata}
    return Turn.model_validate((yield from post_once(server, path, body, idempotency_key)))


def append_messages(
    server: Server,
    session_id: str,
    messages: Sequence[Message],
    *,
    callback_url: str | None = None,
    metadata: Json | None = None,
    idempotency_key: str | None = None,
) -> Plan[Turn]:
    """Add messages in queue order, with no engine call."""
    path = session_path(session_id, "/messages")
    body = {"messages": messages, "callback_url": callback_url, "metadata": metadata}
    return Turn.model_validate((yield from post_once(server, path, body, idempotency_key)))
