"""API keys. Only a hash is stored: a key is 256 random bits, so a fast hash is enough."""

import hashlib
import secrets
from typing import NamedTuple

import sqlalchemy as sa

from turnlane.core.errors import NotFound
from turnlane.core.ids import check_name, new_id
from turnlane.core.jsonio import Json
from turnlane.store.tables import NOW, api_keys
from turnlane.store.tenants import ensure_tenant

# How long a web process goes on trusting a key that it has looked up.
CACHE_SECONDS = 1.0


class ApiKey(NamedTuple):
    id: str
    tenant: str
    operator: bool


def hash_key(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create_key(db: sa.Connection, tenant: str, *, operator: bool = False, name: str | None = None) -> str:
    ensure_tenant(db, check_name(tenant, "A tenant's name", "tenant"))
    key = "tl_" + secrets.token_hex(32)
    db.execute(
        api_keys.insert().values(
            id=new_id("key"),
            tenant=tenant,
            hash=hash_key(key),
            last_four=key[-4:],
            operator=operator,
            name=name,
        )
    )
    return key


def find_key(db: sa.Connection, key_hash: str) -> ApiKey | None:
    query = sa.select(api_keys.c.id, api_keys.c.tenant, api_keys.c.operator)
    row = db.execute(query.where(api_keys.c.hash == key_hash, api_keys.c.revoked_at.is_(None))).first()
    return ApiKey(*row) if row else None


def list_keys(db: sa.Connection, tenant: str | None = None) -> list[Json]:
    query = sa.select(*(column for column in api_keys.c if column.name != "hash")).order_by(api_keys.c.id)
    if tenant is not None:
        query = query.where(api_keys.c.tenant == tenant)
    return [dict(row) for row in db.execute(query).mappings()]


def revoke_key(db: sa.Connection, id_or_key: str) -> None:
    named = (api_keys.c.id == id_or_key) | (api_keys.c.hash == hash_key(id_or_key))
    revoked_at = sa.func.coalesce(api_keys.c.revoked_at, NOW)
    if not db.execute(api_keys.update().where(named).values(revoked_at=revoked_at)).rowcount:
        raise NotFound("There is no such key. `turnlane keys list` shows their ids.")
