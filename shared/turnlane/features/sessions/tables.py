"""What is kept of a session that was erased on request: a hash of its tenant, scope and id."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from turnlane.db.columns import Name, metadata, optional, required, session_pk

erased_sessions = sa.Table("erased_sessions", metadata, required("key_hash", Name, primary_key=True))

# A session's earlier instructions and metadata. They applied from after the row before, up to this attempt at this
# turn.
past_settings = sa.Table(
    "past_settings",
    metadata,
    session_pk(primary_key=True),
    required("seq", sa.Integer, primary_key=True),
    required("attempts", sa.Integer, primary_key=True),
    optional("instructions", sa.Text),
    required("metadata", JSONB),
)
