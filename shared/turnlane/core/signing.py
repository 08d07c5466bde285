"""Message signatures: each binds a message to its session, its position and the position before it."""

import hashlib
import hmac
import json
import time
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from turnlane.core.errors import HistoryTampered
from turnlane.core.messages import Message


class SignedMessage(NamedTuple):
    position: int
    message: Message
    signature: str | None


class Signer:
    """Signs with the first key and accepts any. With no keys it signs nothing and accepts everything.

    `session` is a text that names one session and no other. The first message follows position 0.
    A session's seal covers its last position, so that a removal from the end shows too.
    """

    def __init__(self, keys: Sequence[str] = ()) -> None:
        self._keys = [key.encode() for key in keys]

    @property
    def enabled(self) -> bool:
        return bool(self._keys)

    def sign(self, session: str, previous: int, position: int, message: Message) -> str | None:
        return _mac(self._keys[0], _link(session, previous, position, message)) if self._keys else None

    def seal(self, session: str, last_position: int) -> str | None:
        """Sign the session's last position. Returns None for a session with no messages, or if there are no keys."""
        return _mac(self._keys[0], _end(session, last_position)) if self._keys and last_position else None

    def verify(
        self, session: str, rows: Iterable[SignedMessage], seal: str | None, previous: int = 0
    ) -> None:
        """Check `rows`, which follow position `previous` and run to the session's end."""
        if not self._keys:
            return
        for position, message, signature in rows:
            if signature is None:
                raise HistoryTampered(
                    f"Message {position} has no signature: it was inserted, or written while signing was off "
                    "(`turnlane sign` fixes that)."
                )
            if not self._accepts(_link(session, previous, position, message), signature):
                raise HistoryTampered(
                    f"Message {position} does not match its signature: it was edited, inserted or moved, the "
                    "message before it was removed, or its key is not in TURNLANE_SIGNING_KEYS."
                )
            previous = position
        if (previous or seal) and not self._accepts(_end(session, previous), seal or ""):
            raise HistoryTampered(f"Messages after message {previous} were removed, or the seal was changed.")

    def accepts(
        self, session: str, previous: int, position: int, message: Message, signature: str | None
    ) -> bool:
        return not self._keys or self._accepts(_link(session, previous, position, message), signature or "")

    def _accepts(self, content: bytes, signature: str) -> bool:
        return any(hmac.compare_digest(_mac(key, content).encode(), signature.encode()) for key in self._keys)


def _mac(key: bytes, content: bytes) -> str:
    return "v1:" + hmac.digest(key, content, hashlib.sha256).hex()


def _link(session: str, previous: int, position: int, message: Message) -> bytes:
    if not position % 500:
        # Yield to other requests: under gevent they run only while this one waits, and this can take seconds.
        time.sleep(0.001)
    return canonical(["message", session, previous, position, message]).encode()


def _end(session: str, last_position: int) -> bytes:
    return canonical(["seal", session, last_position]).encode()


def canonical(value: Any) -> str:
    """Write a value as text that is the same after a trip through jsonb.

    PostgreSQL reorders keys, and respells numbers such as 1e2, 1e22 and -0.0.
    """
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, float) and value.is_integer():
        return str(int(Decimal(repr(value))))
    return json.dumps(value)
