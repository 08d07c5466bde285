"""Idempotency for requests that name no session, and so have no session row to lock."""

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner
from turnlane.store.response_tables import scope_keys
from turnlane.store.submit import fingerprint


def lock_key(db: sa.Connection, owner: Owner, key: str, request: str) -> str | None:
    """Hold the key until the transaction ends. Returns what an earlier request with it made, if one did."""
    hashed = fingerprint(*owner, key)
    db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(hashed, 0))))
    seen = db.execute(scope_keys.select().where(scope_keys.c.hash == hashed)).first()
    if seen and seen.fingerprint != request:
        message = "This Idempotency-Key was used for another request in this scope. Send a new key."
        raise Conflict(message, code="idempotency_conflict", param="Idempotency-Key")
    return seen.result if seen else None


def remember_key(
    db: sa.Connection, owner: Owner, key: str, request: str, session_pk: int, result: str
) -> None:
    row = {"hash": fingerprint(*owner, key), "fingerprint": request, "result": result}
    db.execute(scope_keys.insert().values(session_pk=session_pk, **row))
