"""The audit trail. It holds no message text, and has no foreign key, so it outlives what it names."""

import sqlalchemy as sa

from turnlane.db.columns import JsonText, Name, Time, metadata, optional, partial_index, required

audit = sa.Table(
    "audit",
    metadata,
    required("id", Name, primary_key=True),
    required("at", Time, "clock_timestamp()"),
    required("tenant", Name),
    required("action", Name),
    required("key_id", Name),
    optional("key_name", sa.Text),
    optional("scope", Name),
    optional("session_id", Name),
    required("target", JsonText),
    sa.Index("audit_by_tenant", "tenant", "at", "id"),
    sa.Index("audit_by_time", "at"),
    partial_index("audit_by_session", "tenant", "session_id", where="session_id IS NOT NULL"),
)
