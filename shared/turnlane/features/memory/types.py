"""Memory: JSON values that a scope's sessions share."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_name
from turnlane.core.jsonio import dumps
from turnlane.core.sent import IsoTime, Sent

MAX_MEMORY_BYTES = 64 * 1024


class MemoryEntry(Sent):
    id: str = Field(description="The same as key.")
    key: str
    value: Any
    updated_at: IsoTime


def check_key(key: str) -> str:
    if key in (".", ".."):
        raise InvalidRequest('A memory key cannot be "." or "..".', param="key")
    return check_name(key, "A memory key", "key")


def check_scope(scope: str) -> None:
    if not scope:
        # Otherwise all the customers of a backend that forgot the header would share one memory.
        message = (
            "Memory belongs to a scope, and there is none. Name the customer in the Turnlane-Scope header."
        )
        raise InvalidRequest(message, code="scope_required", param="Turnlane-Scope")


def size_of(memory: Mapping[str, Any]) -> int:
    return sum(len(key.encode()) + len(dumps(value).encode()) for key, value in memory.items())


def check_size(size: int, before: int) -> None:
    """Sessions that write at the same moment can pass the limit together. It may then still shrink."""
    if size > max(before, MAX_MEMORY_BYTES):
        message = f"A scope's memory holds at most {MAX_MEMORY_BYTES // 1024} KiB. Remove a key first."
        raise InvalidRequest(message, code="memory_full", param="value")
