"""Sealing a turn's secrets in the web process, and opening them in the worker."""

import base64
import hashlib
import json
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from turnlane.core import jsonio
from turnlane.core.errors import EngineError, InvalidRequest
from turnlane.core.ids import SessionKey
from turnlane.core.jsonio import Json
from turnlane.queue.backend import Backend
from turnlane.queue.claim import Claim

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet


def sealed_for(backend: Backend, session: SessionKey, secrets: Mapping[str, str] | None) -> Json | None:
    """Encrypt a request's secrets, in the form that the SQL function `keep_secrets` takes.

    Only the queue knows the session's agent, so this includes how long each agent keeps secrets.
    """
    if not secrets:
        return None
    if not (keys := backend.settings.encryption_keys):
        message = "This server cannot keep secrets, because TURNLANE_ENCRYPTION_KEYS is not set."
        raise InvalidRequest(message, code="no_encryption_key", param="secrets")
    sealed = {
        name: _cipher(keys).encrypt(jsonio.encode([*session, name, value])).decode()
        for name, value in secrets.items()
    }
    agents = backend.config.agents_of(session.tenant)
    return {
        "sealed": sealed,
        "seconds": {name: backend.config.agents[name].secrets_seconds for name in agents},
    }


def opened(backend: Backend, claim: Claim) -> dict[str, str | None]:
    """Decrypt the secrets that a claim carries.

    A value is None if it has expired, or no key opens it, or it was sealed for another session or name.
    """
    origin = claim.delegation or {"secrets": claim.secrets, "origin_id": claim.session_id}
    if not (stored := origin["secrets"]):
        return {}
    if not (keys := backend.settings.encryption_keys) and any(stored.values()):
        message = "The session has secrets, and this worker has no TURNLANE_ENCRYPTION_KEYS."
        raise EngineError(message, code="no_encryption_key")
    session = claim.tenant, claim.scope, origin["origin_id"]
    return {name: sealed and _open(keys, sealed, [*session, name]) for name, sealed in stored.items()}


def _open(keys: tuple[str, ...], sealed: str, place: list[str]) -> str | None:
    from cryptography.fernet import InvalidToken

    try:
        *sealed_at, value = json.loads(_cipher(keys).decrypt(sealed))
    except InvalidToken:
        return None
    return str(value) if sealed_at == place else None


@cache
def _cipher(keys: tuple[str, ...]) -> "MultiFernet":
    # A process that never meets a secret does not load the library.
    from cryptography.fernet import Fernet, MultiFernet

    return MultiFernet(
        [Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest())) for key in keys]
    )
