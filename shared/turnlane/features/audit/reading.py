"""Listing the audit trail, and forgetting its old entries."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from turnlane.core.ids import Owner
from turnlane.core.jsonio import Json
from turnlane.core.pages import PageRequest
from turnlane.core.sent import iso
from turnlane.db.paging import read_page
from turnlane.db.rows import delete_older
from turnlane.features.audit.tables import audit
from turnlane.queue.backend import Backend


def list_entries(
    backend: Backend, owner: Owner, page: PageRequest, equal: Json, since: datetime | None
) -> Json:
    """List the owner's entries. The empty scope stands for the whole tenant, since keys and budgets have no scope."""
    own = (audit.c.tenant == owner.tenant) & (audit.c.scope == owner.scope if owner.scope else sa.true())
    query = audit.select().where(own, audit.c.at >= since if since else sa.true()).filter_by(**equal)
    return read_page(
        backend.db, query, page, [audit.c.at, audit.c.id], own & (audit.c.id == page.after), _as_json
    )


def forget_old_entries(backend: Backend) -> bool:
    return delete_older(backend.db, audit.c.at, timedelta(days=backend.settings.audit_days))


def _as_json(row: sa.Row[Any]) -> Json:
    fields = {name: getattr(row, name) for name in ("id", "action", "key_id", "key_name", "target")}
    return {"object": "audit_entry", "at": iso(row.at), **fields}
