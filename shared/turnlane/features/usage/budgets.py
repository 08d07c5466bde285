"""A tenant's monthly budget."""

import sqlalchemy as sa

from turnlane.core.errors import refusal_error
from turnlane.db.pool import call
from turnlane.features.access.tenants import no_tenant
from turnlane.features.usage.tables import tenants
from turnlane.features.usage.types import Budget


def set_budget(db: sa.Connection, name: str, dollars: float | None) -> None:
    if not db.execute(tenants.update().where(tenants.c.name == name).values(budget=dollars)).rowcount:
        raise no_tenant(name)


def check_budget(db: sa.Connection, tenant: str) -> None:
    if refusal := call(db, "check_budget", tenant=tenant):
        raise refusal_error(**refusal)


def spent_this_month(db: sa.Connection, tenant: str) -> Budget:
    budget = db.scalar(sa.select(tenants.c.budget).where(tenants.c.name == tenant))
    return Budget(tenant=tenant, budget=budget, spent=float(call(db, "spent_this_month", tenant=tenant)))
