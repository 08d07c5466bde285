"""Tenants: their webhook secrets and their cap on turns in flight."""

import base64
import secrets
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from turnlane.core.errors import NotFound
from turnlane.core.jsonio import Json
from turnlane.db.columns import NOW
from turnlane.features.access.tables import tenants

ROTATION_OVERLAP = timedelta(days=1)


def ensure_tenant(db: sa.Connection, name: str) -> None:
    db.execute(insert(tenants).values(name=name, webhook_secret=_new_secret()).on_conflict_do_nothing())


def list_tenants(db: sa.Connection) -> list[Json]:
    query = sa.select(tenants.c.name, tenants.c.max_running).order_by(tenants.c.name)
    return [dict(row) for row in db.execute(query).mappings()]


def set_max_running(db: sa.Connection, name: str, limit: int | None) -> None:
    if not db.execute(tenants.update().where(tenants.c.name == name).values(max_running=limit)).rowcount:
        raise no_tenant(name)


def webhook_secrets(db: sa.Connection, name: str) -> list[str]:
    """The current secret, then the one it replaced while that still signs."""
    old = sa.case((tenants.c.old_webhook_secret_until > NOW, tenants.c.old_webhook_secret))
    row = db.execute(sa.select(tenants.c.webhook_secret, old).where(tenants.c.name == name)).first()
    if row is None:
        raise no_tenant(name)
    return [secret for secret in row if secret]


def rotate_webhook_secret(db: sa.Connection, name: str) -> None:
    db.execute(
        tenants.update()
        .where(tenants.c.name == name)
        .values(
            webhook_secret=_new_secret(),
            old_webhook_secret=tenants.c.webhook_secret,
            old_webhook_secret_until=NOW + ROTATION_OVERLAP,
        )
    )


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def no_tenant(name: str) -> NotFound:
    return NotFound(f'There is no tenant "{name}". `turnlane keys create --tenant` makes one.')
