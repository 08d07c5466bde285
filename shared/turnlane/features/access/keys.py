"""API keys. Only a hash is stored: a key is 256 random bits, so a fast hash is enough."""

import hashlib
import hmac
import secrets
from typing import NamedTuple

import sqlalchemy as sa
from cachetools.func import ttl_cache

from turnlane.core.errors import NotFound, Unauthorized
from turnlane.core.ids import DEFAULT_TENANT, check_name
from turnlane.core.jsonio import Json
from turnlane.core.roles import Role
from turnlane.db.columns import NOW
from turnlane.features.access.tables import api_keys
from turnlane.features.access.tenants import ensure_tenant
from turnlane.queue.backend import Backend

# How long a web process goes on trusting a key that it has looked up.
CACHE_SECONDS = 1.0


class ApiKey(NamedTuple):
    id: str
    tenant: str
    operator: bool
    role: Role


def hash_key(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create_key(
    db: sa.Connection,
    key_id: str,
    tenant: str,
    *,
    operator: bool = False,
    name: str | None = None,
    role: Role = Role.FULL,
) -> str:
    ensure_tenant(db, check_name(tenant, "A tenant's name", "tenant"))
    key = "tl_" + secrets.token_hex(32)
    db.execute(
        api_keys.insert().values(
            id=key_id,
            tenant=tenant,
            hash=hash_key(key),
            role=role.value,
            last_four=key[-4:],
            operator=operator,
            name=name,
        )
    )
    return key


def list_keys(db: sa.Connection, tenant: str | None = None) -> list[Json]:
    query = sa.select(*(column for column in api_keys.c if column.name != "hash")).order_by(api_keys.c.id)
    if tenant is not None:
        query = query.where(api_keys.c.tenant == tenant)
    return [dict(row) for row in db.execute(query).mappings()]


def find_key(db: sa.Connection, id_or_key: str) -> ApiKey:
    named = (api_keys.c.id == id_or_key) | (api_keys.c.hash == hash_key(id_or_key))
    if (row := db.execute(api_keys.select().where(named)).first()) is None:
        raise NotFound("There is no such key. `turnlane keys list` shows their ids.")
    return ApiKey(row.id, row.tenant, row.operator, Role(row.role))


def revoke_key(db: sa.Connection, key_id: str) -> None:
    db.execute(api_keys.update().filter_by(id=key_id, revoked_at=None).values(revoked_at=NOW))


class KeyChecker:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        operator_key = backend.settings.operator_key
        self._operator_hash = hash_key(operator_key) if operator_key else ""
        self._known = ttl_cache(10_000, CACHE_SECONDS)(self._find)

    def check_hash(self, key_hash: str) -> ApiKey:
        if hmac.compare_digest(key_hash, self._operator_hash):
            return ApiKey("environment", DEFAULT_TENANT, operator=True, role=Role.FULL)
        found = self._known(key_hash)
        if found is None:
            raise Unauthorized("This API key is unknown or revoked. `turnlane keys create` makes one.")
        return found

    def _find(self, key_hash: str) -> ApiKey | None:
        with self._backend.db.connect() as db:
            row = db.execute(api_keys.select().filter_by(hash=key_hash, revoked_at=None)).first()
        return ApiKey(row.id, row.tenant, row.operator, Role(row.role)) if row else None
