"""Telling who sent a request."""

import hmac

from turnlane.core.errors import Unauthorized
from turnlane.core.expiring import Expiring
from turnlane.core.ids import DEFAULT_TENANT
from turnlane.operations.backend import Backend
from turnlane.store.keys import CACHE_SECONDS, ApiKey, find_key, hash_key


class KeyChecker:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        operator_key = backend.settings.operator_key
        self._operator_hash = hash_key(operator_key) if operator_key else ""
        self._known: Expiring[str, ApiKey | None] = Expiring(self._find, CACHE_SECONDS)

    def check(self, key: str) -> ApiKey:
        return self.check_hash(hash_key(key))

    def check_hash(self, key_hash: str) -> ApiKey:
        if hmac.compare_digest(key_hash, self._operator_hash):
            return ApiKey("environment", DEFAULT_TENANT, operator=True)
        found = self._known.get(key_hash)
        if found is None:
            raise Unauthorized("This API key is unknown or revoked. `turnlane keys create` makes one.")
        return found

    def _find(self, key_hash: str) -> ApiKey | None:
        with self._backend.db.connect() as db:
            return find_key(db, key_hash)
