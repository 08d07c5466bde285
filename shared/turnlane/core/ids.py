"""Who owns a session, what names it, and which shard it falls on."""

import hashlib
import secrets
import time
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from turnlane.core.errors import InvalidRequest

DEFAULT_TENANT = "default"
MAX_NAME_LENGTH = 256


class Owner(NamedTuple):
    tenant: str
    scope: str = ""

    def session(self, session_id: str) -> "SessionKey":
        return SessionKey(self.tenant, self.scope, check_session_id(session_id))


class AllScopes(NamedTuple):
    """Takes the place of an `Owner` when a list is to cover all of a tenant's scopes."""

    tenant: str


Scopes = Owner | AllScopes


class SessionKey(NamedTuple):
    tenant: str
    scope: str
    id: str

    @property
    def owner(self) -> Owner:
        return Owner(self.tenant, self.scope)

    def signed_name(self, session_pk: int) -> str:
        """Return the name under which the session is signed. The pk tells it from an erased one with the same key."""
        return "\0".join((str(session_pk), *self))

    def stable_hash(self) -> int:
        """Hash the key, alike in every process and release. Modulo the shard count, this is the session's shard."""
        return _hash("\0".join(self))


def check_name(name: str, what: str, param: str) -> str:
    if not isinstance(name, str):
        raise InvalidRequest(f"{what} must be text, not {type(name).__name__}. Use str().", param=param)
    unprintable = not name.isprintable() and any(unicodedata.category(c) in ("Cc", "Cs") for c in name)
    if unprintable or not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InvalidRequest(f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters.", param=param)
    return name


def check_session_id(session_id: str) -> str:
    if session_id in (".", ".."):
        raise InvalidRequest('A session id cannot be "." or "..".', param="session_id")
    return check_name(session_id, "A session id", "session_id")


def new_id(prefix: str) -> str:
    """An unguessable id. The leading time keeps new rows together in an index."""
    return f"{prefix}_{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


def shard_owner(shard: int, workers: Iterable[str]) -> str | None:
    """Pick the shard's worker by rendezvous hashing, so that one that joins or leaves moves only its own shards."""
    return max(workers, key=lambda worker: _hash(f"{worker}\0{shard}"), default=None)


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest()) >> 1


def message_id(turn_id: str, index: int) -> str:
    """The id of the message at `index` among those a turn stores: its input, then its output."""
    return f"msg_{turn_id.removeprefix('turn_')}_{index}"
