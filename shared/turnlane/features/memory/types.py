"""Memory: JSON values that a scope's sessions share."""

import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from turnlane.core.errors import InvalidRequest
from turnlane.core.ids import check_name
from turnlane.core.jsonio import dumps
from turnlane.core.sent import IsoTime, Sent

MAX_MEMORY_BYTES = 64 * 1024
# The keys that hold a graph's long-term store. They are in no prompt, so they may hold more.
STORE_PREFIX = "store:"
MAX_STORE_BYTES = 2 * 2**20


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


def sizes_of(memory: Mapping[str, Any]) -> list[int]:
    """The bytes of its ordinary keys, and those of the store's."""
    sizes = [0, 0]
    for key, value in memory.items():
        sizes[key.startswith(STORE_PREFIX)] += len(key.encode()) + len(dumps(value).encode())
    return sizes


def check_sizes(memory: Mapping[str, Any], before: list[int]) -> None:
    """Refuse a change that grows the memory beyond its limit.

    Sessions that write at the same moment can pass the limit together. The memory may then still shrink.
    """
    limits = {"memory": MAX_MEMORY_BYTES, "store": MAX_STORE_BYTES}
    for (part, limit), size, was in zip(limits.items(), sizes_of(memory), before, strict=True):
        if size > max(was, limit):
            message = f"A scope's {part} holds at most {limit // 1024:,} KiB. Remove a key first."
            raise InvalidRequest(message, code="memory_full", param="value")


def key_hash(key: str) -> str:
    """The hash of a key, as the SQL function `memory_key_hash` makes it."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]
