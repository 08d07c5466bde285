"""Lets the harness use any object that has get_or_create, get_history and add_message."""

from dataclasses import replace
from typing import Any, Protocol

from turnlane.core.errors import ConfigError
from turnlane.core.messages import message_problem
from turnlane.core.signing import SignedMessage
from turnlane.sdk.stores.base import Store, StoreError
from turnlane.sdk.stores.memory import SessionStore
from turnlane.sdk.stores.record import Record

METHODS = ("get_or_create", "get_history", "add_message")


class ThreeMethods(Protocol):
    def get_or_create(self, session_id: str, /) -> Any: ...
    def get_history(self, session_id: str, /) -> Any: ...
    def add_message(self, session_id: str, role: str, content: Any, /) -> Any: ...


def as_store(given: ThreeMethods) -> Store:
    if missing := [name for name in METHODS if not callable(getattr(given, name, None))]:
        raise ConfigError(
            f"store must be a URL such as sqlite:///chat.db, or an object with {', '.join(METHODS)}. "
            f"This {type(given).__name__} has no {missing[0]}."
        )
    # A subclass that overrides one of the three expects it to be called.
    if isinstance(given, Store) and all(
        getattr(type(given), name) is getattr(Store, name) for name in METHODS
    ):
        return given
    return CustomStore(given)


class CustomStore(SessionStore):
    """Adapts an object with the three methods.

    They cannot hold tool calls or state, so tool calls are left out, and state stays in this process's memory.
    """

    def __init__(self, given: ThreeMethods) -> None:
        super().__init__()
        self._given = given
        self._place = id(given)

    def _read(self, session_id: str, cached: Record | None) -> Record | None:
        self._given.get_or_create(session_id)
        messages = list(self._given.get_history(session_id) or ())
        for message in messages:
            if problem := message_problem(message):
                raise StoreError(f"The store's get_history gave a message that {problem}.")
        record = super()._read(session_id, cached) or Record(session_id)
        # The window's start is an index, which means nothing once the store has dropped messages.
        window_state = record.window_state if messages[: len(record.messages)] == record.messages else None
        rows = [SignedMessage(position, message, None) for position, message in enumerate(messages, 1)]
        return replace(record, rows=rows, messages=messages, window_state=window_state)

    def _write(self, record: Record, expected: str | None, kept: int) -> bool:
        for message in record.messages[kept:]:
            if message["role"] != "tool" and (message.get("content") or not message.get("tool_calls")):
                self._given.add_message(record.session_id, message["role"], message.get("content") or "")
        earlier = record.messages[:kept] if record.window_state else []
        return super()._write(replace(record, rows=[], messages=earlier), expected, kept)
