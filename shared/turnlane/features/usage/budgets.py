"""A tenant's monthly budget."""

import sqlalchemy as sa

from turnlane.core.errors import refusal_error
from turnlane.db.pool import call
from turnlane.features.access.tenants import no_tenant
from turnlane.features.usage.tables import tenants
from turnlane.features.usage.types import Budget
from turnlane.queue.backend import Backend

_SESSIONS_AT_ONCE = 200


def set_budget(db: sa.Connection, name: str, dollars: float | None) -> None:
    if not db.execute(tenants.update().where(tenants.c.name == name).values(budget=dollars)).rowcount:
        raise no_tenant(name)


def check_budget(db: sa.Connection, tenant: str) -> None:
    if refusal := call(db, "check_budget", tenant=tenant):
        raise refusal_error(**refusal)


def spent_this_month(db: sa.Connection, tenant: str) -> Budget:
    return Budget.model_validate(call(db, "spent_this_month", tenant=tenant))


def resume_within_budget(backend: Backend) -> bool:
    """Let the turns that wait for a budget go on, if it has been raised or removed. True if there may be more."""
    resumed: int = backend.db.call("resume_within_budget", limit=_SESSIONS_AT_ONCE)
    return resumed >= _SESSIONS_AT_ONCE
