"""What is kept of a session that was erased on request: a hash of its tenant, scope and id."""

import sqlalchemy as sa

from turnlane.db.columns import Name, metadata, required

erased_sessions = sa.Table("erased_sessions", metadata, required("key_hash", Name, primary_key=True))
