"""Checks that a callback came from Turnlane, by the Standard Webhooks scheme."""

import base64
import hmac
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Protocol

from pydantic import BaseModel, Field, ValidationError

from turnlane.client.errors import InvalidCallback
from turnlane.core.errors import ConfigError
from turnlane.core.jsonio import Json
from turnlane.features.turns.types import Turn

_HEADERS = ("webhook-id", "webhook-timestamp", "webhook-signature")


class Headers(Protocol):
    """A dict, or any web framework's headers."""

    def items(self) -> Iterable[tuple[str, str]]: ...


class _Body(BaseModel):
    type: str
    timestamp: datetime
    data: Json


class Callback(BaseModel, frozen=True):
    """A verified callback. `id` is the same each time one delivery is sent, so it tells a repeat from a new one."""

    id: str
    type: str
    timestamp: datetime
    turn: Turn
    data: Json = Field(default_factory=dict, repr=False)


class _CallbackWithoutTurn(Callback, frozen=True):
    """A callback that is not about a turn, such as a replay's. Its subject is only in `data`."""

    turn: Any = None


def verify_callback(
    body: bytes | str, headers: Headers, secret: str | Sequence[str], *, tolerance_seconds: float = 300
) -> Callback:
    """Check a callback's signature and age, and return it parsed.

    Raises `InvalidCallback`. `body` is the request's body as it arrived, unparsed.
    """
    keys = [_key(one) for one in ([secret] if isinstance(secret, str) else secret)]
    if not isinstance(body, bytes | bytearray | str):
        raise TypeError("Pass the request's body as it arrived, in bytes: a parsed one cannot be checked.")
    raw = body.encode() if isinstance(body, str) else body
    found = {name.lower(): value for name, value in headers.items()}
    if missing := [name for name in _HEADERS if not found.get(name)]:
        raise InvalidCallback(f"The {missing[0]} header is missing.")
    delivery, timestamp, signatures = (found[name].encode(errors="replace") for name in _HEADERS)

    signed = b".".join((delivery, timestamp, raw))
    expected = [b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256")) for key in keys]
    if not any(hmac.compare_digest(ours, theirs) for ours in expected for theirs in signatures.split()):
        raise InvalidCallback("The signature does not match. Check the secret, and pass the body unparsed.")
    if not timestamp.isdigit() or abs(time.time() - float(timestamp)) > tolerance_seconds:
        raise InvalidCallback("The timestamp is too far from now: a replayed request, or a wrong clock.")
    try:
        sent = _Body.model_validate_json(raw)
        fields: Json = dict(sent, id=delivery.decode())
        return (
            Callback(**fields, turn=Turn(**sent.data))
            if sent.type.startswith("turn.")
            else _CallbackWithoutTurn(**fields)
        )
    except ValidationError:
        raise InvalidCallback("The body is signed, but is not a callback of Turnlane's.") from None


def _key(secret: str) -> bytes:
    try:
        if key := base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True):
            return key
    except ValueError:
        pass
    raise ConfigError('A webhook secret is "whsec_" and then base64. `turnlane keys secret` prints it.')
