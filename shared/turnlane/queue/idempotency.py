"""Idempotency keys: the same key with the same request gives the first result, and with another a conflict."""

import hashlib
import json

import sqlalchemy as sa

from turnlane.core.errors import Conflict
from turnlane.core.ids import Owner
from turnlane.queue.tables import idempotency_keys, scope_keys


def fingerprint(*request: object) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


def check_same_request(first: str | None, repeated: str) -> None:
    if first != repeated:
        message = "This Idempotency-Key was used for another request. Send a new key."
        raise Conflict(message, code="idempotency_conflict", param="Idempotency-Key")


class Once:
    """One request's key, inside a transaction. `earlier` is the id of what the key has made before, if anything.

    A key belongs to a session whose lock the caller holds, named by its pk, or else to a whole scope.
    """

    def __init__(self, db: sa.Connection, place: int | Owner, key: str | None, request: str) -> None:
        self._db, self._key, self._request = db, key, request
        self._table, self._row = idempotency_keys, {"session_pk": place, "key": key}
        self.earlier: str | None = None
        if key and isinstance(place, Owner):
            self._table, self._row = scope_keys, {"hash": fingerprint(*place, key)}
            db.execute(
                sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(self._row["hash"], 0)))
            )
        if key and (seen := db.execute(self._table.select().filter_by(**self._row)).first()):
            check_same_request(seen.fingerprint, request)
            self.earlier = seen.result

    def remember(self, session_pk: int, result: str) -> None:
        """The key lasts as long as that session."""
        if self._key:
            made = {"session_pk": session_pk, "fingerprint": self._request, "result": result}
            self._db.execute(self._table.insert().values(self._row | made))
