"""The table of secrets."""

import sqlalchemy as sa

from turnlane.db.columns import Time, metadata, optional, partial_index, required, session_pk

session_secrets = sa.Table(
    "session_secrets",
    metadata,
    session_pk(primary_key=True),
    required("name", sa.Text, primary_key=True),
    # Null once it has expired. The row stays, so that an agent is told that it has.
    optional("sealed", sa.Text),
    required("expires_at", Time),
    partial_index("secrets_by_expiry", "expires_at", where="sealed IS NOT NULL"),
)
