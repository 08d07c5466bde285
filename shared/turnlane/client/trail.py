"""The clients' method for the audit trail."""

from datetime import datetime

from turnlane.client.listings import Listing
from turnlane.features.audit.types import AuditEntry


def every(
    *,
    session_id: str | None = None,
    key_id: str | None = None,
    action: str | None = None,
    since: datetime | str | None = None,
) -> Listing[AuditEntry]:
    """List the audit trail, newest first: the tenant's, or that of this client's scope if it has one."""
    wanted = {"session_id": session_id, "key_id": key_id, "action": action, "since": since}
    return Listing("/v1/audit", wanted, AuditEntry.model_validate)
